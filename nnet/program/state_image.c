#include "program/state_image.h"

#include <string.h>

/* The place of the next piece. It is NULL while measuring, and after a failure. */
static char *advance(herd_state_image *image, size_t size) {
    size_t needed = image->used + size;
    if (needed > image->size && image->use == HERD_IMAGE_SAVING) {
        char *larger = herd_try_resize(image->cx, image->bytes, needed + needed / 2, 1);
        if (!larger)
            return NULL;
        image->bytes = larger;
        image->size = needed + needed / 2;
    }
    if (needed > image->size && image->use == HERD_IMAGE_RESTORING)
        herd_fail(image->dev->cx, "the state of the job is too short for this network");
    image->used = needed;
    if (!size || image->use == HERD_IMAGE_MEASURING || herd_error(image->dev->cx))
        return NULL;
    return image->bytes + needed - size;
}

void herd_image_host(herd_state_image *image, void *memory, size_t size) {
    char *place = advance(image, size);
    bool saving = image->use == HERD_IMAGE_SAVING;
    if (place)
        memcpy(saving ? place : memory, saving ? memory : place, size);
}

void herd_image_device(herd_state_image *image, void *memory, size_t size) {
    char *place = advance(image, size);
    bool saving = image->use == HERD_IMAGE_SAVING;
    if (place)
        image->dev->copy(image->dev, saving ? place : memory, saving ? memory : place, size);
}

void herd_image_text(herd_state_image *image, herd_ctx *cx, const char **text) {
    bool restoring = image->use == HERD_IMAGE_RESTORING;
    size_t size = !restoring && *text ? strlen(*text) + 1 : 0;
    HERD_IMAGE_VALUE(image, size);
    char *place = advance(image, size);
    if (restoring)
        *text = place ? herd_strndup(cx, place, size - 1) : NULL;
    else if (place)
        memcpy(place, *text, size);
}
