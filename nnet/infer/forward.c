#include "infer/forward.h"

#include <stdlib.h>
#include <string.h>

#include "model/computable.h"

/* A step takes about this many input frames. Online i-vectors may end this many frames early. */
enum { STEP_FRAMES = 2048, IVECTOR_SLACK = 50, MAX_FRAMES = 10000000 };

struct herd_forwarder {
    herd_forward_settings chunking;
    herd_outputs *outputs;
    int left, right;
    int feature_dim, ivector_dim, output_dim;
};

typedef struct {
    int left, right, rows; /* Context, and rows of output. */
} chunk_shape;

typedef struct {
    chunk_shape shape;
    int number; /* Keeps the order of equal shapes. */
    const herd_utterance *utterance;
    int first_row;
    const float *ivector;
} chunk;

typedef HERD_LIST(chunk) chunks;

herd_forwarder *herd_forwarder_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                                   herd_forward_settings k) {
    herd_forwarder *c = HERD_NEW(cx, herd_forwarder, 1);
    int modulus = 1, most_extra = HERD_MAX(HERD_MAX(k.extra_left, k.extra_left_initial),
                                           HERD_MAX(k.extra_right, k.extra_right_final));
    if (k.frames < 1 || k.subsampling < 1 || k.subsampling > HERD_MAX_SHIFT)
        herd_fail(cx,
                  "--frames-per-chunk must be positive, and --frame-subsampling-factor from 1 "
                  "to %d",
                  HERD_MAX_SHIFT);
    if (k.extra_left < 0 || k.extra_right < 0 || most_extra > HERD_MAX_SHIFT)
        herd_fail(cx, "extra context must be from 0 to %d frames", HERD_MAX_SHIFT);
    if (!herd_error(cx) && !herd_nnet_context(cx, net, &c->left, &c->right, &modulus))
        herd_fail(cx, HERD_NOT_SIMPLE);
    if (herd_error(cx))
        return NULL;
    int64_t period = modulus;
    while (period % k.subsampling)
        period += modulus;
    k.frames = (int)HERD_MIN((k.frames + period - 1) / period * period, INT32_MAX);
    c->chunking = k;
    c->feature_dim = herd_nnet_dim(net, HERD_NODE_INPUT, "input");
    c->ivector_dim = HERD_MAX(herd_nnet_dim(net, HERD_NODE_INPUT, "ivector"), 0);
    c->output_dim = herd_nnet_dim(net, HERD_NODE_OUTPUT, "output");
    c->outputs = herd_outputs_new(cx, dev, net, "output");
    return herd_error(cx) ? NULL : c;
}

/* The i-vector of the chunk's middle frame. */
static const float *pick_ivector(herd_ctx *cx, const herd_forward_settings *k, const chunk *piece) {
    herd_mat ivectors = piece->utterance->ivectors;
    if (!ivectors.rows || !k->ivector_period)
        return ivectors.v;
    int frame = piece->first_row * k->subsampling + (piece->shape.rows - 1) * k->subsampling / 2;
    int row = frame / k->ivector_period;
    if ((int64_t)(row - ivectors.rows + 1) * k->ivector_period > IVECTOR_SLACK)
        herd_fail(cx, "%d i-vectors at --online-ivector-period=%d do not reach frame %d",
                  ivectors.rows, k->ivector_period, frame);
    return herd_at(ivectors, HERD_MIN(row, ivectors.rows - 1), 0);
}

static void cut_into_chunks(const herd_forwarder *c, herd_ctx *cx, herd_utterance *u, chunks *all) {
    const herd_forward_settings *k = &c->chunking;
    int ivector_dim = u->ivectors.rows ? u->ivectors.cols : 0;
    if (u->features.cols != c->feature_dim)
        herd_fail(cx, "the features have dimension %d, but the network takes %d", u->features.cols,
                  c->feature_dim);
    if (ivector_dim != c->ivector_dim)
        herd_fail(cx, "the i-vectors have dimension %d, but the network takes %d", ivector_dim,
                  c->ivector_dim);
    if (u->features.rows > MAX_FRAMES)
        herd_fail(cx, "there are more than %d frames", MAX_FRAMES);
    u->output = herd_mat_new(cx, (u->features.rows - 1) / k->subsampling + 1, c->output_dim);
    for (int row = 0, rows; row < u->output.rows; row += rows) {
        rows = HERD_MIN(k->frames / k->subsampling, u->output.rows - row);
        bool initial = !row && k->extra_left_initial >= 0;
        bool final = row + rows == u->output.rows && k->extra_right_final >= 0;
        chunk piece = {.shape = {c->left + (initial ? k->extra_left_initial : k->extra_left),
                                 c->right + (final ? k->extra_right_final : k->extra_right), rows},
                       .number = all->n,
                       .utterance = u,
                       .first_row = row};
        piece.ivector = pick_ivector(cx, k, &piece);
        *HERD_PUSH(cx, *all) = piece;
    }
    herd_blame(cx, "utterance %s", u->key);
}

