#include "base/options.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

typedef struct {
    herd_ctx *cx;
    HERD_LIST(herd_opt) rows;
    bool help, print_args, own_config;
    int verbose;
    const char *config;
} parser;

static const char *const type_names[] = {"bool", "int", "float", "double", "string"};

static bool is_option(const herd_opt *row) {
    return row->type <= HERD_OPT_STRING;
}

static bool is_argument(const herd_opt *row) {
    return row->type >= HERD_OPT_ARG;
}

static bool is_overridden(const parser *p, const herd_opt *row) {
    for (int i = 0; !row->value && row->type < HERD_OPT_GROUP && i < p->rows.n; i++)
        if (!strcmp(p->rows.v[i].name, row->name))
            return true;
    return false;
}

static void add_rows(parser *p, const herd_opt *rows, int count) {
    for (int i = 0; i < count; i++)
        if (rows[i].type == HERD_OPT_GROUP)
            add_rows(p, rows[i].value, rows[i].count);
        else if (!is_overridden(p, &rows[i]))
            *HERD_PUSH(p->cx, p->rows) = rows[i];
}

static void start(parser *p, herd_ctx *cx, const herd_opt *opts, int count) {
    *p = (parser){.cx = cx, .print_args = true, .config = ""};
    const herd_opt standard[] = {
        HERD_OPT("config", &p->config, "read options from this file, one to a line"),
        HERD_OPT("help", &p->help, "print this text"),
        HERD_OPT("print-args", &p->print_args, "echo the command line to standard error"),
        HERD_OPT("verbose", &p->verbose, "log more at higher levels"),
    };
    add_rows(p, opts, count);
    HERD_EACH (row, p->rows)
        p->own_config |= is_option(row) && !strcmp(row->name, "config");
    add_rows(p, standard + p->own_config, HERD_LEN(standard) - p->own_config);
}

static bool assign(const herd_opt *row, const char *text) {
    union {
        double number;
        const char *string;
    } dropped;
    void *value = row->value ? row->value : &dropped;
    if (row->type == HERD_OPT_BOOL)
        return herd_parse_bool(text ? text : "true", value);
    if (!text)
        return false;
    if (row->type == HERD_OPT_INT)
        return herd_parse_int(text, value);
    if (row->type == HERD_OPT_FLOAT)
        return herd_parse_float(text, value);
    if (row->type == HERD_OPT_DOUBLE)
        return herd_parse_double(text, value);
    *(const char **)value = text;
    return true;
}

static void set_option(parser *p, const char *word) {
    char *text = herd_strdup(p->cx, word + 2), *name = herd_trim(strsep(&text, "="));
    for (char *c = name; *c; c++)
        if (*c == '_')
            *c = '-';
    HERD_EACH (row, p->rows) {
        if (!is_option(row) || strcasecmp(row->name, name) != 0)
            continue;
        if (!assign(row, text ? herd_trim(text) : NULL))
            herd_fail(p->cx, "invalid option %s: expected --%s=<%s>", word, row->name,
                      type_names[row->type]);
        return;
    }
    herd_fail(p->cx, "unknown option %s; --help lists the options", word);
}

static void read_config(parser *p, const char *path) {
    herd_strings lines = herd_clean_lines(p->cx, herd_read_text_file(p->cx, path));
    for (int i = 0; i < lines.n && !herd_error(p->cx); i++) {
        if (!strncmp(lines.v[i], "--", 2))
            set_option(p, lines.v[i]);
        else if (*lines.v[i])
            herd_fail(p->cx, "expected --name=value, found '%s'", lines.v[i]);
        herd_blame(p->cx, "%s: line %d", path, i + 1);
    }
}

/* Returns the first argument after the options. The command line overrides --config files. */
static char **set_options(parser *p, char **words) {
    char **end = words;
    while (*end && !strncmp(*end, "--", 2) && (*end)[2])
        end++;
    for (char **word = words; word < end && !herd_error(p->cx); word++)
        if (!p->own_config && !strncmp(*word, "--config=", 9))
            read_config(p, *word + 9);
    for (char **word = words; word < end; word++)
        set_option(p, *word);
    return *end && !strcmp(*end, "--") ? end + 1 : end;
}

