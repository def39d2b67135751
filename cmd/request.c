#include "cmd/request.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "cmd/machines.h"

#define DIGITS "0123456789"

const char herd_cmd_request_usage[] =
    "Runs jobs on the PCs in .queue/machines, or on this PC without that file, and waits for "
    "them.\n"
    "It takes the arguments of Kaldi's run.pl, queue.pl and ssh.pl.\n\n"
    "Usage: herd run [options] [JOB=first:last] [options] <log> <command>...\n"
    " e.g.: herd run --gpu 1 JOB=1:6 log/gpu.JOB.log printenv CUDA_VISIBLE_DEVICES\n\n"
    "Options:\n"
    "  --gpu N            cards for each job (default 0)\n"
    "  --gpus-per-job N   give N cards to a job that asks for one\n"
    "  --mem SIZE         memory for each job, as in 4G (default 0)\n"
    "  --num-threads N    cores for each job (default 1)\n"
    "  --max-jobs-run N   how many of this call's jobs may run at once\n"
    "  --pick WHICH       all, failed or incomplete, judged by the existing logs (default all)\n"
    "  --rerun BOOL       run a job again elsewhere when its PC is lost (default true)\n"
    "  --pc NAME          use only this one of the PCs\n"
    "  --machines FILE    the list of PCs (default $HERD_MACHINES, then .queue/machines)\n"
    "  --config FILE      a queue.conf, whose `default` lines are used\n"
    "GridEngine's -tc N, -pe smp N and -l gpu=N,ram_free=SIZE are understood.\n"
    "Any other option takes one word (-V none) and has no effect.\n";

typedef struct {
    const char *name, *value;
} option;

typedef HERD_LIST(option) options;

const char *herd_replace_name(herd_ctx *cx, const char *text, const char *name, const char *with) {
    if (!*name)
        return text;
    herd_text result = herd_text_new(cx);
    for (const char *found; (found = strstr(text, name)); text = found + strlen(name)) {
        herd_text_add(&result, text, found - text);
        herd_text_add(&result, with, strlen(with));
    }
    herd_text_add(&result, text, strlen(text));
    return result.v;
}

const char *herd_for_job(herd_ctx *cx, const char *text, const char *name, int job) {
    return herd_replace_name(cx, text, name, herd_format(cx, "%d", job));
}

static void add(herd_ctx *cx, options *list, const char *name, const char *value) {
    *HERD_PUSH(cx, *list) = (option){name, value};
}

/* GridEngine's `-l gpu=1,ram_free=2G`. */
static void add_resources(herd_ctx *cx, options *list, const char *text) {
    herd_strings resources = herd_split(cx, text, ",");
    HERD_EACH (resource, resources)
        if (!strncmp(*resource, "gpu=", 4))
            add(cx, list, "--gpu", *resource + 4);
        else if (!strncmp(*resource, "ram_free=", 9) || !strncmp(*resource, "mem_free=", 9))
            add(cx, list, "--mem", *resource + 9);
}

/* queue.pl treats --num_threads and --num-threads alike. */
static const char *long_name(herd_ctx *cx, const char *text) {
    char *name = herd_format(cx, "--%.*s", (int)strcspn(text, "="), text);
    for (char *bar; (bar = strchr(name, '_'));)
        *bar = '-';
    return name;
}

static char **take_options(herd_ctx *cx, char **words, options *list) {
    while (*words && **words == '-' && !herd_error(cx)) {
        const char *name = *words++, *equals = strchr(name, '=');
        if (!strcmp(name, "-V"))
            continue;
        if (name[1] == '-' && equals)
            add(cx, list, long_name(cx, name + 2), equals + 1);
        else if (!*words || (!strcmp(name, "-pe") && !*++words))
            herd_fail(cx, "%s lacks its value", name);
        else if (!strcmp(name, "-pe")) /* Of a range of slots, such as 4-8, take the least. */
            add(cx, list, "--num-threads", herd_split(cx, *words++, "-").v[0]);
        else if (!strcmp(name, "-tc"))
            add(cx, list, "--max-jobs-run", *words++);
        else if (!strcmp(name, "-l"))
            add_resources(cx, list, *words++);
        else
            add(cx, list, name[1] == '-' ? long_name(cx, name + 2) : name, *words++);
    }
    return words;
}

static bool is_digits(const char *text) {
    return *text && !text[strspn(text, DIGITS)];
}

static bool take_range(herd_ctx *cx, const char *word, herd_cmd_request *r) {
    size_t length = 0;
    while (isalnum((unsigned char)word[length]) || word[length] == '_')
        length++;
    if (!length || word[length] != '=')
        return false;
    herd_strings ends = herd_split(cx, word + length + 1, ":");
    const char *first = ends.v[0], *last = ends.v[ends.n - 1];
    if (ends.n == 1 && !is_digits(first))
        return false;
    r->name = herd_strndup(cx, word, length);
    if (ends.n > 2 || !is_digits(first) || !is_digits(last) || !herd_parse_int(first, &r->first) ||
        !herd_parse_int(last, &r->last) || r->first < 1 || r->first > r->last)
        herd_fail(cx, "invalid job range %s: it needs 1 <= first <= last <= %d", word, INT_MAX);
    else if (r->last - r->first >= HERD_MAX_JOBS)
        herd_fail(cx, "invalid job range %s: one call runs at most %d jobs", word, HERD_MAX_JOBS);
    return true;
}

