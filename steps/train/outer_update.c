#include "steps/train/outer_update.h"

#include "os/file.h"

static bool is_used(const herd_train_options *opt, herd_outer_buffer buffer) {
    return (buffer == HERD_OUTER_MOMENTUM ? opt->outer_momentum : opt->moving_average) > 0;
}

const char *herd_outer_buffer_path(herd_ctx *cx, const herd_train_options *opt,
                                   herd_outer_buffer buffer, int iteration) {
    return herd_format(cx, "%s/%s.%d.raw", opt->dir,
                       buffer == HERD_OUTER_MOMENTUM ? "outer_momentum" : "moving_average",
                       iteration);
}

/* Returns the number of parameters, or 0 after a failure, whose message ends with `advice`. */
static int64_t check_file(herd_ctx *parent, const char *path, const char *advice) {
    herd_ctx *cx = herd_ctx_new(parent), *attempt = herd_ctx_apart(cx);
    int64_t count = herd_nnet_parameter_count(herd_nnet_load(attempt, path));
    if (herd_error(attempt))
        herd_fail(parent, "%s. %s", herd_error(attempt), advice);
    herd_ctx_free(cx);
    return herd_error(parent) ? 0 : count;
}

void herd_check_checkpoint(herd_ctx *parent, const herd_train_options *opt, int iteration) {
    const char *removal = "Remove it, and it will start afresh";
    herd_ctx *cx = herd_ctx_new(parent);
    int64_t count =
        check_file(cx, herd_model_path(cx, opt, iteration), "Give the --stage of an earlier model");
    for (herd_outer_buffer b = 0; b < HERD_OUTER_BUFFERS && !herd_error(cx); b++) {
        const char *path = herd_outer_buffer_path(cx, opt, b, iteration);
        if (is_used(opt, b) && !herd_exists(path))
            HERD_WARN("%s is missing, so it starts afresh.", path);
        else if (is_used(opt, b) && check_file(cx, path, removal) != count)
            herd_fail(cx, "%s is of another network than the model beside it. %s", path, removal);
    }
    herd_ctx_free(cx);
}

void herd_remove_checkpoint(herd_ctx *parent, const herd_train_options *opt, int iteration) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_remove_file(herd_model_path(cx, opt, iteration));
    for (herd_outer_buffer buffer = 0; buffer < HERD_OUTER_BUFFERS; buffer++)
        if (is_used(opt, buffer))
            herd_remove_file(herd_outer_buffer_path(cx, opt, buffer, iteration));
    herd_ctx_free(cx);
}

static void read_buffer(herd_ctx *parent, const char *path, herd_snapshot *buffer) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_nnet *net = herd_nnet_load(cx, path);
    herd_device_net *stored =
        herd_error(cx) ? NULL : herd_device_net_new(cx, buffer->dev, net, HERD_FOR_OUTPUTS);
    if (stored && (stored->params.rows != buffer->params.rows ||
                   stored->stats.rows * stored->stats.cols != buffer->stats.n))
        herd_fail(cx, "%s is of another network than the model beside it; remove it", path);
    if (!herd_error(cx))
        herd_snapshot_take(buffer, stored);
    herd_ctx_free(cx);
}

herd_outer_update herd_outer_update_new(herd_ctx *cx, const herd_schedule *schedule, int iteration,
                                        const herd_snapshot *model, bool saves) {
    const herd_train_options *opt = schedule->options;
    herd_outer_update u = {.schedule = schedule};
    for (herd_outer_buffer b = 0; b < HERD_OUTER_BUFFERS; b++) {
        if (!is_used(opt, b) || (b == HERD_MOVING_AVERAGE && !saves) || herd_error(cx))
            continue;
        const char *path = herd_outer_buffer_path(cx, opt, b, iteration);
        u.buffers[b] = herd_snapshot_like(cx, model);
        if (b == HERD_MOVING_AVERAGE)
            herd_snapshot_add_params(u.buffers[b], 1, model);
        if (iteration > 0 && herd_exists(path))
            read_buffer(cx, path, u.buffers[b]);
    }
    if (u.buffers[HERD_OUTER_MOMENTUM])
        u.start = herd_snapshot_like(cx, model);
    return u;
}

void herd_outer_update_begin(const herd_outer_update *u, const herd_snapshot *model) {
    if (u->start)
        herd_snapshot_mix_params(u->start, 1, model, 0, model);
}

/* Nesterov's form, as in BMUF and DiLoCo. The shrinking stays outside the momentum. */
static void apply_momentum(const herd_outer_update *u, const herd_iteration *it, double shrink,
                           herd_snapshot *mean) {
    herd_snapshot *velocity = u->buffers[HERD_OUTER_MOMENTUM], *change = mean;
    herd_snapshot_mix_params(u->start, (float)shrink, u->start, 0, u->start);
    herd_snapshot_add_params(change, -1, u->start);
    herd_snapshot_mix_params(velocity, (float)it->momentum, velocity, (float)it->step, change);
    herd_snapshot_mix_params(change, (float)it->step, change, (float)it->momentum, velocity);
    herd_snapshot_add_params(mean, 1, u->start);
}

void herd_outer_update_apply(const herd_outer_update *u, int iteration, double shrink,
                             herd_snapshot *mean) {
    if (u->start && iteration > 0)
        apply_momentum(u, &u->schedule->iterations.v[iteration], shrink, mean);
    herd_snapshot *moving = u->buffers[HERD_MOVING_AVERAGE];
    if (!moving)
        return;
    /* The weights of the models so far add up to 1, so the untrained model has none. */
    double decay = u->schedule->options->moving_average;
    double weight = (1 - decay) / (1 - pow(decay, iteration + 1));
    herd_snapshot_mix_params(moving, (float)(1 - weight), moving, (float)weight, mean);
}
