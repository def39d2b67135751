/* Asks the system to bring records into memory that will soon be read. A corpus larger than memory
 * is then read in whole pieces, many at a time. This is only advice, and never fails. */
#ifndef HERD_CORPUS_READ_AHEAD_H
#define HERD_CORPUS_READ_AHEAD_H

#include "corpus/records.h"

typedef struct herd_read_ahead herd_read_ahead;

herd_read_ahead *herd_read_ahead_open(herd_ctx *owner, const herd_record_source *source);
/* The records of the utterances from `first` to `last`. */
void herd_read_ahead_add(herd_read_ahead *r, int first, int last);

#endif
