/* Normalize scales each block of a row to a fixed root mean square. */
#include "model/components/common.h"

typedef struct {
    herd_component base;
    int block_dim;
    float target_rms;
    bool add_log_stddev; /* Each block gets one more column. */
} self;

static const herd_field fields[] = {
    HERD_FIELD(self, base.input_dim, .token = "<Dim>", .key = "dim", .flags = HERD_OLD_FILES_ONLY),
    HERD_FIELD(self, base.input_dim, .token = "<InputDim>", .key = "input-dim",
               .flags = HERD_OPTIONAL | HERD_POSITIVE),
    HERD_FIELD(self, block_dim, .token = "<BlockDim>", .key = "block-dim",
               .flags = HERD_BLOCK | HERD_UNLESS_PRESET),
    HERD_FIELD(self, target_rms, .token = "<TargetRms>", .key = "target-rms", .preset = 1,
               .flags = HERD_OPTIONAL | HERD_POSITIVE),
    HERD_FIELD(self, add_log_stddev, .token = "<AddLogStddev>", .key = "add-log-stddev",
               .flags = HERD_OPTIONAL),
    HERD_DROPPED(herd_vec, "<ValueAvg>"),
    HERD_DROPPED(herd_vec, "<DerivAvg>"),
    HERD_DROPPED(double, "<Count>"),
};

static void validate(herd_ctx *cx, herd_component *c) {
    (void)cx;
    const self *s = (self *)c;
    if (s->add_log_stddev && c->input_dim <= HERD_MAX_DIM)
        c->output_dim = c->input_dim + c->input_dim / s->block_dim;
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    const self *s = (const self *)io->device_component->c;
    herd_view y = herd_reshape_begin(p, io->y, s->block_dim + s->add_log_stddev);
    HERD_EMIT(p, normalize, .y = y, .x = herd_reshaped(p, io->x, s->block_dim),
              .rms = s->target_rms);
    herd_reshape_end(p, io->y, y);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    const self *s = (const self *)io->device_component->c;
    herd_view dx = herd_reshape_begin(p, io->dx, s->block_dim);
    herd_mix x = herd_reshaped(p, io->x, s->block_dim);
    HERD_EMIT(p, normalize_back, .dx = dx, .x = x, .rms = s->target_rms,
              .dy = herd_reshaped(p, io->dy, s->block_dim + s->add_log_stddev));
    herd_reshape_end(p, io->dx, dx);
}

static const herd_math math = {.forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(Normalize, self, fields,
                    .info = "input-dim output-dim target-rms add-log-stddev block-dim?",
                    .validate = validate, .math = &math);
