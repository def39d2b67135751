#include "steps/train/supervision_job.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "corpus/chain_labels.h"
#include "corpus/supervision_store.h"
#include "egs/compact_supervision.h"
#include "hmm/transition_model.h"
#include "io/matrix.h"
#include "io/scp.h"
#include "os/file.h"

/* A graph is the same for any length, so Kaldi is told one that is enough for every transcript. */
enum { WHOLE_FRAMES = 3000 };

typedef struct {
    const char *key;
    int frames;
} utterance;

typedef struct {
    herd_ctx *cx;
    const herd_supervision_job *job;
    const herd_chain_corpus_options *chain;
    bool whole, reached_last;
    const char *scratch;
    HERD_LIST(utterance) utterances; /* In the order of their examples. */
} maker;

static const char *quoted(const maker *m, const char *folder, const char *name) {
    return herd_shell_quote(m->cx, herd_format(m->cx, "%s/%s", folder, name));
}

static double number_of(herd_ctx *cx, const char *option, const char *text, double below) {
    double value = 0;
    if (*text && !(herd_parse_double(text, &value) && value >= 0 && value < below))
        herd_fail(cx, "--%s is '%s', but must be from 0 to below %g", option, text, below);
    return value;
}

static double prune_beam_of(herd_ctx *cx, const herd_chain_corpus_options *chain) {
    return number_of(cx, "lattice-prune-beam", chain->prune_beam, INFINITY);
}

static double lm_scale_of(herd_ctx *cx, const herd_chain_corpus_options *chain) {
    return number_of(cx, "lattice-lm-scale", chain->lm_scale, 1);
}

void herd_check_supervision_options(herd_ctx *cx, const herd_corpus_options *options) {
    const char *weights = options->chain.deriv_weights;
    prune_beam_of(cx, &options->chain);
    lm_scale_of(cx, &options->chain);
    if (*weights && !strchr(weights, '|') && !herd_exists(weights))
        herd_fail(cx, "--deriv-weights-scp names %s, which does not exist", weights);
}

/* Whether the job wants this utterance, and so any later one. */
static bool wants(maker *m, const char *key) {
    int order = m->job->last_key ? strcmp(key, m->job->last_key) : -1;
    m->reached_last = order >= 0;
    return order <= 0;
}

static const char *read_lattices(const maker *m) {
    const char *name = herd_format(m->cx, "lat.%d.gz", m->job->part);
    return herd_format(m->cx, "gunzip -c %s", quoted(m, m->job->source_dir, name));
}

/* Writes features of one column, as long as the lattices, and returns their rspecifier. */
static const char *blanks_for_lattices(maker *m) {
    herd_ctx *cx = m->cx;
    const char *table = herd_format(cx, "ark:%s/blanks", m->scratch);
    const char *paths = herd_format(
        cx, "ark:%s | lattice-best-path ark:- ark:/dev/null ark:- 2> >(grep -v ^LOG >&2) |",
        read_lattices(m));
    herd_table_reader *alignments = herd_table_open(cx, paths, &herd_ints_values);
    herd_writer *writer = herd_writer_open(cx, table);
    herd_ints ids;
    for (const char *key; (key = herd_table_next(alignments, &ids)) && wants(m, key);) {
        int frames = (int)((int64_t)ids.n * m->job->options.format.subsampling /
                           m->chain->alignment_subsampling);
        herd_mat blank = herd_mat_new(cx, frames, 1);
        *HERD_PUSH(cx, m->utterances) = (utterance){herd_strdup(cx, key), frames};
        herd_write_mat(herd_writer_add(writer, key), blank);
        herd_release(blank.v);
    }
    herd_writer_close(writer);
    return table;
}

static const char *pruning(const maker *m) {
    double beam = prune_beam_of(m->cx, m->chain);
    if (!*m->chain->prune_beam)
        return "";
    return herd_format(m->cx, " | %s --acoustic-scale=%g ark:- ark:-",
                       beam > 0 ? herd_format(m->cx, "lattice-prune --beam=%g", beam)
                                : "lattice-1best",
                       m->chain->acoustic_scale);
}