static int by_shape(const void *left, const void *right) {
    const chunk *a = left, *b = right;
    int order = memcmp(&a->shape, &b->shape, sizeof a->shape);
    return order ? order : a->number - b->number;
}

static int input_frames(const herd_forwarder *c, chunk_shape shape) {
    return shape.left + (shape.rows - 1) * c->chunking.subsampling + 1 + shape.right;
}

static herd_batch_io describe_io(herd_ctx *cx, const char *name, int cols, int first, int count,
                                 int step) {
    int *times = HERD_NEW(cx, int, count);
    for (int i = 0; i < count; i++)
        times[i] = first + i * step;
    return (herd_batch_io){
        .name = name, .frames = count, .times = times, .cols = cols, .entries = -1};
}

static void copy_row(herd_mat to, int row, const float *from) {
    memcpy(herd_at(to, row, 0), from, to.cols * sizeof(float));
}

/* An utterance's first and last frames stand in for those beyond its ends. */
static void fill_features(const herd_forwarder *c, herd_mat rows, herd_ints frames,
                          const chunk *group, int count) {
    for (int n = 0; n < count; n++) {
        herd_mat features = group[n].utterance->features;
        int first = group[n].first_row * c->chunking.subsampling - group[n].shape.left;
        for (int i = 0; i < frames.n; i++) {
            int t = HERD_MAX(HERD_MIN(first + frames.v[i], features.rows - 1), 0);
            copy_row(rows, i * count + n, herd_at(features, t, 0));
        }
    }
}

static void compute(herd_forwarder *c, herd_ctx *cx, const chunk *group, int count) {
    enum { OUTPUT, INPUT, IVECTOR };
    chunk_shape shape = group->shape;
    const herd_batch_io io[] = {
        describe_io(cx, "output", c->output_dim, 0, shape.rows, c->chunking.subsampling),
        describe_io(cx, "input", c->feature_dim, -shape.left, input_frames(c, shape), 1),
        describe_io(cx, "ivector", c->ivector_dim, 0, 1, 1),
    };
    herd_batch batch = {
        .key = NULL, .sequences = count, .count = HERD_LEN(io) - !c->ivector_dim, .io = io};
    herd_engine *engine = herd_outputs_engine(c->outputs);
    if (!herd_engine_begin(engine, &batch))
        return;
    herd_ints frames;
    herd_mat rows = herd_engine_input(engine, INPUT, &frames);
    fill_features(c, rows, frames, group, count);
    rows = c->ivector_dim ? herd_engine_input(engine, IVECTOR, &frames) : (herd_mat){0};
    for (int n = 0; n < rows.rows; n++)
        copy_row(rows, n, group[n].ivector);
    rows = herd_outputs_finish(c->outputs);
    for (int r = 0; r < rows.rows; r++) {
        const chunk *piece = &group[r % count];
        copy_row(piece->utterance->output, piece->first_row + r / count, herd_at(rows, r, 0));
    }
}

void herd_forwarder_run(herd_forwarder *c, herd_ctx *cx, herd_utterance *utterances, int count) {
    chunks all = {0};
    for (int i = 0; i < count && !herd_error(cx); i++)
        cut_into_chunks(c, cx, &utterances[i], &all);
    if (all.n)
        qsort(all.v, all.n, sizeof(chunk), by_shape);
    /* Groups are powers of two, so that few shapes need a plan. */
    for (int first = 0, size; first < all.n && !herd_error(cx); first += size) {
        const chunk *group = &all.v[first];
        int most = HERD_MIN(STEP_FRAMES / input_frames(c, group->shape), all.n - first);
        size = 1;
        while (2 * size <= most &&
               !memcmp(&group[2 * size - 1].shape, &group->shape, sizeof(chunk_shape)))
            size *= 2;
        compute(c, cx, group, size);
    }
}
