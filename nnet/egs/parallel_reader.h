/* Reading a large binary archive on several threads.
 *
 * Each thread takes a stretch of the file and guesses where its first example starts. A guess is
 * used only if the examples before it end exactly there, so the result is that of reading in order.
 * Damage and the end of the file are left to the table, which a sweep moves there when it stops. */
#ifndef HERD_EGS_PARALLEL_READER_H
#define HERD_EGS_PARALLEL_READER_H

#include "egs/eg.h"

typedef struct herd_sweep herd_sweep;

/* Starts where the table is, with stretches of that many bytes. NULL if the table is not a binary
 * archive in a file with more left than one stretch for each thread. */
herd_sweep *herd_sweep_open(herd_ctx *cx, herd_table_reader *table, int threads, int stretch);
/* The next example; NULL when the table must take over. */
herd_eg *herd_sweep_next(herd_sweep *w);

#endif
