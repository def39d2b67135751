/* What a device net keeps from one step of a job to the next. Fixed weights and settings are left
 * out, since the receiver has its own, and so is all that depends on the precision. */
#include "model/device/memory_layout.h"

static void image_buffer(herd_state_image *image, herd_view flat) {
    if (flat.v)
        herd_image_device(image, flat.v, (size_t)flat.rows * flat.cols * herd_type_size(flat.type));
}

/* A receiver in FP16 keeps its first scale if the sender had none. */
static void image_loss_scale(herd_state_image *image, herd_device_net *device_net) {
    herd_dev *dev = device_net->dev;
    herd_loss_scale scale = {0};
    bool sent = device_net->loss_scale != NULL;
    if (sent && image->use == HERD_IMAGE_SAVING)
        dev->copy(dev, &scale, device_net->loss_scale, sizeof scale);
    HERD_IMAGE_VALUE(image, sent);
    HERD_IMAGE_VALUE(image, scale);
    if (sent && image->use == HERD_IMAGE_RESTORING && device_net->loss_scale)
        dev->copy(dev, device_net->loss_scale, &scale, sizeof scale);
}

void herd_device_net_image(herd_device_net *device_net, bool with_update, herd_state_image *image) {
    image_buffer(image, device_net->params);
    if (with_update)
        image_buffer(image, device_net->delta);
    image_buffer(image, device_net->stats);
    image_buffer(image, device_net->stats_delta);
    image_buffer(image, device_net->binder->pools[HERD_POOL_MEMORY].whole);
    image_loss_scale(image, device_net);
    HERD_EACH (device_component, *device_net)
        HERD_EACH (pre, device_component->preconditioners)
            herd_preconditioner_image(*pre, image);
    if (image->use == HERD_IMAGE_RESTORING)
        herd_refresh_shadow(device_net);
}
