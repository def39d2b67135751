/* What the sources share whose records come from an scp file: finding each utterance's value, and
 * the record that holds a matrix. */
#ifndef HERD_CORPUS_SCP_SOURCE_H
#define HERD_CORPUS_SCP_SOURCE_H

#include "corpus/data_dir.h"
#include "corpus/records.h"
#include "io/general_matrix.h"
#include "io/table.h"

/* Reads values at the places that scp files give, keeping the last file open. It is for one thread,
 * and goes on after a failure. */
typedef struct herd_place_reader herd_place_reader;

herd_place_reader *herd_place_reader_new(herd_ctx *owner, const herd_value_type *type);
/* The value, valid until the next call and while cx lasts; or NULL and a failure in cx. */
const void *herd_read_place(herd_place_reader *reader, herd_ctx *cx, const char *place);

typedef struct {
    herd_record_source source;
    herd_strings missing; /* Files that the list names and that do not exist. */
} herd_scp_source;

/* Fills in all but the source's two functions. `kind` keeps apart the versions of sources that make
 * different records from the same list. */
herd_scp_source herd_scp_source_open(herd_ctx *cx, const herd_data_dir *data, const char *scp,
                                     const char *kind);
/* As herd_read_place, for an utterance. */
const void *herd_scp_source_read(const herd_scp_source *s, herd_place_reader *reader, herd_ctx *cx,
                                 int utterance);
/* The same for a matrix, which must not be empty or sparse. {0} on failure. */
herd_general_matrix herd_scp_source_matrix(const herd_scp_source *s, herd_place_reader *reader,
                                           herd_ctx *cx, int utterance);
/* Whether the first matrix that can be read is stored as floats, and so must be compressed. */
bool herd_scp_source_is_plain(const herd_scp_source *s);

/* The matrices of a list as they are, except that floats are compressed to 16 bits. */
herd_record_source *herd_matrix_source(herd_ctx *cx, const herd_data_dir *data, const char *scp);

/* A record in cx of a compressed matrix, and the matrix of a copy of such a record. */
herd_record herd_matrix_record(herd_ctx *cx, const herd_general_matrix *m);
herd_general_matrix herd_matrix_of_record(herd_ctx *cx, herd_arena *arena, herd_record record);

#endif
