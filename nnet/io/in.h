/* Reading Kaldi's streams, binary or text.
 *
 * A failure goes to in->cx as "name: byte N: cause" and sticks: later reads yield zero or empty
 * values. No size in the input is trusted before its data has arrived.
 *
 * Call order: herd_in_open, herd_in_use_cache if wanted, any reads, then herd_in_close. */
#ifndef HERD_IO_IN_H
#define HERD_IO_IN_H

#include "base/ctx.h"

enum { HERD_MAX_TOKEN = 4095 };

typedef struct {
    herd_ctx *cx; /* Owns what is read, and gets the failures. May be changed between reads. */
    const char *name;
    bool binary;
    const char *at, *end; /* The bytes that are in memory and not yet consumed. */
} herd_in;

/* Opens an rxfilename (a path, `-`, `command |` or `path:offset`) and reads Kaldi's binary mark, if
 * it is there. Never NULL. Freeing cx closes it, without the checks of herd_in_close. */
herd_in *herd_in_open(herd_ctx *cx, const char *rxfilename);
/* herd_in_open for input that does not start with the binary mark; .binary is false. */
herd_in *herd_in_open_raw(herd_ctx *cx, const char *rxfilename);
/* Opens bytes in memory, which it borrows. It looks for no mark, and .binary is true. */
herd_in *herd_in_memory(herd_ctx *cx, const char *name, const void *bytes, size_t size);
/* Closes the input and waits for its command, whose failure in any stage is a failure of in->cx. */
void herd_in_close(herd_in *in);
/* Moves to the start of `path:offset` if that file is the one open; otherwise false. */
bool herd_in_reuse(herd_in *in, const char *rxfilename);
/* Reads a file on a network through the local cache. Call it before reading anything. */
void herd_in_use_cache(herd_in *in);
/* How many of the bytes that are left could be read through herd_in_share: none unless they are in
 * a local file or a complete copy in the cache. */
int64_t herd_in_shareable(const herd_in *in);
/* A second input on the same open file, for another thread. Use it only while `in` is open. */
herd_in *herd_in_share(herd_ctx *cx, const herd_in *in);
/* Moves within a file, of which about `wanted` bytes will be read from there. */
void herd_in_seek(herd_in *in, int64_t offset, size_t wanted);
/* From now on, this thread's waits for input fail as soon as fd is readable. */
void herd_in_cancel_by(int fd);

/* The offset of the next byte. */
int64_t herd_in_offset(const herd_in *in);
/* Fails with the input's name and present position before the message. */
void herd_in_fail(herd_in *in, const char *format, ...) HERD_PRINTF(2, 3);

/* Bytes. A pointer into the input is valid until the next call on it. */

/* Tries to have `size` bytes at in->at, and says whether they are there. */
bool herd_in_has(herd_in *in, size_t size);
/* herd_in_has, except that too few bytes are a failure. */
bool herd_in_need(herd_in *in, size_t size);
/* Consumes `size` bytes and points at them; NULL on failure. */
const char *herd_in_take(herd_in *in, size_t size);
/* Copies the next `size` bytes to `bytes`, or zeroes them on failure. */
void herd_read_bytes(herd_in *in, void *bytes, size_t size);
/* A new block of in->cx with the next count * size bytes; NULL on failure. */
void *herd_read_block(herd_in *in, size_t count, size_t size);
/* All that is left, with a terminator after it; "" on failure. `size` may be NULL. */
char *herd_read_rest(herd_in *in, size_t *size);

/* Kaldi's basic types. */

/* Consumes a UTF-8 byte-order mark at the start of the input. */
void herd_skip_bom(herd_in *in);
/* Sets .binary by whether the binary mark comes next, and consumes it. */
void herd_read_mark(herd_in *in);
/* The next byte, after any white space in text; EOF at the end or after a failure. */
int herd_peek(herd_in *in);
/* The next byte that is not a space, tab or carriage return, which are consumed; or EOF. */
int herd_peek_in_line(herd_in *in);
/* The rest of the line, without LF or CRLF, owned by in->cx. NULL at the end or on failure. */
char *herd_read_line(herd_in *in);

/* Reads a token, after any white space. Its text is valid until this thread reads or peeks at
 * another token. */
const char *herd_read_token(herd_in *in);
/* Returns the token that herd_read_token would, without consuming it. At the end of the input it
 * returns "" and does not fail. */
const char *herd_peek_token(herd_in *in);
/* Consumes `token` if it comes next. */
bool herd_accept(herd_in *in, const char *token);
void herd_expect(herd_in *in, const char *token);

bool herd_read_bool(herd_in *in);
int herd_read_int(herd_in *in);
/* An int that must not be negative; `what` is its name in the message. */
int herd_read_count(herd_in *in, const char *what);
/* The readers of floats and doubles each accept a value of either width. */
float herd_read_float(herd_in *in);
double herd_read_double(herd_in *in);
/* A number in text, rounded to float unless `wide`. */
double herd_read_decimal(herd_in *in, bool wide);
/* Skips white space, and consumes the byte if it comes next. For text. */
bool herd_accept_byte(herd_in *in, char byte);
/* Fails with "expected `what`, found ...". */
void herd_in_unexpected(herd_in *in, const char *what);
/* Kaldi's integer vector, `[ 1 2 3 ]` in text. */
herd_ints herd_read_ints(herd_in *in);
/* Kaldi's vector of pairs, `[ 1,2 3,4 ]` in text, as twice as many ints. */
herd_ints herd_read_int_pairs(herd_in *in);

#endif
