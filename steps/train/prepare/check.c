/* Checks, before any example is made, that the features, i-vectors, labels, tree and network fit
 * each other. It reads the lists whole, and the archives for a few utterances. */
#include <stdlib.h>

#include "base/text.h"
#include "io/general_matrix.h"
#include "io/scp.h"
#include "io/table.h"
#include "steps/config/network_dims.h"
#include "steps/train/prepare/preparation.h"

/* The tolerances are in frames, and are those of nnet3-get-egs. */
enum { SAMPLES = 9, LABEL_TOLERANCE = 2, IVECTOR_TOLERANCE = 100 };

typedef struct {
    const char *path;
    herd_scp lines;
    herd_lookup *values;
} scp_table;

typedef struct {
    herd_ctx *cx;
    const herd_preparation *p;
    herd_network_dims network;
    scp_table features;
} checker;

/* Utterances whose length was compared. A few that differ are left for get_egs.sh to drop. */
typedef struct {
    int compared, misfits;
    const char *example;
} tally;

static scp_table open_table(herd_ctx *cx, const char *path, const herd_value_type *type) {
    scp_table table = {path, herd_load_scp(cx, path),
                       herd_lookup_open(cx, herd_format(cx, "scp:%s", path), type)};
    if (!table.lines.n)
        herd_fail(cx, "%s lists no utterance", path);
    return table;
}

/* The matrix's size, or zeros. */
static herd_general_matrix matrix_of(const scp_table *table, const char *key) {
    const herd_general_matrix *m = herd_lookup_find(table->values, key);
    return m ? *m : (herd_general_matrix){0};
}

static void compare_length(const checker *c, tally *t, const char *key, int64_t frames,
                           int64_t tolerance) {
    int rows = matrix_of(&c->features, key).rows;
    t->compared++;
    if (llabs(rows - frames) > tolerance && !t->misfits++)
        t->example = herd_format(c->cx, "%s has %d frames in %s, but %lld", key, rows,
                                 c->features.path, (long long)frames);
}

static bool mostly_misfits(tally t) {
    return 2 * t.misfits > t.compared;
}

/* Fails if a table lacks most utterances of the features. Returns a few that it has. */
static herd_strings shared_keys(const checker *c, const scp_table *table) {
    herd_strings keys = {0}, few = {0};
    const char *missing = NULL;
    HERD_EACH (line, c->features.lines)
        if (herd_scp_find(&table->lines, line->key))
            *HERD_PUSH(c->cx, keys) = line->key;
        else if (!missing)
            missing = line->key;
    if (2 * keys.n < c->features.lines.n)
        herd_fail(c->cx, "%s has only %d of the %d utterances in %s; for one, it lacks %s",
                  table->path, keys.n, c->features.lines.n, c->features.path, missing);
    for (int i = 0; i < keys.n; i += keys.n / SAMPLES + 1)
        *HERD_PUSH(c->cx, few) = keys.v[i];
    return few;
}

static void expect_width(const checker *c, const scp_table *table, int found, const char *node,
                         int wanted) {
    if (found && wanted > 0 && found != wanted)
        herd_fail(c->cx, "%s has dimension %d, but the node `%s` of %s has %d", table->path, found,
                  node, c->network.source, wanted);
}

static void check_features(const checker *c) {
    herd_strings keys = shared_keys(c, &c->features);
    HERD_EACH (key, keys)
        expect_width(c, &c->features, matrix_of(&c->features, *key).cols, "input",
                     c->network.input);
}

