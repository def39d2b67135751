/* The bytes of a job that is under way, for another process to go on with.
 *
 * Each owner of some state has one function that names it piece by piece, with herd_image_host and
 * herd_image_device. That function both saves and restores, so the two cannot disagree. An image is
 * read only by the same build of Herd, and is never stored. */
#ifndef HERD_PROGRAM_STATE_IMAGE_H
#define HERD_PROGRAM_STATE_IMAGE_H

#include "ops/device.h"

typedef struct {
    herd_dev *dev; /* Failures go to its context. */
    enum { HERD_IMAGE_MEASURING, HERD_IMAGE_SAVING, HERD_IMAGE_RESTORING } use;
    herd_ctx *cx; /* Owns the bytes, which grow while saving. */
    char *bytes;
    size_t size, used; /* To save into the same bytes again, set `used` to 0. */
} herd_state_image;

void herd_image_host(herd_state_image *image, void *memory, size_t size);
void herd_image_device(herd_state_image *image, void *memory, size_t size);
/* A restored text is made in cx. NULL stays NULL. */
void herd_image_text(herd_state_image *image, herd_ctx *cx, const char **text);

#define HERD_IMAGE_VALUE(image, value) herd_image_host(image, &(value), sizeof(value))

#endif