static bool set_arguments(parser *p, char **words) {
    int spare = 0;
    for (char **word = words; *word; word++)
        spare++;
    HERD_EACH (row, p->rows)
        spare -= row->type == HERD_OPT_ARG || row->type == HERD_OPT_ARG_LIST;
    if (spare < 0)
        return false;
    HERD_EACH (row, p->rows) {
        if (row->type == HERD_OPT_ARG || (row->type == HERD_OPT_OPTIONAL_ARG && spare > 0)) {
            spare -= row->type == HERD_OPT_OPTIONAL_ARG;
            *(const char **)row->value = *words++;
        } else if (row->type == HERD_OPT_ARG_LIST) {
            for (; spare >= 0; spare--)
                *HERD_PUSH(p->cx, *(herd_strings *)row->value) = *words++;
        }
    }
    return *words == NULL;
}

static const char *show_value(herd_ctx *cx, const herd_opt *row) {
    switch (row->type) {
    case HERD_OPT_BOOL:
        return *(bool *)row->value ? "true" : "false";
    case HERD_OPT_INT:
        return herd_format(cx, "%d", *(int *)row->value);
    case HERD_OPT_FLOAT:
        return herd_format(cx, "%g", *(float *)row->value);
    case HERD_OPT_DOUBLE:
        return herd_format(cx, "%g", *(double *)row->value);
    default:
        return herd_format(cx, "\"%s\"", *(char **)row->value ? *(char **)row->value : "");
    }
}

const char *herd_opt_text(herd_ctx *cx, const herd_opt *row) {
    if (row->type == HERD_OPT_DOUBLE)
        return herd_format(cx, "--%s=%.15g", row->name, *(double *)row->value);
    return herd_format(cx, "--%s=%s", row->name, show_value(cx, row));
}

/* As in Kaldi, -1 and the ends of an int's range stand for an option that was not given. */
static const char *show_default(herd_ctx *cx, const herd_opt *row) {
    const char *text = show_value(cx, row);
    int number;
    bool unset =
        herd_parse_int(text, &number) && (number == -1 || number == INT_MIN || number == INT_MAX);
    return unset ? "none" : text;
}

static const char *usage(parser *p) {
    herd_text text = herd_text_new(p->cx);
    HERD_EACH (row, p->rows)
        if (row->type == HERD_OPT_ABOUT)
            herd_text_printf(&text, "%s\n\n", row->help);
    bool subcommand = strcmp(program_invocation_short_name, herd_logging.program) != 0;
    herd_text_printf(&text, "Usage: %s%s [options]", subcommand ? "herd " : "",
                     herd_logging.program);
    HERD_EACH (row, p->rows) {
        if (row->type == HERD_OPT_OPTIONAL_ARG)
            herd_text_printf(&text, " [<%s>]", row->name);
        else if (is_argument(row))
            herd_text_printf(&text, " <%s>%s", row->name, row->type == HERD_OPT_ARG ? "" : "...");
    }
    herd_text_printf(&text, "\n");
    HERD_EACH (row, p->rows)
        if (is_argument(row))
            herd_text_printf(&text, "  %-28s : %s\n", row->name, row->help);
    herd_text_printf(&text, "\nOptions:\n");
    HERD_EACH (row, p->rows)
        if (is_option(row) && row->value)
            herd_text_printf(&text, "  --%-26s : %s (%s, default = %s)\n", row->name, row->help,
                             type_names[row->type], show_default(p->cx, row));
    const char *heading = "\nKaldi's options that have no effect on results:\n";
    HERD_EACH (row, p->rows)
        if (is_option(row) && !row->value) {
            herd_text_printf(&text, "%s  --%s (%s)\n", heading, row->name, type_names[row->type]);
            heading = "";
        }
    return text.v;
}

static void echo(herd_ctx *cx, char **argv) {
    herd_text line = herd_text_new(cx);
    for (char **word = argv; *word; word++)
        herd_text_printf(&line, "%s ", herd_shell_quote(cx, *word));
    fprintf(stderr, "%s\n", line.v);
}

bool herd_parse_args(herd_ctx *cx, char **argv, const herd_opt *opts, int count) {
    parser p;
    start(&p, cx, opts, count);
    /* The usage is built while the variables still hold their defaults. */
    const char *help = usage(&p);
    char **arguments = set_options(&p, argv + 1);
    herd_logging.verbose = p.verbose;
    if (p.print_args && !p.help)
        echo(cx, argv);
    if (herd_error(cx))
        return false;
    if (!p.help && set_arguments(&p, arguments))
        return true;
    fputs(help, stderr);
    herd_set_status(cx, p.help ? 0 : 1);
    return false;
}

bool herd_parse_args_quietly(herd_ctx *cx, char **argv, const herd_opt *opts, int count) {
    parser p;
    start(&p, cx, opts, count);
    char **arguments = set_options(&p, argv + 1);
    if (p.help || !set_arguments(&p, arguments))
        herd_fail(cx, "wrong arguments; --help gives the usage");
    return !herd_error(cx);
}