static const char *examples_from_lattices(maker *m, double lm_scale) {
    herd_ctx *cx = m->cx;
    const herd_corpus_options *o = &m->job->options;
    const herd_chain_corpus_options *c = m->chain;
    const char *transitions = quoted(m, m->job->chain_dir, "0.trans_mdl");
    herd_text t = herd_text_new(cx);
    herd_text_printf(&t, "%s%s | lattice-align-phones --replace-output-symbols=true %s ark:- ark:-",
                     read_lattices(m), pruning(m), quoted(m, m->job->source_dir, "final.mdl"));
    herd_text_printf(&t,
                     " | chain-get-supervision --lattice-input=true --frame-subsampling-factor=%d "
                     "--left-tolerance=%d --right-tolerance=%d --lm-scale=%g --convert-to-pdfs=%s "
                     "%s %s ark:- ark:-",
                     c->alignment_subsampling, c->left_tolerance, c->right_tolerance, lm_scale,
                     c->constrained ? "true" : "false", quoted(m, m->job->chain_dir, "tree"),
                     transitions);
    herd_text_printf(&t,
                     " | nnet3-chain-get-egs --srand=%d --compress=false --num-frames=%s "
                     "--num-frames-overlap=%d --frame-subsampling-factor=%d",
                     m->job->part, herd_shell_quote(cx, o->num_frames), c->overlap,
                     o->format.subsampling);
    if (!c->constrained)
        herd_text_printf(&t, " --transition-model=%s", transitions);
    if (*c->deriv_weights)
        herd_text_printf(&t, " --deriv-weights-rspecifier=scp:%s",
                         herd_shell_quote(cx, c->deriv_weights));
    herd_text_printf(&t, " %s ark,s,cs:- ark:-", herd_shell_quote(cx, blanks_for_lattices(m)));
    return t.v;
}

static const char *examples_from_graphs(maker *m) {
    herd_ctx *cx = m->cx;
    const char *graphs = herd_format(cx, "%s/fst.%d.scp", m->job->source_dir, m->job->part);
    const char *blank = herd_format(cx, "%s/blank", m->scratch);
    herd_out *out = herd_out_open(cx, blank, true);
    herd_write_mat(out, herd_mat_new(cx, WHOLE_FRAMES, 1));
    herd_out_close(out);
    out = herd_out_open_raw(cx, herd_format(cx, "%s.scp", blank));
    herd_in *in = herd_in_open_raw(cx, graphs);
    for (const char *key; (key = herd_read_scp_line(in).key) && wants(m, key);) {
        *HERD_PUSH(cx, m->utterances) = (utterance){key, WHOLE_FRAMES};
        herd_write_format(out, "%s %s\n", key, blank);
    }
    herd_out_close(out);
    return herd_format(cx,
                       "nnet3-chain-e2e-get-egs --compress=false --num-frames=%d "
                       "--frame-subsampling-factor=1 scp:%s scp:%s %s ark:-",
                       WHOLE_FRAMES, herd_shell_quote(cx, out->name), herd_shell_quote(cx, graphs),
                       quoted(m, m->job->chain_dir, "0.trans_mdl"));
}

static herd_filter *open_examples(maker *m) {
    double lm_scale = m->whole ? 0 : lm_scale_of(m->cx, m->chain);
    const char *pipe = m->whole ? examples_from_graphs(m) : examples_from_lattices(m, lm_scale);
    if (m->chain->normalize)
        pipe = herd_format(
            m->cx, "%s | nnet3-chain-normalize-egs --normalization-fst-scale=%g %s ark:- ark:-",
            pipe, 1 - lm_scale, quoted(m, m->job->chain_dir, "normalization.fst"));
    return herd_egs_reader(m->cx, herd_format(m->cx, "ark:%s |", pipe), HERD_CHAIN_EGS);
}

