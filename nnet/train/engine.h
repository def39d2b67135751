/* Runs minibatches through a network on a device. It plans each shape once, keeps the plans used
 * most recently, and never waits for a step: results come to a callback a few steps later.
 *
 * Call order: herd_engine_new, herd_engine_run for each minibatch, then herd_engine_drain. In place
 * of herd_engine_run, a caller with input of its own uses herd_engine_begin, herd_engine_input for
 * each input, and herd_engine_submit. */
#ifndef HERD_TRAIN_ENGINE_H
#define HERD_TRAIN_ENGINE_H

#include "model/device/device_net.h"
#include "program/executor.h"
#include "train/objective.h"

/* What one step gave. Valid during the callback. */
typedef struct {
    int64_t tag;
    herd_scores scores;
    /* In training: the factor by which max-change scaled each component, then that for all of them
     * (0 if the step was dropped), then the norm of the change before that. */
    const float *limits;
    /* The step overflowed FP16, and left the model and its statistics alone. Nothing else is set.
     * Later steps may overflow too, until herd_engine_recover. */
    bool overflowed;
} herd_result;

typedef struct {
    herd_purpose purpose;
    herd_objective *objective; /* Without one, outputs are computed and dropped. */
    void (*on_result)(void *arg, const herd_result *result);
    void *arg;
    herd_run_mode mode;
    bool unfused;

    /* For training. */
    bool momentum;      /* The pending update outlives a step. */
    bool no_statistics; /* The forward pass gathers no statistics. */
    bool limits_times;  /* The limits on derivative times below apply. */
    int min_deriv_time, max_deriv_time;
    /* Counted from the last output frame. INT_MAX leaves max_deriv_time alone. */
    int max_deriv_time_relative;
} herd_engine_settings;

typedef struct herd_engine herd_engine;

/* Uploads net, which must outlive the engine. Failures go to cx, which shares the device's. */
herd_engine *herd_engine_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                             herd_engine_settings settings);
herd_device_net *herd_engine_device_net(const herd_engine *e);
/* Names the model and the examples, for the message when a minibatch does not fit the network. The
 * names must outlive their use. */
void herd_engine_name_sources(herd_engine *e, const char *model, const char *examples);

/* Queues a minibatch from a loader. A frozen step leaves the preconditioners' estimates alone. */
void herd_engine_run(herd_engine *e, const herd_batch *batch, herd_control control, bool frozen,
                     int64_t tag);

/* Begins a step whose input does not come from a loader. `shape` needs only the names, times and
 * widths of its inputs and outputs. Returns false on failure. */
bool herd_engine_begin(herd_engine *e, const herd_batch *shape);
/* Where the caller puts an input: the rows, time-major, of the frames that are used. Those are
 * listed in *frames as positions in the input's times. Empty for an output. */
herd_mat herd_engine_input(const herd_engine *e, int io_index, herd_ints *frames);
void herd_engine_submit(herd_engine *e, herd_control control, bool frozen, int64_t tag);

/* A step with no minibatch, which applies the pending update. It needs `momentum`. */
void herd_engine_update(herd_engine *e, herd_control control, int64_t tag);
/* Clears what an overflow has spoilt. The engine goes on in FP16 with a lower loss scale, or else
 * switches the device to another precision with FP32 activations. */
void herd_engine_recover(herd_engine *e, herd_precision precision);

/* The part of its memory that no step needs, and that only lets ops run side by side. */
size_t herd_engine_spare_bytes(const herd_engine *e);
/* Whether the device lacks room for as much again as the steps need. */
bool herd_engine_fills_device(const herd_engine *e);
/* Waits for the steps, and frees their memory until the next one. */
void herd_engine_release(herd_engine *e);

/* Waits until every step has given its result. */
void herd_engine_drain(herd_engine *e);
/* What HERD_RUN_PROFILED has measured. */
herd_step_cost herd_engine_costs(const herd_engine *e);

#endif
