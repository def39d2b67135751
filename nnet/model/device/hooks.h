/* The mathematics of a type of component: hooks that append ops to a program.
 *
 * Hooks run once for each shape of minibatch, not once for each step, and never see the data.
 * Rows are time-major: row = frame * sequences + sequence.
 *
 * Self-repair is part of these hooks: `prepare` marks the units to repair, and `backward` or
 * `learn` adds the repair to their derivative. nonlinear.c, lstm.c, gru.c and clip_gradient.c in
 * model/components/ have it. */
#ifndef HERD_MODEL_DEVICE_HOOKS_H
#define HERD_MODEL_DEVICE_HOOKS_H

#include "model/device/device_net.h"
#include "program/index_map.h"

enum { HERD_MEMOS = 4 };

/* What a hook works on: some consecutive frames of one node. */
typedef struct {
    const herd_device_component *device_component;
    herd_mix x, dy;
    herd_view y, dx; /* A hook that writes y or dx writes all of it. */
    int sequences;
    herd_ints times; /* The t of all the node's frames, of which y starts at number `first`. */
    int first;
    herd_ints x_times;    /* The t of x's frames, for a type with taps that is not spliced. */
    herd_view *memo;      /* HERD_MEMOS views that `forward` may leave for the same frames. */
    herd_rng_key rng_key; /* The node's key. Add up to 7 to its salt for further random streams. */
    bool observing;       /* Statistics of the forward pass are wanted. */
    bool accumulating;    /* `learn` adds to the pending update, and does not replace it. */
    int col;              /* HERD_LINEAR: x and dx start at this column of the input. */
    bool adding;          /* HERD_LINEAR: `forward` adds their share to y, without any bias. */
    bool started;         /* HERD_LINEAR: `forward` adds to what `start` left in y. */
} herd_pass;

enum {
    /* y is a sum over x's columns, so a recurrence can do the columns from outside it in one go.
     * dx is widened to a multiple of 8 columns, and the extra ones are ignored. */
    HERD_LINEAR = 1 << 0,
    /* Every frame has the same taps, and x has them side by side. */
    HERD_SPLICED = 1 << 1,
    /* Derivative time limits zero rows of dy, and do not remove them. Taps imply it. */
    HERD_WHOLE = 1 << 2,
    /* y, or dx, is FP32 in every precision. */
    HERD_FP32_Y = 1 << 3,
    HERD_FP32_DX = 1 << 4,
};

typedef void herd_hook(herd_program *p, const void *state, const herd_pass *io);

/* Only `forward` is required, and `backward` if the type has an input. The hooks are listed in the
 * order of a step. In a recurrence `forward` and `backward` see a few frames at a time, and the
 * other hooks see all frames. */
typedef struct herd_math {
    size_t size; /* The size of the state, which `bind` fills with views of device memory. */
    unsigned flags;
    void (*bind)(herd_binder *b, herd_component *c, void *state);
    /* Optional, for a type whose output is just its input times a constant. Returns that. */
    float (*scale)(const herd_component *c);
    herd_hook *start;     /* Before the steps of a recurrence in 16 bits. It gets all of y. */
    herd_hook *forward;   /* x -> y. */
    herd_hook *observe;   /* x and y -> statistics. */
    herd_hook *prepare;   /* Once for the component before any `backward`. It gets no frames. */
    herd_hook *backward;  /* dy, x and y -> dx. */
    herd_hook *learn;     /* dy and x -> the pending update and statistics. Once for the component:
                           * nodes that share it are stacked, and then have no y or memo. */
    herd_hook *constrain; /* After the update. It gets no frames. */
} herd_math;

/* The t of each frame of y, on the device. */
static inline herd_view herd_pass_times(herd_program *p, const herd_pass *io) {
    return herd_cols(herd_int_constants(p, io->times.v, io->times.n), io->first,
                     io->y.rows / io->sequences);
}

static inline herd_rng_key herd_pass_rng_key(const herd_pass *io, int stream) {
    return (herd_rng_key){io->rng_key.control, io->rng_key.salt + stream};
}

/* The position of the first time that is at least t. */
int herd_lower_bound(const int *times, int count, int64_t t);

enum { HERD_ALL_TAPS = -1 };

/* The frames of x that the frames of y read through one tap, or all. */
herd_index_map herd_pass_index_map(herd_program *p, const herd_pass *io, int tap);

/* Learns a vector from the gradient of each row, with an optional preconditioner. */
void herd_learn_rows(herd_program *p, const herd_pass *io, herd_preconditioner *natural,
                     herd_mix rows, herd_view delta);

/* The input or the output derivative of a matrix, and its optional preconditioner. */
typedef struct {
    herd_mix rows;
    herd_preconditioner *natural;
} herd_gradient_factor;

/* Learns a matrix with a row for each of x's columns, and a column for each of dy's. */
void herd_learn_product(herd_program *p, const herd_pass *io, herd_gradient_factor x,
                        herd_gradient_factor dy, herd_view delta);

#endif
