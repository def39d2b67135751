/* A small network on the CPU, with one minibatch whose numbers a test can set and read. The network
 * has the nodes `input` and `output`, and its objective is the dot product of output and
 * targets. */
#ifndef HERD_TESTS_TOY_H
#define HERD_TESTS_TOY_H

#include "train/engine.h"

/* Lines of a config. */
#define LAYER(name, type, settings, input) \
    "component name=" name " type=" type "Component " settings "\n" \
    "component-node name=" name " component=" name " input=" input "\n"
#define AFFINE(name, in, out, input) \
    LAYER(name, "NaturalGradientAffine", "input-dim=" #in " output-dim=" #out, input)
#define INPUT "input-node name=input dim=5\n"
#define OUTPUT(input) "output-node name=output input=" input "\n"

typedef struct {
    int sequences, frames; /* The output has frames 0 to frames - 1. */
    int context;           /* The input has this many more frames on each side. */
} herd_toy_shape;

typedef struct {
    herd_objective objective;
    herd_ctx *cx;
    herd_toy_shape shape;
    herd_nnet *net;
    herd_engine *engine;
    herd_mat input, targets; /* Time-major. They start random. */
    herd_mat output;
    const herd_program *program; /* The one planned last. */
} herd_toy;

herd_toy *herd_toy_new(herd_ctx *cx, const char *config, herd_toy_shape shape,
                       herd_engine_settings settings);
/* Likewise on a device that works in the host's memory. */
herd_toy *herd_toy_on(herd_ctx *cx, herd_dev *dev, const char *config, herd_toy_shape shape,
                      herd_engine_settings settings);
/* Uploads the net, runs the minibatch, downloads the net and returns the objective. */
double herd_toy_step(herd_toy *toy, herd_control control);
/* A plain training step with no limits. */
herd_control herd_toy_control(herd_forced_draw forced_draw, uint32_t seed);

herd_component *herd_toy_component(const herd_toy *toy, const char *name);
/* A field, by its token in files. */
herd_mat herd_toy_floats(const herd_toy *toy, const char *component, const char *token);
herd_dvec herd_toy_doubles(const herd_toy *toy, const char *component, const char *token);

/* The largest error of the gradient, in a random direction for each matrix and vector of
 * parameters, against central differences and relative to the gradient's size. */
double herd_toy_gradient_error(herd_ctx *cx, const char *config, herd_toy_shape shape);

#endif
