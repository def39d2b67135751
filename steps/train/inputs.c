#include "steps/train/inputs.h"

#include "base/text.h"
#include "model/config_line.h"
#include "os/file.h"

typedef struct {
    herd_ctx *cx;
    const herd_train_options *opt;
    herd_inputs inputs;
} lister;

static herd_input *add(lister *l, int read_in, const char *key, const char *what,
                       const char *folder, const char *name) {
    herd_input *input = HERD_PUSH(l->cx, l->inputs);
    *input = (herd_input){.key = key,
                          .what = what,
                          .path = name ? herd_format(l->cx, "%s/%s", folder, name) : folder,
                          .read_in = read_in,
                          .print = HERD_NO_FILES};
    return input;
}

static void add_scp(lister *l, const char *key, const char *what, const char *folder,
                    const char *name, bool optional) {
    int stage = herd_egs_stage(l->opt);
    add(l, stage, key, what, folder, name)->optional = optional;
    add(l, stage, herd_format(l->cx, "%s-archives", key), what, folder, name)->type =
        HERD_INPUT_SCP_ARCHIVES;
}

static herd_input *add_archives(lister *l, int read_in, const char *key, const char *what,
                                const char *folder, const char *pattern) {
    herd_input *input = add(l, read_in, key, what, folder, NULL);
    input->type = HERD_INPUT_ARCHIVES;
    input->pattern = pattern;
    return input;
}

static void list_data(lister *l) {
    const herd_train_options *opt = l->opt;
    int stage = herd_egs_stage(opt);
    add_scp(l, "features", "the features", opt->feat_dir, "feats.scp", false);
    add_scp(l, "cmvn", "the CMVN statistics", opt->feat_dir, "cmvn.scp", true);
    add(l, stage, "utt2spk", "the speakers", opt->feat_dir, "utt2spk");
    add(l, stage, "utt2uniq", "the held-out set", opt->feat_dir, "utt2uniq")->optional = true;
    add(l, stage, "option-files", "the files that the options of the examples name",
        herd_format(l->cx, "%s %s |", opt->cmvn_opts, opt->egs_opts), NULL);
    if (*opt->valid_list)
        add(l, stage, "valid-uttlist", "the held-out set", opt->valid_list, NULL);
    if (*opt->ivector_dir) {
        add_scp(l, "ivectors", "the i-vectors", opt->ivector_dir, "ivector_online.scp", false);
        add(l, stage, "ivector-period", "the i-vectors", opt->ivector_dir, "ivector_period");
    }
    if (*opt->targets)
        add_scp(l, "targets", "the targets", opt->targets, NULL, false);
    if (opt->flat_start) {
        add(l, stage, "allowed-lengths", "the allowed lengths", opt->feat_dir,
            "allowed_lengths.txt");
        add_archives(l, stage, "graphs", "the training graphs", opt->tree_dir, "fst.+([0-9]).scp")
            ->type = HERD_INPUT_LISTS;
    }
    if (*opt->lat_dir) {
        add_archives(l, stage, "lattices", "the lattices", opt->lat_dir, "lat.+([0-9]).gz");
        add(l, stage, "lattice-model", "the model of the lattices", opt->lat_dir, "final.mdl");
    }
}

static void list_alignments(lister *l, const char *folder) {
    const herd_train_options *opt = l->opt;
    int stage = opt->flat_start             ? HERD_STAGE_DENOMINATOR
                : opt->driver == HERD_CHAIN ? HERD_STAGE_PHONE_LM
                : opt->own_egs              ? herd_egs_stage(opt)
                : *opt->input_model         ? HERD_STAGE_FIRST_MODEL
                                            : HERD_STAGE_PDF_COUNTS;
    add(l, stage, "tree", "the tree", folder, "tree");
    add(l, stage, "transition-model", "the transition model", folder, "final.mdl");
    if (opt->flat_start)
        add(l, stage, "phone-lm", "the phone language model", folder, "phone_lm.fst");
    else
        add_archives(l, stage, "alignments", "the alignments", folder, "ali.+([0-9]).gz");
}

