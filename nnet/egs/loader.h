/* Minibatches for a trainer or a diagnostic, read ahead on another thread.
 *
 * Call order: make the filters in herd_ctx_apart(cx), pass the last one to herd_loader_open, and
 * call herd_loader_next until it gives NULL. Freeing cx stops the thread at any point. */
#ifndef HERD_EGS_LOADER_H
#define HERD_EGS_LOADER_H

#include "egs/batch.h"

typedef struct herd_loader herd_loader;
struct herd_filter;

/* Starts reading at once. The filters and their context belong to the loader's thread from now on,
 * but their names may still be read. Never NULL. */
herd_loader *herd_loader_open(herd_ctx *cx, struct herd_filter *last);

/* Waits for the next minibatch, which is valid until the next call. NULL at the end, or when any
 * filter has failed; the failure is then in the loader's context. */
const herd_batch *herd_loader_next(herd_loader *loader);

enum { HERD_MOST_HELD = 32 };
/* From now on, herd_loader_next leaves the last `count` minibatches valid, if they still are. */
void herd_loader_hold(herd_loader *loader, int count);

#endif
