#include "steps/train/prepare/preparation.h"

#include "base/text.h"

int herd_read_num_jobs(herd_ctx *cx, const char *folder) {
    int count = 0;
    if (!herd_parse_int(herd_first_line(cx, folder, "num_jobs"), &count) || count < 1 ||
        count > HERD_MAX_ITERATIONS)
        herd_fail(cx, "%s/num_jobs is missing, or holds no number of jobs", folder);
    return herd_error(cx) ? 0 : count;
}

herd_preparation herd_preparation_new(herd_ctx *cx, herd_train_options *opt, const char *herd) {
    herd_preparation made = {.cx = cx, .opt = opt, .herd = herd}, *p = &made;
    p->ali_dir = opt->driver == HERD_CHAIN ? opt->tree_dir : opt->ali_dir;
    p->ali_parts = *p->ali_dir ? herd_read_num_jobs(cx, p->ali_dir) : 1;
    p->final_config = opt->standalone ? opt->config : IN_DIR("configs/final.config");
    p->init_config = opt->standalone ? opt->init_config : IN_DIR("configs/init.config");
    if (*opt->input_model || opt->flat_start || !*p->init_config ||
        (!opt->standalone && !herd_exists(p->init_config)))
        p->init_config = NULL;
    return made;
}

const char *herd_alignments_rspecifier(const herd_preparation *p) {
    herd_text text = herd_text_new(p->cx);
    for (int part = 1; part <= p->ali_parts; part++)
        herd_text_printf(&text, " %s/ali.%d.gz", herd_shell_quote(p->cx, p->ali_dir), part);
    return herd_format(p->cx, "ark:gunzip -c%s |", text.v);
}

int herd_config_variable(const herd_preparation *p, const char *name) {
    const char *path = IN_DIR("configs/vars");
    herd_strings lines = herd_clean_lines(p->cx, herd_read_text_file(p->cx, path));
    int value = 0;
    bool found = false;
    HERD_EACH (line, lines) {
        herd_strings parts = herd_split(p->cx, *line, "=");
        if (parts.n == 2 && !strcmp(herd_trim((char *)parts.v[0]), name))
            found |= herd_parse_int(herd_trim((char *)parts.v[1]), &value);
    }
    if (!found)
        herd_fail(p->cx, "%s has no %s", path, name);
    return value;
}

void herd_copy_into_run(const herd_preparation *p, const char *folder, const char *name) {
    const char *path = herd_format(p->cx, "%s/%s", folder, name);
    const char *copy = IN_DIR(strrchr(path, '/') + 1);
    if (herd_exists(path))
        herd_shell(p->cx, "[ %s -ef %s ] || cp -f -- %s %s", path, copy, path, copy);
}
