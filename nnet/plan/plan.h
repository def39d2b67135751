/* The planner: a network and the shape of a minibatch become a flat list of ops.
 *
 *     plan = herd_plan_forward(cx, p, device_net, &request);
 *     ... ops that read herd_plan_output, and write what herd_plan_derivative is given ...
 *     herd_plan_backward(plan, accumulating);
 *
 * The plan lives in cx, which shares the program's outcome. The program and the planned inputs
 * outlive it. After a failure only herd_error is meaningful. */
#ifndef HERD_PLAN_PLAN_H
#define HERD_PLAN_PLAN_H

#include "model/device/device_net.h"

/* The frames that are supplied at an input node, or wanted from an output node. */
typedef struct {
    int node;
    int frames;
    const int *times; /* Ascending. */
} herd_port;

typedef struct {
    int sequences;
    HERD_LIST(herd_port) ports;
    int min_deriv_time, max_deriv_time; /* Derivatives at other times are dropped. */
    bool observing;                     /* Gather the statistics of the forward pass. */
    bool unfused;                       /* Give each time step of a recurrence its own ops. */
} herd_computation_request;

typedef struct herd_plan herd_plan;

herd_plan *herd_plan_forward(herd_ctx *cx, herd_program *p, const herd_device_net *device_net,
                             const herd_computation_request *request);

/* Where an input goes. Only the frames that are used have a place in the inbox. */
typedef struct {
    herd_view rows;
    herd_ints frames; /* Positions in the port's times. */
} herd_planned_input;

herd_planned_input herd_plan_input(const herd_plan *plan, int node);
herd_mix herd_plan_output(herd_plan *plan, int node);

/* Gives an output the derivative of the objective, in a matrix of its shape. */
void herd_plan_derivative(herd_plan *plan, int node, herd_view derivative);
/* Leaves the gradient in the device net's pending update, or with `accumulating` adds it. */
void herd_plan_backward(herd_plan *plan, bool accumulating);
/* Whether herd_plan_backward gave the component a gradient. */
bool herd_plan_learns(const herd_plan *plan, int component);

#endif
