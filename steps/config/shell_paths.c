#include "steps/config/shell_paths.h"

#include "base/text.h"
#include "cmd/cluster_status.h"

#define WHITE_SPACE " \t\n\v\f\r"
#define SHELL_CHARACTERS "<>|&;$`()*?\"'\\"

const char *herd_job_word(herd_ctx *cx, const char *word) {
    if (!strpbrk(word, WHITE_SPACE))
        return herd_shell_quote(cx, word);
    if (!strpbrk(word, "\"$`\\\n"))
        return word;
    herd_text text = herd_text_new(cx); /* Bash's $'...' can spell any word without white space. */
    for (const char *c = word; *c; c++)
        herd_text_printf(&text, strchr(WHITE_SPACE "'\\", *c) ? "\\x%02x" : "%c", *c);
    return herd_format(cx, "$'%s'", text.v);
}

static void refuse_characters(herd_ctx *cx, const char *flag, const char *path,
                              const char *characters, const char *reader) {
    const char *found = strpbrk(path, characters);
    if (found)
        herd_fail(cx,
                  "%s cannot have %s in its path (%s), since %s would leave that to a shell. "
                  "Rename it, or give a symbolic link to it",
                  flag, strchr(WHITE_SPACE, *found) ? "white space" : herd_strndup(cx, found, 1),
                  path, reader);
}

static void refuse_job(herd_ctx *cx, const char *flag, const char *path) {
    if (strstr(path, "JOB"))
        herd_fail(cx,
                  "%s cannot have JOB in its path (%s), since --cmd would put a job's number "
                  "there. Rename it, or give a symbolic link to it",
                  flag, path);
}

void herd_check_paths(herd_ctx *cx, const herd_train_options *opt) {
    const struct {
        const char *flag, *path;
    } for_scripts[] = {
        {"--dir", opt->dir},
        {"--feat-dir", opt->feat_dir},
        {"--ali-dir", opt->ali_dir},
        {"--lat-dir", opt->lat_dir},
        {"--tree-dir", opt->flat_start ? opt->tree_dir : ""},
        {"--targets-scp", opt->targets},
        {"--feat.online-ivector-dir", opt->ivector_dir},
    };
    for (int i = 0; opt->own_egs && !opt->standalone && i < HERD_LEN(for_scripts); i++) {
        refuse_characters(cx, for_scripts[i].flag, for_scripts[i].path,
                          WHITE_SPACE SHELL_CHARACTERS, "Kaldi's get_egs.sh");
        refuse_job(cx, for_scripts[i].flag, for_scripts[i].path);
    }
    const char *machines;
    if (strpbrk(opt->dir, WHITE_SPACE) && !herd_cmd_is_runner(cx, opt->cmd, &machines))
        refuse_characters(cx, "--dir", opt->dir, WHITE_SPACE, opt->cmd);
    if (*opt->init_config && strchr(opt->dir, '#'))
        herd_fail(cx,
                  "--dir cannot have # in its path (%s), since that would start a comment in the "
                  "config that names its lda.mat",
                  opt->dir);
    if (*opt->init_config || (!opt->standalone && !*opt->input_model)) { /* For the LDA jobs. */
        refuse_job(cx, "--dir", opt->dir);
        refuse_job(cx, "--egs.dir", opt->egs_dir);
    }
}