static void list_network(lister *l) {
    const herd_train_options *opt = l->opt;
    int stage = HERD_STAGE_FIRST_MODEL;
    if (*opt->input_model) {
        add(l, stage, "input-model", "the input model", opt->input_model, NULL);
        return;
    }
    const char *configs = herd_format(l->cx, "%s/configs", opt->dir);
    const char *config =
        *opt->config ? opt->config : herd_format(l->cx, "%s/final.config", configs);
    add(l, stage, "config", "the network", config, NULL)->type = HERD_INPUT_CONFIG;
    add(l, stage, "config-files", "the network", config, NULL)->type = HERD_INPUT_CONFIG_FILES;
    if (opt->flat_start || (opt->standalone && !*opt->init_config))
        return;
    herd_input *init =
        add(l, herd_egs_stage(opt) + 1, "init-config", "the input of the LDA",
            opt->standalone ? opt->init_config : configs, opt->standalone ? NULL : "init.config");
    init->type = HERD_INPUT_CONFIG;
    init->optional = true;
}

static void list_examples(lister *l) {
    const herd_train_options *opt = l->opt;
    int made_in = opt->own_egs ? herd_egs_stage(opt) : 0;
    herd_input *egs = add_archives(l, HERD_FINISHED, "egs", "the examples", opt->egs_dir,
                                   herd_format(l->cx, "%s.*.@(ark|scp)", herd_egs_word(opt)));
    egs->type = HERD_INPUT_EGS;
    egs->made_in = made_in;
    add_archives(l, HERD_FINISHED, "diagnostic-egs", "the examples for diagnostics and combination",
                 opt->egs_dir, "@(valid_diagnostic|train_diagnostic|combine|corpus).*")
        ->made_in = made_in;
}

static void list_denominator(lister *l) {
    const herd_train_options *opt = l->opt;
    bool given = opt->standalone && herd_exists(herd_format(l->cx, "%s/den.fst", opt->egs_dir));
    add(l, HERD_FINISHED, "denominator", "the denominator graph", given ? opt->egs_dir : opt->dir,
        "den.fst")
        ->made_in = *opt->tree_dir ? HERD_STAGE_DENOMINATOR : 0;
}

herd_inputs herd_list_inputs(herd_ctx *cx, const herd_train_options *opt) {
    lister l = {.cx = cx, .opt = opt};
    const char *alignments = opt->driver == HERD_CHAIN ? opt->tree_dir : opt->ali_dir;
    if (opt->own_egs && *opt->feat_dir)
        list_data(&l);
    if (*alignments)
        list_alignments(&l, alignments);
    list_network(&l);
    list_examples(&l);
    if (opt->driver == HERD_CHAIN)
        list_denominator(&l);
    if (opt->stage >= 0)
        add(&l, HERD_FINISHED, herd_format(cx, "model-%d", opt->stage), "the model to start from",
            herd_model_path(cx, opt, opt->stage), NULL);
    return l.inputs;
}

/* The hash is the one that format 1 of herd.run has as `network`. */
static herd_fingerprint identify_config(herd_ctx *cx, const char *path) {
    if (!herd_exists(path))
        return HERD_NO_FILES;
    herd_strings lines = herd_clean_lines(cx, herd_read_text_file(cx, path));
    uint32_t hash = 0;
    HERD_EACH (line, lines)
        for (const char *c = *line; *c; c++)
            hash = herd_hash(hash + (unsigned char)*c);
    return (herd_fingerprint){.content = hash};
}

