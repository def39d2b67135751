/* nnet3-compute-from-egs. */
#include <stdlib.h>
#include <string.h>

#include "egs/batch.h"
#include "egs/pipeline.h"
#include "infer/outputs.h"
#include "io/matrix.h"
#include "model/host_math.h"
#include "tools/programs.h"
#include "train/device_options.h"

static int compare_ints(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

/* Puts time-major rows in the order of the example's indexes. */
static herd_mat reorder(herd_ctx *cx, herd_mat y, const herd_batch_io *s, const herd_io *io) {
    herd_mat ordered = herd_mat_new(cx, y.rows, y.cols);
    int row = 0, sequences = y.rows / s->frames;
    HERD_EACH_INDEX (index, io->indexes) {
        const int *time = bsearch(&index.t, s->times, s->frames, sizeof(int), compare_ints);
        if (time && row < ordered.rows)
            memcpy(herd_at(ordered, row++, 0),
                   herd_at(y, (int)(time - s->times) * sequences + index.n, 0),
                   y.cols * sizeof(float));
    }
    return ordered;
}

void herd_main_compute_from_egs(herd_ctx *cx, char **argv) {
    herd_device_options device_options = {.use_gpu = "yes", .precision = ""};
    bool apply_exp = false;
    const char *name = "output", *model = "", *examples = "", *dst = "";
    const herd_opt opts[] = {
        HERD_ABOUT("Writes a network's output for each example, in the test modes that it has."),
        HERD_OPT("apply-exp", &apply_exp, "write the exponential of the output"),
        HERD_OPT("output-name", &name, "the output node to compute"),
        HERD_IGNORED("binary", bool),
        herd_device_flags(cx, &device_options),
        HERD_ARG("raw-nnet-in", &model, "network to compute"),
        HERD_ARG("examples", &examples, "rspecifier of the examples, merged or not"),
        HERD_ARG("matrices-out", &dst, "wspecifier of a matrix for each example"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_nnet *net;
    herd_dev *dev = herd_device_open_with_model(cx, device_options, model, &net);
    if (!dev)
        return;
    herd_outputs *outputs = herd_outputs_new(cx, dev, net, name);
    herd_blame(cx, "%s", model);
    if (!outputs)
        return;
    herd_engine_name_sources(herd_outputs_engine(outputs), model, examples);
    herd_thread_pool *thread_pool = herd_thread_pool_new(cx, 0);
    herd_filter *egs = herd_egs_open(cx, examples, HERD_ANY_EGS);
    herd_egs_start(egs);
    herd_writer *writer = herd_writer_open(cx, dst);
    long long count = 0;
    for (herd_eg *eg; (eg = herd_egs_next(egs)); herd_eg_return(eg), count++) {
        const herd_batch *batch = herd_batch_of(cx, eg, thread_pool);
        herd_mat y = batch ? herd_outputs_of(outputs, batch) : (herd_mat){0};
        if (!y.v)
            continue;
        y = reorder(cx, y, &batch->io[herd_outputs_io(outputs, batch)], herd_eg_find(eg, name));
        if (apply_exp)
            herd_mat_exp(y);
        herd_write_mat(herd_writer_add(writer, eg->key), y);
        herd_release(y.v);
    }
    herd_writer_close(writer);
    if (!herd_error(cx))
        HERD_LOG("Processed %lld examples.", count);
}
