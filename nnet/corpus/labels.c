/* The frame-level types of label, and the table of all types. */
#include "corpus/labels.h"

#include <stdlib.h>
#include <string.h>

#include "corpus/alignments.h"
#include "corpus/chain_labels.h"
#include "corpus/scp_source.h"

/* Frames by which labels may be longer or shorter than their features, as in nnet3-get-egs. */
enum { LENGTH_TOLERANCE = 2 };

/* A record of labels has each run of equal ones as two numbers: the label and the run's length. A
 * number takes seven bits from each byte, lowest first, up to a byte whose top bit is clear. */
enum { MORE = 0x80, LONGEST_NUMBER = 5 };

static uint8_t *put_number(uint8_t *at, unsigned number) {
    for (; number >= MORE; number >>= 7)
        *at++ = (uint8_t)(number | MORE);
    *at = (uint8_t)number;
    return at + 1;
}

static int take_number(const uint8_t **at) {
    unsigned number = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = *(*at)++;
        number |= (unsigned)(byte & ~MORE) << shift;
        if (byte < MORE)
            return (int)number;
    }
}

herd_record herd_label_record(herd_ctx *cx, herd_ints labels) {
    uint8_t *bytes = herd_alloc(cx, labels.n, LONGEST_NUMBER + 1), *at = bytes;
    int highest = 0;
    for (int first = 0, end = 0; first < labels.n; first = end) {
        while (end < labels.n && labels.v[end] == labels.v[first])
            end++;
        at = put_number(put_number(at, labels.v[first]), end - first);
        highest = HERD_MAX(highest, labels.v[first]);
    }
    herd_record record = {{.rows = labels.n, .cols = highest + 1, .size = at - bytes},
                          herd_memdup(cx, bytes, at - bytes)};
    herd_release(bytes);
    return record;
}

static herd_ints alignment_of(herd_cutting *c, herd_record record) {
    int frames = record.info.rows;
    int *labels = HERD_ARENA_NEW(c->cx, c->arena, int, frames);
    if (!labels)
        return (herd_ints){0};
    const uint8_t *at = record.bytes;
    for (int t = 0; t < frames;) {
        int label = take_number(&at);
        for (int left = take_number(&at); left > 0; left--)
            labels[t++] = label;
    }
    return (herd_ints){labels, frames, frames};
}

static void choose_chunks(herd_cutting *c, herd_cut_utterance *u) {
    u->chunks = herd_cut(c->cx, c->chunker, u->utterance.features.rows, &c->rng);
}

static void cut_labelled(herd_cutting *c, herd_record labels, herd_cut_utterance *u) {
    u->utterance.alignment = alignment_of(c, labels);
    choose_chunks(c, u);
}

static void cut_dense(herd_cutting *c, herd_record labels, herd_cut_utterance *u) {
    u->targets = herd_matrix_of_record(c->cx, c->arena, labels);
    u->utterance.targets = &u->targets;
    choose_chunks(c, u);
}

static const char *length_mismatch(herd_ctx *cx, herd_record_info labels, int frames) {
    if (abs(labels.rows - frames) > LENGTH_TOLERANCE)
        return herd_format(cx, "it has %d frames, but labels for %d", frames, labels.rows);
    return NULL;
}

static const char *label_mismatch(herd_ctx *cx, const herd_corpus_options *options,
                                  herd_record_info labels, int frames) {
    if (labels.cols > options->format.classes)
        return herd_format(cx, "it has the label %d, but there are %d classes", labels.cols - 1,
                           options->format.classes);
    return length_mismatch(cx, labels, frames);
}

static const char *dense_mismatch(herd_ctx *cx, const herd_corpus_options *options,
                                  herd_record_info labels, int frames) {
    if (labels.cols != options->format.classes)
        return herd_format(cx, "its targets have dimension %d, and not %d", labels.cols,
                           options->format.classes);
    return length_mismatch(cx, labels, frames);
}

static void *open_vectors(herd_record_source *self, herd_ctx *owner) {
    (void)self;
    return herd_place_reader_new(owner, &herd_ints_values);
}

static herd_record read_vector(herd_record_source *self, void *reader, herd_ctx *cx,
                               int utterance) {
    const herd_scp_source *s = (const herd_scp_source *)self;
    const herd_ints *labels = herd_scp_source_read(s, reader, cx, utterance);
    if (!labels)
        return (herd_record){0};
    if (!labels->n)
        herd_fail(cx, "%s: there are no labels", s->source.places[utterance]);
    HERD_EACH (label, *labels)
        if (*label < 0 || *label >= HERD_MAX_DIM)
            herd_fail(cx, "%s: %d cannot be a label", s->source.places[utterance], *label);
    return herd_error(cx) ? (herd_record){0} : herd_label_record(cx, *labels);
}

static herd_record_source *open_sparse(herd_ctx *cx, const herd_corpus_options *options,
                                       const herd_data_dir *data) {
    herd_scp_source *s = HERD_NEW(cx, herd_scp_source, 1);
    *s = herd_scp_source_open(cx, data, options->labels, "labels");
    s->source.open = open_vectors;
    s->source.read = read_vector;
    return &s->source;
}

static herd_record_source *open_dense(herd_ctx *cx, const herd_corpus_options *options,
                                      const herd_data_dir *data) {
    return herd_matrix_source(cx, data, options->labels);
}

static herd_record_source *open_alignments(herd_ctx *cx, const herd_corpus_options *options,
                                           const herd_data_dir *data) {
    return herd_alignment_source(cx, options->labels, data);
}

const herd_label_type herd_alignment_labels = {.name = "alignments",
                                               .kind = HERD_FRAME_EGS,
                                               .open = open_alignments,
                                               .mismatch = label_mismatch,
                                               .cut = cut_labelled};
const herd_label_type herd_sparse_labels = {.name = "sparse",
                                            .kind = HERD_FRAME_EGS,
                                            .open = open_sparse,
                                            .mismatch = label_mismatch,
                                            .cut = cut_labelled};
const herd_label_type herd_dense_labels = {.name = "dense",
                                           .kind = HERD_FRAME_EGS,
                                           .open = open_dense,
                                           .mismatch = dense_mismatch,
                                           .cut = cut_dense};

const herd_label_type *herd_label_type_named(herd_ctx *cx, const char *name) {
    static const herd_label_type *const types[] = {&herd_alignment_labels, &herd_sparse_labels,
                                                   &herd_dense_labels, &herd_chunk_supervision,
                                                   &herd_whole_supervision};
    for (int i = 0; i < HERD_LEN(types); i++)
        if (!strcmp(types[i]->name, name))
            return types[i];
    herd_fail(cx, "'%s' is not a type of label", name);
    return NULL;
}
