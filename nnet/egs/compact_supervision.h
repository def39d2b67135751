/* A compact form of the supervision of one sequence, which loses nothing. It takes about half the
 * bytes of Kaldi's form, because most of its numbers are small and many of its costs are zero.
 *
 * A count is written seven bits to a byte, lowest first, up to a byte whose top bit is clear. */
#ifndef HERD_EGS_COMPACT_SUPERVISION_H
#define HERD_EGS_COMPACT_SUPERVISION_H

#include "egs/supervision.h"

void herd_write_varint(herd_out *out, uint32_t count);
void herd_write_compact_supervision(herd_out *out, const herd_supervision *s);

/* Bytes in memory. Reading past .end, or a number out of range, sets .damaged and gives 0. */
typedef struct {
    const uint8_t *at, *end;
    bool damaged;
} herd_byte_reader;

/* A count that must be at most `most`. */
int herd_read_varint(herd_byte_reader *r, int64_t most);
/* Puts the arrays in the arena. The result is usable only if neither cx nor r has failed. */
herd_supervision herd_read_compact_supervision(herd_ctx *cx, herd_byte_reader *r,
                                               herd_arena *arena);

#endif