/* The `default name=value` lines of the last --config, then the options that were given. */
static options with_defaults(herd_ctx *cx, options given) {
    const char *path = NULL;
    HERD_EACH (o, given)
        if (!strcmp(o->name, "--config"))
            path = o->value;
    if (!path)
        return given;
    options all = {0};
    herd_strings lines = herd_clean_lines(cx, herd_read_text_file(cx, path));
    for (int i = 0; i < lines.n; i++) {
        const char *line = lines.v[i];
        if (strncmp(line, "default", 7) || !isspace((unsigned char)line[7]))
            continue;
        const char *setting = herd_trim((char *)line + 7), *equals = strchr(setting, '=');
        if (!equals) {
            herd_fail(cx, "%s: line %d: expected default name=value", path, i + 1);
            break;
        }
        const char *name = long_name(cx, setting);
        bool overridden = false;
        HERD_EACH (o, given)
            overridden |= !strcmp(o->name, name);
        if (!overridden)
            add(cx, &all, name, equals + 1);
    }
    HERD_EACH (o, given)
        add(cx, &all, o->name, o->value);
    return all;
}

static int whole_number(herd_ctx *cx, const option *o, int least) {
    int value = least;
    if (!herd_parse_int(o->value, &value) || value < least)
        herd_fail(cx, "%s takes a whole number from %d up, not '%s'", o->name, least, o->value);
    return value;
}

static herd_pick parse_pick(herd_ctx *cx, const char *value) {
    static const char *const names[] = {"all", "failed", "incomplete"};
    for (int i = 0; i < HERD_LEN(names); i++)
        if (!strcmp(value, names[i]))
            return (herd_pick)i;
    herd_fail(cx, "--pick takes all, failed or incomplete, not '%s'", value);
    return HERD_PICK_ALL;
}

static void apply(herd_ctx *cx, options list, herd_cmd_request *r) {
    int widened = 1;
    HERD_EACH (o, list)
        if (!strcmp(o->name, "--gpu")) {
            r->gpus = whole_number(cx, o, 0);
        } else if (!strcmp(o->name, "--gpus-per-job")) {
            widened = whole_number(cx, o, 1);
        } else if (!strcmp(o->name, "--num-threads")) {
            r->threads = whole_number(cx, o, 1);
        } else if (!strcmp(o->name, "--max-jobs-run")) {
            int most = whole_number(cx, o, 1);
            r->max_running = r->max_running ? HERD_MIN(r->max_running, most) : most;
        } else if (!strcmp(o->name, "--mem")) {
            if (!herd_parse_memory(o->value, &r->memory))
                herd_fail(cx, "--mem takes a size such as 500M or 4G, not '%s'", o->value);
        } else if (!strcmp(o->name, "--rerun")) {
            if (!herd_parse_bool(o->value, &r->rerun))
                herd_fail(cx, "--rerun takes true or false, not '%s'", o->value);
        } else if (!strcmp(o->name, "--pick")) {
            r->pick = parse_pick(cx, o->value);
        } else if (!strcmp(o->name, "--pc")) {
            r->pc = o->value;
        } else if (!strcmp(o->name, "--machines")) {
            r->machines = o->value;
        }
    if (r->gpus == 1)
        r->gpus = widened;
}

/* A word without white space stays bare, so that `|` and `>` work. Like run.pl, this overlooks one
 * newline at a word's end. */
static const char *join(herd_ctx *cx, char **words) {
    herd_text command = herd_text_new(cx);
    for (; *words; words++) {
        size_t length = strcspn(*words, " \t\n\v\f\r");
        bool bare = length > 0 && (!(*words)[length] || !strcmp(*words + length, "\n"));
        const char *quote = bare ? "" : strchr(*words, '"') ? "'" : "\"";
        herd_text_printf(&command, "%s%s%s ", quote, *words, quote);
    }
    if (command.n > HERD_MAX_COMMAND)
        herd_fail(cx, "the command is longer than %d bytes", HERD_MAX_COMMAND);
    return command.v;
}

herd_cmd_request herd_cmd_request_parse(herd_ctx *cx, char **words) {
    herd_cmd_request r = {.name = "", .first = 1, .last = 1, .threads = 1, .rerun = true, .pc = ""};
    options given = {0};
    words = take_options(cx, words, &given);
    if (*words && take_range(cx, *words, &r))
        words = take_options(cx, words + 1, &given);
    apply(cx, with_defaults(cx, given), &r);
    if (!words[0] || !words[0][0] || !words[1]) {
        herd_fail(cx, "expected a log file and a command; --help gives the usage");
        return r;
    }
    r.log = words[0];
    r.command = join(cx, words + 1);
    if (r.last > r.first && !strstr(r.log, r.name))
        herd_fail(cx, "the jobs would all write to one log, %s: put %s in its name", r.log, r.name);
    return r;
}