static void check_ivectors(const checker *c) {
    const char *folder = c->p->opt->ivector_dir;
    int period = 0;
    if (!*folder && c->network.ivector > 0)
        herd_fail(c->cx, "%s takes i-vectors, so --feat.online-ivector-dir is required",
                  c->network.source);
    if (!*folder)
        return;
    if (c->network.ivector < 0)
        herd_fail(c->cx, "--feat.online-ivector-dir is given, but %s has no input node `ivector`",
                  c->network.source);
    scp_table table = open_table(c->cx, herd_format(c->cx, "%s/ivector_online.scp", folder),
                                 &herd_general_matrix_values);
    if (!herd_parse_int(herd_first_line(c->cx, folder, "ivector_period"), &period) || period < 1)
        herd_fail(c->cx, "%s/ivector_period is missing, or holds no number of frames", folder);
    herd_strings keys = shared_keys(c, &table);
    tally lengths = {0};
    HERD_EACH (key, keys) {
        herd_general_matrix m = matrix_of(&table, *key);
        expect_width(c, &table, m.cols, "ivector", c->network.ivector);
        compare_length(c, &lengths, *key, (int64_t)m.rows * period,
                       (int64_t)IVECTOR_TOLERANCE + period);
    }
    if (mostly_misfits(lengths))
        herd_fail(c->cx, "%s in %s at a period of %d. Are the i-vectors of other features?",
                  lengths.example, table.path, period);
}

/* get_egs.sh has an option for labels at a lower rate than the features. */
static bool labels_every_frame(const herd_train_options *opt) {
    return opt->driver != HERD_CHAIN && !strstr(opt->egs_opts, "subsampling");
}

static void check_targets(const checker *c) {
    const herd_train_options *opt = c->p->opt;
    scp_table table = open_table(c->cx, opt->targets, &herd_general_matrix_values);
    herd_strings keys = shared_keys(c, &table);
    if (!opt->dense_targets) {
        int classes =
            opt->standalone ? c->network.output : herd_config_variable(c->p, "num_targets");
        if (c->network.output > 0 && classes != c->network.output)
            herd_fail(c->cx,
                      "%s/configs/vars has num_targets=%d, but the node `output` of %s has %d",
                      opt->dir, classes, c->network.source, c->network.output);
        return;
    }
    tally lengths = {0};
    HERD_EACH (key, keys) {
        herd_general_matrix m = matrix_of(&table, *key);
        expect_width(c, &table, m.cols, "output", c->network.output);
        compare_length(c, &lengths, *key, m.rows, LABEL_TOLERANCE);
    }
    if (labels_every_frame(opt) && !strstr(opt->egs_opts, "tolerance") && mostly_misfits(lengths))
        herd_fail(c->cx, "%s in %s. Are the targets of other features?", lengths.example,
                  table.path);
}

static void expect_parts(herd_ctx *cx, const char *folder, const char *stem, const char *suffix,
                         int count) {
    for (int part = 1; part <= count && !herd_error(cx); part++) {
        const char *path = herd_format(cx, "%s/%s.%d.%s", folder, stem, part, suffix);
        if (!herd_exists(path))
            herd_fail(cx, "%s is missing, though %s/num_jobs is %d", path, folder, count);
    }
}

static void check_alignments(const checker *c, const herd_transition_model *model) {
    const herd_preparation *p = c->p;
    expect_parts(c->cx, p->ali_dir, "ali", "gz", p->ali_parts);
    herd_table_reader *table =
        herd_table_open(c->cx, herd_alignments_rspecifier(p), &herd_ints_values);
    bool chain = p->opt->driver == HERD_CHAIN; /* Its alignments serve only the phone model. */
    tally lengths = {0};
    herd_ints ids;
    for (const char *key; lengths.compared < SAMPLES && (key = herd_table_next(table, &ids));) {
        HERD_EACH (id, ids)
            if (*id < 1 || *id >= model->log_probs.n)
                herd_fail(c->cx,
                          "the alignment of %s in %s has the transition-id %d, but %s has 1 to %d. "
                          "Is it of another model?",
                          key, p->ali_dir, *id, IN_ALI_DIR("final.mdl"), model->log_probs.n - 1);
        if (chain)
            lengths.compared++;
        else if (herd_scp_find(&c->features.lines, key))
            compare_length(c, &lengths, key, ids.n, LABEL_TOLERANCE);
    }
    if (!lengths.compared)
        herd_fail(c->cx, "%s has no alignment for any utterance in %s", p->ali_dir,
                  c->features.path);
    if (labels_every_frame(p->opt) && mostly_misfits(lengths))
        herd_fail(c->cx, "%s in %s. Are the alignments of other features?", lengths.example,
                  p->ali_dir);
}

