/* Reading a large binary archive on several threads.
 *
 * Each thread takes a block of the file and guesses where its first example starts. A guess is
 * used only if the examples before it end exactly there, so the result is that of reading in order.
 *
 * Open it on a table that has been started, and take examples until it gives NULL. It stops at
 * damage and near the end of the file, and moves the table to that place. Then go on reading from
 * the table, which reports any damage. */
#ifndef HERD_EGS_PARALLEL_READER_H
#define HERD_EGS_PARALLEL_READER_H

#include "egs/eg.h"

typedef struct herd_parallel_reader herd_parallel_reader;

/* Starts where the table is, with blocks of that many bytes. NULL if the table is not a binary
 * archive in a file with more left than one block for each thread. */
herd_parallel_reader *herd_parallel_reader_open(herd_ctx *cx, herd_table_reader *table, int threads,
                                                int block_size);
/* The next example; NULL when the table must take over. */
herd_eg *herd_parallel_reader_next(herd_parallel_reader *reader);

#endif