static bool is_made_by_run(herd_ctx *cx, const herd_train_options *opt, const char *path) {
    const char *name = basename(path);
    if (!strcmp(name, "presoftmax_prior_scale.vec"))
        return *opt->ali_dir;
    return !strcmp(name, "lda.mat") && !opt->flat_start &&
           (opt->standalone ? *opt->init_config != '\0'
                            : herd_exists(herd_format(cx, "%s/configs/init.config", opt->dir)));
}

static void append(herd_ctx *cx, herd_strings *files, herd_strings more) {
    HERD_EACH (path, more)
        *HERD_PUSH(cx, *files) = *path;
}

static herd_strings files_of_config(herd_ctx *cx, const herd_train_options *opt, const char *path) {
    static const char *const keys[] = {"matrix", "vector", "scales", "bias"};
    herd_strings files = {0};
    herd_lines lines = {0};
    if (herd_exists(path))
        herd_lines_parse(cx, &lines, herd_read_text_file(cx, path), path);
    HERD_EACH (line, lines)
        for (int i = 0; i < HERD_LEN(keys); i++) {
            const char *name = herd_line_text(line, keys[i], "");
            if (*name && !is_made_by_run(cx, opt, name))
                append(cx, &files, herd_files_of_rxfilename(cx, name));
        }
    return files;
}

static herd_strings files_of(herd_ctx *cx, const herd_train_options *opt, const herd_input *input) {
    const char *path = input->path;
    if (input->type == HERD_INPUT_FILE)
        return herd_files_of_rxfilename(cx, path);
    if (input->type == HERD_INPUT_CONFIG_FILES)
        return files_of_config(cx, opt, path);
    if (input->type == HERD_INPUT_SCP_ARCHIVES)
        return herd_files_of_scps(cx, (herd_strings){&path, 1, 1});
    if (input->type == HERD_INPUT_ARCHIVES)
        return herd_files_matching(cx, path, input->pattern);
    if (input->type == HERD_INPUT_LISTS) {
        herd_strings lists = herd_files_matching(cx, path, input->pattern);
        append(cx, &lists, herd_files_of_scps(cx, lists));
        return lists;
    }
    const char *word = herd_egs_word(opt);
    if (herd_exists(herd_format(cx, "%s/valid_diagnostic.%s", path, word)))
        return herd_files_matching(cx, path, herd_format(cx, "%s.+([0-9]).ark", word));
    herd_strings files = herd_files_matching(cx, path, input->pattern);
    append(cx, &files, herd_files_of_scps(cx, herd_files_matching(cx, path, "*.scp")));
    return files;
}

herd_fingerprint herd_identify_input(herd_ctx *parent, const herd_train_options *opt,
                                     const herd_input *input, herd_fingerprint earlier) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_fingerprint print;
    if (input->type == HERD_INPUT_CONFIG) {
        print = identify_config(cx, input->path);
    } else {
        herd_strings files = files_of(cx, opt, input);
        bool whole = (input->type == HERD_INPUT_FILE && files.n == 1) ||
                     input->type == HERD_INPUT_CONFIG_FILES;
        int64_t limit = whole ? INT64_MAX : herd_fingerprint_read_limit(files);
        print =
            herd_fingerprint_files(cx, files, HERD_MAX(limit, earlier.content ? earlier.size : 0));
    }
    herd_ctx_free(cx);
    return print;
}

const char *herd_describe_input(herd_ctx *cx, const herd_input *input) {
    switch (input->type) {
    case HERD_INPUT_CONFIG_FILES:
        return herd_format(cx, "%s (a matrix or vector that %s names)", input->what, input->path);
    case HERD_INPUT_SCP_ARCHIVES:
        return herd_format(cx, "%s (an archive that %s names)", input->what, input->path);
    case HERD_INPUT_ARCHIVES:
    case HERD_INPUT_LISTS:
    case HERD_INPUT_EGS:
        return herd_format(cx, "%s (an archive in %s)", input->what, input->path);
    default:
        return herd_format(cx, "%s (%s)", input->what, input->path);
    }
}