static herd_transition_model check_tree(const checker *c) {
    const herd_preparation *p = c->p;
    herd_transition_model model = herd_transition_model_load(c->cx, IN_ALI_DIR("final.mdl"));
    int pdfs = herd_tree_pdf_count(c->cx, IN_ALI_DIR("tree"));
    if (pdfs != herd_transition_model_pdf_count(&model))
        herd_fail(c->cx, "%s has %d pdfs, but %s has %d", IN_ALI_DIR("tree"), pdfs,
                  IN_ALI_DIR("final.mdl"), herd_transition_model_pdf_count(&model));
    if (c->network.output > 0 && pdfs != c->network.output)
        herd_fail(c->cx, "%s has %d pdfs, but the node `output` of %s has dimension %d",
                  IN_ALI_DIR("tree"), pdfs, c->network.source, c->network.output);
    return model;
}

static void check_lattices(const checker *c, const herd_transition_model *tree_model) {
    const char *folder = c->p->opt->lat_dir, *path = herd_format(c->cx, "%s/final.mdl", folder);
    expect_parts(c->cx, folder, "lat", "gz", herd_read_num_jobs(c->cx, folder));
    herd_transition_model model = herd_transition_model_load(c->cx, path);
    HERD_EACH (state, model.states)
        if (!herd_topology_hmm(&tree_model->topology, state->phone))
            herd_fail(c->cx,
                      "%s has the phone %d, but %s/final.mdl has not. Is it of another lexicon?",
                      path, state->phone, c->p->ali_dir);
}

static void check_flat_start(const checker *c) {
    const herd_preparation *p = c->p;
    const char *needed[] = {IN_ALI_DIR("phone_lm.fst"),
                            herd_format(c->cx, "%s/allowed_lengths.txt", p->opt->feat_dir)};
    check_tree(c);
    expect_parts(c->cx, p->ali_dir, "fst", "scp", p->ali_parts);
    for (int i = 0; i < HERD_LEN(needed); i++)
        if (!herd_exists(needed[i]))
            herd_fail(c->cx, "%s is missing, and a flat start needs it", needed[i]);
}

void herd_check_data(const herd_preparation *p) {
    const herd_train_options *opt = p->opt;
    bool chain = opt->driver == HERD_CHAIN;
    if (!*opt->feat_dir)
        herd_fail(p->cx, "without --egs.dir, --feat-dir is required");
    if (!opt->flat_start && !*(chain ? opt->lat_dir : opt->raw ? opt->targets : opt->ali_dir))
        herd_fail(p->cx, "without --egs.dir, %s is required",
                  chain ? "--lat-dir" : "--targets-scp");
    checker c = {.cx = herd_ctx_new(p->cx), .p = p};
    c.network = *opt->input_model ? herd_dims_of_model(c.cx, opt->input_model)
                                  : herd_dims_of_config(c.cx, p->init_config, p->final_config);
    c.features = open_table(c.cx, herd_format(c.cx, "%s/feats.scp", opt->feat_dir),
                            &herd_general_matrix_values);
    check_features(&c);
    check_ivectors(&c);
    if (opt->raw) {
        check_targets(&c);
    } else if (opt->flat_start) {
        check_flat_start(&c);
    } else {
        herd_transition_model model = check_tree(&c);
        check_alignments(&c, &model);
        if (chain)
            check_lattices(&c, &model);
    }
    herd_ctx_free(c.cx);
}
