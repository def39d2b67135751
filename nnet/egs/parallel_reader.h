/* Reading a large binary archive on several threads.
 *
 * Each thread takes a stretch of the file and guesses where its first example starts. A guess is
 * used only if the examples before it end exactly there, so the result is that of reading in order.
 * Damage and the end of the file are left to the table, which a parallel reader moves there when it
 * stops. */
#ifndef HERD_EGS_PARALLEL_READER_H
#define HERD_EGS_PARALLEL_READER_H

#include "egs/eg.h"

typedef struct herd_parallel_reader herd_parallel_reader;

/* Starts where the table is, with stretches of that many bytes. NULL if the table is not a binary
 * archive in a file with more left than one stretch for each thread. */
herd_parallel_reader *herd_parallel_reader_open(herd_ctx *cx, herd_table_reader *table, int threads,
                                                int stretch);
/* The next example; NULL when the table must take over. */
herd_eg *herd_parallel_reader_next(herd_parallel_reader *w);

#endif
