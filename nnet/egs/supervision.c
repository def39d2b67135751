#include "egs/supervision.h"

#include "io/matrix.h"

static int read_size(herd_in *in, const char *token) {
    herd_expect(in, token);
    int size = herd_read_int(in);
    if (size <= 0)
        herd_in_fail(in, "%s must be positive, and is %d", token, size);
    return size;
}

static void check_labels(herd_in *in, const herd_fst *fst, int labels) {
    for (int state = 0; state < fst->states; state++)
        for (int i = fst->first[state]; i < fst->first[state + 1]; i++) {
            herd_arc arc = fst->arcs[i];
            if (arc.label > labels)
                herd_in_fail(in, "the supervision has the label %d, but %d pdfs", arc.label,
                             labels);
            if (!arc.label && arc.to <= state)
                herd_in_fail(in,
                             "the supervision has an epsilon that leads back, from state %d "
                             "to %d",
                             state, arc.to);
        }
}

static void read_fsts(herd_in *in, herd_arena *arena, herd_supervision *s) {
    if (s->generic)
        herd_expect(in, "<Fsts>");
    while (s->fsts.n < (s->generic ? s->sequences : 1) && !herd_error(in->cx)) {
        herd_fst fst = herd_read_fst(in, arena);
        check_labels(in, &fst, s->labels);
        HERD_ARENA_ADD(in->cx, arena, s->fsts, fst);
    }
    if (s->generic)
        herd_expect(in, "</Fsts>");
}

/* Old binary files have weights in 255ths. */
static herd_vec read_byte_weights(herd_in *in) {
    struct __attribute__((packed)) {
        char width;
        int count;
    } head;
    herd_read_bytes(in, &head, sizeof head);
    if (head.width != 1 || head.count < 0)
        herd_in_fail(in, "expected a vector of bytes");
    const unsigned char *bytes = (const unsigned char *)herd_in_take(in, head.count);
    herd_vec weights = herd_vec_new(in->cx, head.count);
    for (int i = 0; i < weights.n; i++)
        weights.v[i] = (float)(1 / 255.0) * (float)bytes[i];
    return weights;
}

static void read_deriv_weights(herd_in *in, herd_arena *arena, herd_supervision *s) {
    bool old = herd_accept(in, "<DW>");
    if (!old && !herd_accept(in, "<DW2>"))
        return;
    herd_vec weights = old && in->binary ? read_byte_weights(in) : herd_read_vec(in);
    if (weights.n && weights.n != (int64_t)s->sequences * s->frames)
        herd_in_fail(in, "%d derivative weights do not fit %d sequences of %d frames", weights.n,
                     s->sequences, s->frames);
    HERD_EACH (weight, weights)
        if (!(*weight >= 0))
            herd_in_fail(in, "a derivative weight is %g", *weight);
    s->deriv_weights.v = herd_arena_copy(in->cx, arena, weights.v, weights.n * sizeof(float));
    s->deriv_weights.n = weights.n;
    herd_release(weights.v);
}

void herd_read_supervision(herd_in *in, herd_arena *arena, herd_supervision *s) {
    *s = (herd_supervision){0};
    herd_expect(in, "<Supervision>");
    herd_expect(in, "<Weight>");
    s->weight = herd_read_float(in);
    s->sequences = read_size(in, "<NumSequences>");
    s->frames = read_size(in, "<FramesPerSeq>");
    s->labels = read_size(in, "<LabelDim>");
    herd_expect(in, "<End2End>");
    s->generic = herd_read_bool(in);
    read_fsts(in, arena, s);
    if (herd_accept(in, "<AlignmentPdfs>")) {
        herd_ints pdfs = herd_read_ints(in);
        s->alignment.v = herd_arena_copy(in->cx, arena, pdfs.v, pdfs.n * sizeof(int));
        s->alignment.n = pdfs.n;
        herd_release(pdfs.v);
    }
    herd_expect(in, "</Supervision>");
    read_deriv_weights(in, arena, s);
}

static void write_size(herd_out *out, const char *token, int size) {
    herd_write_token(out, token);
    herd_write_int(out, size);
}

void herd_write_supervision(herd_out *out, const herd_supervision *s) {
    herd_write_text(out, "<Supervision> <Weight> ");
    herd_write_float(out, s->weight);
    write_size(out, "<NumSequences>", s->sequences);
    write_size(out, "<FramesPerSeq>", s->frames);
    write_size(out, "<LabelDim>", s->labels);
    herd_write_token(out, "<End2End>");
    herd_write_bool(out, s->generic);
    if (s->generic)
        herd_write_token(out, "<Fsts>");
    HERD_EACH (fst, s->fsts)
        herd_write_fst(out, fst);
    if (s->generic)
        herd_write_token(out, "</Fsts>");
    if (s->alignment.n) {
        herd_write_token(out, "<AlignmentPdfs>");
        herd_write_ints(out, s->alignment.v, s->alignment.n);
    }
    herd_write_text(out, "</Supervision> <DW2> ");
    herd_write_vec(out, s->deriv_weights);
}

const char *herd_supervision_conflict(const herd_supervision *first,
                                      const herd_supervision *other) {
    if (other->sequences > 1)
        return "it is already merged";
    if (first->labels != other->labels)
        return "they have different numbers of pdfs";
    if (first->generic != other->generic)
        return "only one is constrained";
    if (first->weight != other->weight && !first->generic)
        return "their weights differ";
    if (first->deriv_weights.n > other->deriv_weights.n)
        return "only one has derivative weights";
    return NULL;
}
