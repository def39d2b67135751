/* Reads the utterances of a selection into memory, still compressed, and shuffles references to
 * their chunks. So that a worker's memory does not grow with its jobs, this is done in parts. */
#ifndef HERD_CORPUS_PARTS_H
#define HERD_CORPUS_PARTS_H

#include "corpus/source.h"

/* The most memory of a part, unless single utterances are too long for that. */
enum { HERD_PART_BYTES = 48 << 20 };

typedef struct {
    const herd_cut_utterance *utterance;
    int number; /* Of the utterance. */
    int chunk;
} herd_chunk_ref;

typedef HERD_LIST(herd_chunk_ref) herd_chunk_refs;
typedef struct herd_parts herd_parts;

/* Failures to read are cx's. */
herd_parts *herd_parts_open(herd_ctx *cx, const herd_corpus *corpus,
                            herd_corpus_selection selection);
/* Starts to read the next part on a thread, unless that has begun or there is none. */
void herd_parts_request(herd_parts *parts);
/* Frees the part before, and gives the next that has any chunks. It is empty at the end, and after
 * a failure. */
herd_chunk_refs herd_parts_next(herd_parts *parts);

#endif
