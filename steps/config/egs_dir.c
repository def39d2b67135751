#include "steps/config/egs_dir.h"

#include "base/text.h"
#include "egs/filter.h"
#include "steps/config/files.h"

enum { STAND_IN_EXAMPLES = 500 };

static const char *rspecifier_of(herd_ctx *cx, const herd_train_options *opt, const char *path) {
    return herd_shell_quote(cx, herd_format(cx, "%s:%s", opt->multitask ? "scp" : "ark", path));
}

/* Multitask examples may have tables of output names and of weights beside them. */
static const char *task_options(herd_ctx *cx, const herd_train_options *opt, const char *set,
                                const char *number) {
    static const char *const tables[] = {"output", "weight"};
    herd_text options = herd_text_new(cx);
    for (int i = 0; opt->multitask && i < HERD_LEN(tables); i++) {
        const char *stem = herd_format(cx, "%s/%s.%s", opt->egs_dir, set, tables[i]);
        if (herd_exists(herd_format(cx, "%s%s.ark", stem, number ? ".1" : "")))
            herd_text_printf(
                &options, "--%ss=%s ", tables[i],
                herd_shell_quote(cx, herd_format(cx, "ark:%s%s%s.ark", stem, number ? "." : "",
                                                 number ? number : "")));
    }
    return options.v;
}

const char *herd_archive_path(herd_ctx *cx, const herd_train_options *opt, const char *number) {
    return herd_format(cx, "%s/%s.%s.%s", opt->egs_dir, herd_egs_word(opt), number,
                       opt->multitask ? "scp" : "ark");
}

const char *herd_read_archive(herd_ctx *cx, const herd_train_options *opt, const char *number,
                              const char *options) {
    return herd_format(cx, "%s-copy-egs %s%s %s ark:-", herd_program_prefix(opt),
                       task_options(cx, opt, herd_egs_word(opt), number), options,
                       rspecifier_of(cx, opt, herd_archive_path(cx, opt, number)));
}

static const char *set_path(herd_ctx *cx, const herd_train_options *opt, const char *name) {
    return herd_format(cx, "%s/%s.%s", opt->egs_dir, name,
                       opt->multitask ? "scp" : herd_egs_word(opt));
}

const char *herd_small_set(herd_ctx *cx, const herd_train_options *opt, const char *name,
                           int largest) {
    const char *program = herd_program_prefix(opt), *path = set_path(cx, opt, name);
    const char *source =
        herd_exists(path)
            ? herd_format(cx, "%s-copy-egs %s%s ark:-", program, task_options(cx, opt, name, NULL),
                          rspecifier_of(cx, opt, path))
            : herd_format(cx, "%s | %s-subset-egs --n=%d ark:- ark:-",
                          herd_read_archive(cx, opt, "1", ""), program, STAND_IN_EXAMPLES);
    return herd_format(cx, "ark:%s | %s-merge-egs --minibatch-size=1:%d ark:- ark:- |", source,
                       program, largest);
}

static int frames_of_first(herd_ctx *parent, const herd_train_options *opt) {
    herd_ctx *cx = herd_ctx_new(parent);
    const char *rspecifier =
        herd_format(cx, "%s:%s", opt->multitask ? "scp" : "ark", herd_archive_path(cx, opt, "1"));
    const herd_eg *eg = herd_egs_next(herd_egs_open(cx, rspecifier, HERD_FRAME_EGS));
    const herd_io *output = eg ? herd_eg_find(eg, "output") : NULL;
    int frames = output ? output->matrix.rows : 1;
    herd_ctx_free(cx);
    return frames;
}

void herd_egs_dir_inspect(herd_ctx *cx, herd_train_options *opt) {
    const char *valid = set_path(cx, opt, "valid_diagnostic");
    opt->multitask = !herd_exists(valid);
    if (!herd_exists(set_path(cx, opt, "valid_diagnostic")))
        herd_fail(cx, "%s is missing", valid);
    const char *count = herd_first_line(cx, opt->egs_dir, "info/num_archives");
    if (*count && !(herd_parse_int(count, &opt->archives) && opt->archives > 0))
        herd_fail(cx, "%s/info/num_archives has '%s'", opt->egs_dir, count);
    for (int found = 0; !herd_error(cx) && (!*count || found < opt->archives); found++) {
        const char *path = herd_archive_path(cx, opt, herd_format(cx, "%d", found + 1));
        if (herd_exists(path))
            continue;
        if (*count || !found)
            herd_fail(cx, "%s is missing", path);
        opt->archives = found;
        break;
    }
    if (opt->standalone && herd_trains_frames(opt) && !herd_error(cx))
        opt->frames_per_eg = frames_of_first(cx, opt);
}
