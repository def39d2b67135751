/* Writing Kaldi's streams, with Kaldi's bytes in binary and in text.
 *
 * A file appears whole when it is closed, or not at all: until then it has a temporary name, which
 * is removed on failure, when its context is freed, and on a fatal signal. Symbolic links are
 * followed, and what is not a regular file is written in place.
 *
 * Call order: herd_out_open, any writes, herd_out_finish if several outputs belong together, then
 * herd_out_close. */
#ifndef HERD_IO_OUT_H
#define HERD_IO_OUT_H

#include "base/ctx.h"

typedef struct {
    herd_ctx *cx; /* Gets the failures. Nothing is written after one. */
    const char *name;
    bool binary;
    char *at, *end; /* Free room in the buffer. */
} herd_out;

/* Opens a wxfilename (a path, `-` or `| command`) and, if binary, writes Kaldi's mark. Never
 * NULL. */
herd_out *herd_out_open(herd_ctx *cx, const char *wxfilename, bool binary);
/* herd_out_open without the binary mark; .binary is false. */
herd_out *herd_out_open_raw(herd_ctx *cx, const char *wxfilename);
/* Collects bytes in memory, without the mark. */
herd_out *herd_out_memory(herd_ctx *cx, bool binary);
/* What a memory output holds, with a terminator after it; valid until the next write. */
const char *herd_out_bytes(herd_out *out, size_t *size);

/* How many bytes have been written. */
int64_t herd_out_offset(const herd_out *out);
void herd_out_flush(herd_out *out);
/* The first half of closing: all data is on disk, or the command has ended. Call it on each of
 * several outputs before closing any, so that a full disk publishes none. */
void herd_out_finish(herd_out *out);
/* Publishes the file, unless the context has failed. A failure in any stage of a command counts. */
void herd_out_close(herd_out *out);

/* Room for `size` bytes that the caller then fills; NULL on failure. */
char *herd_out_room(herd_out *out, size_t size);
void herd_write_bytes(herd_out *out, const void *bytes, size_t size);
/* The text as it is, in either mode. */
void herd_write_text(herd_out *out, const char *text);
void herd_write_format(herd_out *out, const char *format, ...) HERD_PRINTF(2, 3);
/* The binary mark, or nothing in text. */
void herd_write_mark(herd_out *out);
/* A line break in text, and nothing in binary. */
void herd_write_break(herd_out *out);

void herd_write_token(herd_out *out, const char *token);
void herd_write_bool(herd_out *out, bool value);
void herd_write_int(herd_out *out, int value);
void herd_write_float(herd_out *out, float value);
void herd_write_double(herd_out *out, double value);
void herd_write_ints(herd_out *out, const int *values, int count);
/* `values` holds 2 * pairs ints. */
void herd_write_int_pairs(herd_out *out, const int *values, int pairs);

#endif
