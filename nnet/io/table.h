/* Kaldi's tables: archives (ark) and lists of files (scp), with their modifiers.
 *
 * Call order:
 *     in order: herd_table_open, herd_table_next until it returns NULL, herd_table_close
 *     by key:   herd_lookup_open, herd_lookup_find, herd_lookup_close
 *     writing:  herd_writer_open, herd_writer_add and a write for each entry, herd_writer_close */
#ifndef HERD_IO_TABLE_H
#define HERD_IO_TABLE_H

#include "io/in.h"
#include "io/out.h"
#include "io/specifier.h"

/* How one kind of value is read. */
typedef struct {
    size_t size;
    /* Reads one value. What it allocates belongs to in->cx. */
    void (*read)(herd_in *in, void *value);
    /* Applies the range of an scp line; NULL where ranges have no meaning. */
    void (*select)(herd_ctx *cx, void *value, const char *range);
} herd_value_type;

extern const herd_value_type herd_mat_values; /* herd_mat, with contiguous rows */
extern const herd_value_type herd_vec_values; /* herd_vec */
extern const herd_value_type
    herd_general_matrix_values; /* herd_general_matrix: a matrix as it is stored */
extern const herd_value_type herd_posterior_values; /* herd_posterior */
extern const herd_value_type herd_ints_values;      /* herd_ints: an alignment */
extern const herd_value_type herd_float_values;     /* float */
extern const herd_value_type herd_token_values;     /* const char * */

/* Reading in order. Openers never return NULL, and freeing cx closes everything. */
typedef struct herd_table_reader herd_table_reader;

herd_table_reader *herd_table_open(herd_ctx *cx, const char *rspecifier,
                                   const herd_value_type *type);
/* Reads an archive through the local cache, as herd_in_use_cache does. */
void herd_table_use_cache(herd_table_reader *table);
/* Reads the next value and returns its key; both are valid until the next call. NULL at the end,
 * where a command's status has been checked, and on failure. */
const char *herd_table_next(herd_table_reader *table, void *value);
/* A caller may read an archive's entries itself. herd_table_archive returns the archive's input, or
 * NULL for an scp. herd_table_skip_to resumes at an offset in a file, which must be the end of the
 * entry `key`. */
herd_in *herd_table_archive(herd_table_reader *table);
void herd_table_skip_to(herd_table_reader *table, int64_t offset, const char *key);
/* Closes the table and checks its command's status. It is needed when stopping before the end. */
void herd_table_close(herd_table_reader *table);

/* Reading by key. */
typedef struct herd_lookup herd_lookup;

herd_lookup *herd_lookup_open(herd_ctx *cx, const char *rspecifier, const herd_value_type *type);
/* The value, valid until the next call; NULL if the key is absent, and on failure. */
const void *herd_lookup_find(herd_lookup *lookup, const char *key);
/* Closes the table and checks its command's status. */
void herd_lookup_close(herd_lookup *lookup);

/* Writing: herd_write_mat(herd_writer_add(writer, key), m). */
typedef struct herd_writer herd_writer;

herd_writer *herd_writer_open(herd_ctx *cx, const char *wspecifier);
/* Starts an entry, and returns the stream that its value must be written to. */
herd_out *herd_writer_add(herd_writer *writer, const char *key);
/* These apply herd_out_finish and herd_out_close to each of the writer's outputs. */
void herd_writer_finish(herd_writer *writer);
void herd_writer_close(herd_writer *writer);

#endif