/* The fewest arcs from the start to a final state, by a breadth-first search. */
static int shortest_path(herd_ctx *cx, const herd_fst *fst) {
    int *queue = HERD_NEW(cx, int, fst->states), *depth = HERD_NEW(cx, int, fst->states);
    queue[0] = fst->start;
    depth[fst->start] = 1; /* One more than the arcs that lead there, so that 0 is "not seen". */
    for (int head = 0, tail = 1; head < tail; head++) {
        int state = queue[head];
        if (fst->finals[state] != INFINITY)
            return depth[state] - 1;
        for (int i = fst->first[state]; i < fst->first[state + 1]; i++)
            if (!depth[fst->arcs[i].to]) {
                queue[tail++] = fst->arcs[i].to;
                depth[fst->arcs[i].to] = depth[state] + 1;
            }
    }
    return INT32_MAX;
}

/* The example's first frame, or -1 if it is of another utterance. Its key is UTTERANCE-FRAME, or
 * just UTTERANCE for a whole one. */
static int first_frame(const maker *m, const herd_eg *eg, const char *key) {
    size_t length = strlen(key);
    int first = -1;
    if (!eg || strncmp(eg->key, key, length) != 0)
        return -1;
    if (m->whole)
        return eg->key[length] ? -1 : 0;
    if (strrchr(eg->key, '-') == eg->key + length)
        herd_parse_int(eg->key + length + 1, &first);
    return first;
}

/* Takes the utterance's examples, of which *eg is the first if it has any, and counts them. */
static int take_chunks(const maker *m, herd_filter *examples, herd_eg **eg, utterance *u,
                       herd_out *out) {
    int count = 0;
    for (int first; (first = first_frame(m, *eg, u->key)) >= 0; count++) {
        herd_supervision s = *(*eg)->io.v[(*eg)->io.n - 1].supervision;
        if (m->whole) {
            s.deriv_weights.n = 0;
            u->frames = shortest_path(out->cx, s.fsts.v);
        }
        herd_write_supervised_chunk(out, first, &s);
        herd_eg_return(*eg);
        *eg = herd_egs_next(examples);
    }
    return count;
}

bool herd_run_supervision_job(herd_ctx *cx, const herd_supervision_job *job) {
    const herd_corpus_options *o = &job->options;
    if (herd_error(cx) || herd_store_has_part(cx, o->labels, job->part))
        return false;
    maker m = {.cx = cx,
               .job = job,
               .chain = &o->chain,
               .whole = !strcmp(o->label_type, herd_whole_supervision.name),
               .scratch = herd_temporary_folder(cx)};
    herd_transition_model model =
        herd_transition_model_load(cx, herd_format(cx, "%s/0.trans_mdl", job->chain_dir));
    int pdfs = herd_transition_model_pdf_count(&model), stored = 0;
    const herd_chunker *chunker =
        herd_chunker_new(cx, o->num_frames, o->chain.overlap, o->format.subsampling);
    herd_filter *examples = open_examples(&m);
    herd_store_part part = herd_store_part_open(cx, o->labels, job->part);
    herd_eg *eg = m.utterances.n ? herd_egs_next(examples) : NULL;
    for (int i = 0; i < m.utterances.n && !herd_error(cx); i++) {
        utterance *u = &m.utterances.v[i];
        herd_ctx *scratch = herd_ctx_new(cx);
        herd_out *chunks = herd_out_memory(scratch, true), *all = herd_out_memory(scratch, true);
        int count = take_chunks(&m, examples, &eg, u, chunks);
        /* An empty record tells an utterance that is too short from one that failed. */
        if (count || (!m.whole && !herd_cut(scratch, chunker, u->frames, &(herd_rng){0}).n)) {
            size_t size;
            const char *bytes = herd_out_bytes(chunks, &size);
            herd_write_varint(all, count);
            herd_write_bytes(all, bytes, size);
            bytes = herd_out_bytes(all, &size);
            herd_store_part_add(
                &part, u->key,
                (herd_record){{.rows = u->frames, .cols = pdfs, .size = size}, bytes});
            stored++;
        }
        herd_ctx_free(scratch);
    }
    if (eg)
        herd_fail(cx, "the example %s is out of order in %s", eg->key, examples->name);
    herd_store_part_close(&part);
    if (!herd_error(cx))
        HERD_LOG("Stored the supervision of %d of %d utterances", stored, m.utterances.n);
    return m.reached_last;
}
