/* A filter for a job that goes on from the middle. */
#ifndef HERD_EGS_SKIP_H
#define HERD_EGS_SKIP_H

#include "egs/filter.h"

/* Drops the source's first examples or minibatches. It has the source's name. */
herd_filter *herd_skip_filter(herd_ctx *cx, herd_filter *source, int count);

#endif
