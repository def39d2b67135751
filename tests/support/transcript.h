/* Comparing minibatches in C tests. */
#ifndef HERD_TESTS_TRANSCRIPT_H
#define HERD_TESTS_TRANSCRIPT_H

#include "egs/loader.h"

/* All that a trainer would get from the loader, as text. The test fails if the loader does. */
const char *herd_test_transcript(herd_ctx *cx, herd_loader *loader);

#endif
