#include "tests/support/toy.h"

#include "model/config.h"

static herd_view view_of(herd_mat m) {
    return (herd_view){
        .v = m.v, .rows = m.rows, .cols = m.cols, .stride = m.stride, .type = HERD_F32};
}

static void *plan(herd_objective *self, herd_program *p, herd_objective_io *io) {
    herd_toy *toy = (herd_toy *)self;
    HERD_EMIT(p, gather, .y = view_of(toy->output), .x = io->outputs[0].y);
    io->outputs[0].dy = view_of(toy->targets);
    toy->program = p;
    return NULL;
}

static void collect(herd_objective *self, const herd_program *p, const void *planned,
                    const void *outbox, herd_scores *scores) {
    (void)self, (void)p, (void)planned, (void)outbox, (void)scores;
}

static herd_mat random_like(herd_ctx *cx, herd_rng *rng, int rows, int cols) {
    herd_mat m = herd_mat_new(cx, rows, cols);
    for (int i = 0; i < m.rows * m.stride; i++)
        m.v[i] = (float)herd_random_gauss(rng);
    return m;
}

herd_toy *herd_toy_new(herd_ctx *cx, const char *config, herd_toy_shape shape,
                       herd_engine_settings settings) {
    return herd_toy_on(cx, herd_cpu_open(cx), config, shape, settings);
}

herd_toy *herd_toy_on(herd_ctx *cx, herd_dev *dev, const char *config, herd_toy_shape shape,
                      herd_engine_settings settings) {
    herd_toy *toy = HERD_NEW(cx, herd_toy, 1);
    herd_rng rng = herd_rng_new(1);
    *toy = (herd_toy){.objective = {.plan = plan, .collect = collect},
                      .cx = cx,
                      .shape = shape,
                      .net = herd_nnet_new(cx)};
    herd_nnet_configure(toy->net, config, "config", &rng);
    int rows = shape.frames * shape.sequences;
    int cols = herd_nnet_dim(toy->net, HERD_NODE_OUTPUT, "output");
    toy->input = random_like(cx, &rng, rows + 2 * shape.context * shape.sequences,
                             herd_nnet_dim(toy->net, HERD_NODE_INPUT, "input"));
    toy->targets = random_like(cx, &rng, rows, cols);
    toy->output = herd_mat_new(cx, rows, cols);
    settings.objective = &toy->objective;
    if (!herd_error(cx))
        toy->engine = herd_engine_new(cx, dev, toy->net, settings);
    return toy;
}

static double dot(herd_mat a, herd_mat b) {
    double sum = 0;
    for (int r = 0; r < a.rows; r++)
        for (int c = 0; c < a.cols; c++)
            sum += (double)*herd_at(a, r, c) * *herd_at(b, r, c);
    return sum;
}

double herd_toy_step(herd_toy *toy, herd_control control) {
    if (herd_error(toy->cx))
        return NAN;
    int n = toy->shape.sequences, context = toy->shape.context;
    int *times = HERD_NEW(toy->cx, int, toy->shape.frames + 2 * context);
    for (int f = 0; f < toy->shape.frames + 2 * context; f++)
        times[f] = f - context;
    herd_batch_io io[] = {
        {"input", toy->shape.frames + 2 * context, times, .cols = toy->input.cols},
        {"output", toy->shape.frames, times + context, .cols = toy->output.cols},
    };
    herd_device_net_upload(herd_engine_device_net(toy->engine));
    if (!herd_engine_begin(
            toy->engine,
            &(herd_batch){.key = NULL, .sequences = n, .count = HERD_LEN(io), .io = io}))
        return NAN;
    herd_ints used;
    herd_mat rows = herd_engine_input(toy->engine, 0, &used);
    for (int r = 0; r < rows.rows; r++)
        memcpy(herd_at(rows, r, 0), herd_at(toy->input, used.v[r / n] * n + r % n, 0),
               rows.cols * sizeof(float));
    herd_engine_submit(toy->engine, control, false, 0);
    herd_engine_drain(toy->engine);
    herd_device_net_download(herd_engine_device_net(toy->engine));
    return dot(toy->output, toy->targets);
}

herd_control herd_toy_control(herd_forced_draw forced_draw, uint32_t seed) {
    return (herd_control){.seed = seed,
                          .forced_draw = forced_draw,
                          .step = 1,
                          .limit_scale = 1,
                          .decay = 1,
                          .constrain = true};
}

herd_component *herd_toy_component(const herd_toy *toy, const char *name) {
    return toy->net->components.v[herd_nnet_find_component(toy->net, name)];
}

static const herd_field *field_of(const herd_component *c, const char *token) {
    const herd_field *field = c->type->fields;
    while (!field->token || strcmp(field->token, token) != 0)
        field++;
    return field;
}

herd_mat herd_toy_floats(const herd_toy *toy, const char *component, const char *token) {
    const herd_component *c = herd_toy_component(toy, component);
    return herd_field_floats(c, field_of(c, token));
}

herd_dvec herd_toy_doubles(const herd_toy *toy, const char *component, const char *token) {
    const herd_component *c = herd_toy_component(toy, component);
    return herd_field_doubles(c, field_of(c, token));
}

static double objective_after(herd_toy *toy, herd_mat params, herd_mat direction, double distance) {
    for (int r = 0; r < params.rows; r++)
        for (int c = 0; c < params.cols; c++)
            *herd_at(params, r, c) += (float)(distance * *herd_at(direction, r, c));
    return herd_toy_step(toy, herd_toy_control(HERD_DRAW_RANDOM, 1));
}

static double slope_error(herd_toy *toy, herd_mat params, herd_mat gradient, herd_rng *rng) {
    herd_mat direction = random_like(toy->cx, rng, params.rows, params.cols);
    double step = 2e-3 / sqrt(dot(direction, direction));
    double ahead = objective_after(toy, params, direction, step);
    double behind = objective_after(toy, params, direction, -2 * step);
    objective_after(toy, params, direction, step);
    /* The floor is for gradients that are truly zero, such as a bias's before a BatchNorm. */
    return fabs((ahead - behind) / (2 * step) - dot(gradient, direction)) /
           fmax(sqrt(dot(gradient, gradient)), 1);
}

double herd_toy_gradient_error(herd_ctx *cx, const char *config, herd_toy_shape shape) {
    herd_toy *probe =
        herd_toy_new(cx, config, shape, (herd_engine_settings){.purpose = HERD_FOR_OUTPUTS});
    herd_toy *exact =
        herd_toy_new(cx, config, shape, (herd_engine_settings){.purpose = HERD_FOR_GRADIENT});
    if (isnan(herd_toy_step(exact, herd_toy_control(HERD_DRAW_RANDOM, 1))))
        return NAN;
    herd_device_net_download_delta(herd_engine_device_net(exact->engine));
    herd_rng rng = herd_rng_new(2);
    double worst = 0;
    for (int i = 0; i < probe->net->components.n; i++) {
        const herd_component *c = probe->net->components.v[i];
        HERD_EACH_FIELD (field, c) {
            if (!(field->flags & HERD_PARAM) || !herd_field_floats(c, field).cols)
                continue;
            double error = slope_error(probe, herd_field_floats(c, field),
                                       herd_field_floats(exact->net->components.v[i], field), &rng);
            worst = error <= worst || isnan(worst) ? worst : error;
        }
    }
    return worst;
}
