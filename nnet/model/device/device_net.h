/* A network's components on a device. All parameters lie in one flat buffer and all statistics in
 * another, so that an update, an average or a checkpoint is one operation on each.
 *
 * Call order: herd_device_net_new, which uploads; any number of steps; then
 * herd_device_net_download to bring the host's network up to date. */
#ifndef HERD_MODEL_DEVICE_DEVICE_NET_H
#define HERD_MODEL_DEVICE_DEVICE_NET_H

#include "model/nnet.h"
#include "program/natural_gradient.h"

typedef struct {
    const herd_component *c;
    void *state; /* Filled by the type's `bind` hook. */
    /* The rate and the dropout proportion are one float each on the device, so that programs
     * outlive a change of schedule. */
    herd_view rate;
    herd_view dropout;
    herd_view params, delta; /* Its rows of the flat buffers; absent unless it is updatable. */
    herd_view stats;
    bool learns; /* It is updatable, and its rate is not 0. */
    bool plain;  /* It takes the true gradient: no preconditioning or self-repair. */
    HERD_LIST(herd_preconditioner *) preconditioners;
} herd_device_component;

typedef enum {
    HERD_FOR_OUTPUTS,    /* The forward pass alone. */
    HERD_FOR_STATISTICS, /* The forward pass and its statistics. */
    HERD_FOR_GRADIENT,   /* The true gradient, summed over steps into the pending update. */
    HERD_FOR_TRAINING,
} herd_purpose;

typedef struct herd_binder herd_binder;

typedef struct {
    herd_ctx *cx;
    herd_dev *dev;
    herd_nnet *net;
    herd_purpose purpose;
    herd_device_component *v; /* One for each component. */
    int n;
    /* Any of these may be absent. `owners` has the component of each row. */
    herd_view params, delta, shadow, owners;    /* Floats; the shadow has the activations' type. */
    herd_view stats, stats_delta, stats_owners; /* Doubles. */
    herd_view settings;
    herd_loss_scale *loss_scale; /* NULL unless it is trained in FP16. */
    int version; /* Grows when a change of settings outdates the programs written so far. */
    herd_binder *binder;
} herd_device_net;

/* Binds and uploads net, which must outlive the result. Test modes are fixed from here on. */
herd_device_net *herd_device_net_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                                     herd_purpose purpose);

/* These functions copy parameters and statistics between the net and the device, after all queued
 * work. */
void herd_device_net_upload(herd_device_net *device_net);
void herd_device_net_download(herd_device_net *device_net);
void herd_device_net_download_stats(herd_device_net *device_net);
/* Replaces the net's parameters by the pending update. */
void herd_device_net_download_delta(herd_device_net *device_net);
/* Uploads only learning rates, l2, max-changes and dropout proportions. */
void herd_device_net_upload_settings(herd_device_net *device_net);
/* Clears the pending update, the preconditioners and the loss scale, as at the start of a job. */
void herd_device_net_restart(herd_device_net *device_net);
void herd_device_net_reset_preconditioners(herd_device_net *device_net);
/* Binds the components again, with new preconditioners, after the device has changed to a precision
 * with FP32 activations. */
void herd_device_net_drop_shadow(herd_device_net *device_net);
/* Clears all statistics but those that a BatchNorm in test mode applies. */
void herd_device_net_zero_stats(herd_device_net *device_net);
/* Copies `params` to the shadow. Call it after writing to `params` on the device by other means
 * than an update. */
void herd_refresh_shadow(herd_device_net *device_net);
/* Saves or restores all that training keeps between steps. The pending update is needed only if it
 * outlives a step. */
void herd_device_net_image(herd_device_net *device_net, bool with_update, herd_state_image *image);

/* The rest of this header is for the types' `bind` hooks. Each hook runs twice, the first time only
 * to measure its memory. */

typedef struct {
    herd_view value;
    herd_view fast;  /* `value` in the activations' type, for matrix products. */
    herd_view delta; /* Absent for fixed weights, and without a backward pass. */
} herd_weights;

typedef struct {
    herd_view sums;
    herd_view delta; /* What reaches `sums` through the update, scaled as the parameters' is. */
} herd_stats;

/* A matrix that is learned if the type is updatable. At least 7 rows of zeros follow it. */
herd_weights herd_bind_weights(herd_binder *b, int rows, int cols);
herd_stats herd_bind_stats(herd_binder *b, int rows, int cols);
/* Zeroed memory of the type's own. */
herd_view herd_bind_memory(herd_binder *b, herd_type type, int rows, int cols);
/* Each returns a preconditioner, or NULL unless the component is trained with natural gradient. A
 * NULL preconditioner passes rows through unchanged. */
herd_preconditioner *herd_bind_natural_gradient(herd_binder *b, int dim,
                                                herd_natural_gradient_config natural);
herd_preconditioner *herd_bind_preconditioner(herd_binder *b, int dim,
                                              herd_precondition_settings settings);
/* The context for statistics that files lack until they see data. NULL if they will see none. */
herd_ctx *herd_bind_observer(const herd_binder *b);

/* The herd_link_ functions tie part of some weights' `value`, or of some statistics' `sums`, to a
 * component's field, for uploads and downloads. */
void herd_link_weights(herd_binder *b, herd_view part, herd_mat field, bool transposed);
/* An empty field stays empty while its row is zero. */
void herd_link_sums(herd_binder *b, herd_view row, herd_dvec *field);
void herd_link_table(herd_binder *b, herd_view rows, herd_dmat field);
/* Links a count, which every column of the row holds. */
void herd_link_count(herd_binder *b, herd_view row, double *field);
/* Links a total, to which the columns of the row add up. */
void herd_link_total(herd_binder *b, herd_view row, double *field);

#endif
