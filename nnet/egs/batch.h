/* How a herd_batch is found in an example. */
#ifndef HERD_EGS_BATCH_H
#define HERD_EGS_BATCH_H

#include "egs/eg.h"
#include "egs/loader.h"
#include "os/thread_pool.h"

/* Describes an example, merged or in parts or neither. The result lies in its arena; NULL on
 * failure. The thread pool will help with herd_batch_dense. */
const herd_batch *herd_batch_of(herd_ctx *cx, herd_eg *eg, herd_thread_pool *thread_pool);

#endif
