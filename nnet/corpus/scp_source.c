#include "corpus/scp_source.h"

#include <math.h>
#include <string.h>

#include "io/fingerprint.h"
#include "io/matrix.h"

struct herd_place_reader {
    const herd_value_type *type;
    herd_ctx *file_cx, *value_cx; /* The first has an outcome of its own, and owns the second. */
    herd_in *in;
    const char *name; /* Of the last value, without its range; NULL if there is none. */
    void *whole, *part;
};

static void close_file(void *self) {
    herd_place_reader *r = self;
    herd_ctx_free(r->file_cx);
    r->file_cx = r->value_cx = NULL;
    r->in = NULL;
    r->name = NULL;
}

herd_place_reader *herd_place_reader_new(herd_ctx *owner, const herd_value_type *type) {
    herd_place_reader *r = HERD_NEW(owner, herd_place_reader, 1);
    *r = (herd_place_reader){.type = type,
                             .whole = herd_alloc(owner, 1, type->size),
                             .part = herd_alloc(owner, 1, type->size)};
    herd_defer(owner, close_file, r);
    return r;
}

static void read_whole(herd_place_reader *r, const char *name) {
    if (!r->in || !herd_in_reuse(r->in, name)) {
        close_file(r);
        r->file_cx = herd_ctx_new(NULL);
        r->in = herd_in_open_raw(r->file_cx, name);
    }
    herd_ctx_free(r->value_cx);
    r->in->cx = r->value_cx = herd_ctx_new(r->file_cx);
    herd_read_mark(r->in);
    r->type->read(r->in, r->whole);
    r->in->cx = r->file_cx;
    if (herd_parse_name(name, false).offset < 0)
        herd_in_close(r->in);
    r->name = herd_strdup(r->value_cx, name);
}

/* Segments of one recording follow each other, so the last value is kept for the next range. */
const void *herd_read_place(herd_place_reader *r, herd_ctx *cx, const char *place) {
    char *name = herd_strdup(cx, place), *range = herd_split_range(name);
    if (!r->name || strcmp(r->name, name) != 0)
        read_whole(r, name);
    if (herd_error(r->file_cx)) {
        herd_fail(cx, "%s", herd_error(r->file_cx));
        close_file(r);
        return NULL;
    }
    memcpy(r->part, r->whole, r->type->size);
    if (range && r->type->select)
        r->type->select(cx, r->part, range);
    else if (range)
        herd_fail(cx, "%s: this kind of value cannot have a range", place);
    return herd_error(cx) ? NULL : r->part;
}

static const char **places_in(herd_ctx *cx, const herd_data_dir *data, const char *scp) {
    if (strcmp(scp, herd_format(cx, "%s/feats.scp", data->path)) != 0)
        return herd_data_dir_column(cx, data, scp);
    const char **places = HERD_NEW(cx, const char *, data->feats.n);
    for (int i = 0; i < data->feats.n; i++)
        places[i] = data->feats.v[i].place;
    return places;
}

herd_scp_source herd_scp_source_open(herd_ctx *cx, const herd_data_dir *data, const char *scp,
                                     const char *kind) {
    herd_scp_source s = {
        .source = {.name = scp, .count = data->feats.n, .places = places_in(cx, data, scp)}};
    herd_version_add_text(&s.source, kind);
    for (int i = 0; i < data->feats.n; i++) {
        const char *place = s.source.places[i] ? s.source.places[i] : "";
        herd_version_add_text(&s.source, place);
        s.source.piped |= strchr(place, '|') != NULL;
        s.source.costly |= strpbrk(place, "|[") != NULL;
    }
    herd_ctx *scratch = herd_ctx_new(cx);
    herd_strings files = herd_files_of_scps(scratch, (herd_strings){&scp, 1, 1});
    HERD_EACH (file, files)
        if (!herd_version_add_file(&s.source, *file))
            *HERD_PUSH(cx, s.missing) = herd_strdup(cx, *file);
    herd_ctx_free(scratch);
    return s;
}

/* Opening a missing file on a network takes seconds, which is too long for each utterance in it. */
const void *herd_scp_source_read(const herd_scp_source *s, herd_place_reader *reader, herd_ctx *cx,
                                 int utterance) {
    const char *place = s->source.places[utterance];
    if (!place) {
        herd_fail(cx, "it is not in %s", s->source.name);
        return NULL;
    }
    HERD_EACH (file, s->missing) {
        size_t length = strlen(*file);
        if (!strncmp(place, *file, length) && strchr(":[", place[length]))
            herd_fail(cx, "%s does not exist", *file);
    }
    return herd_error(cx) ? NULL : herd_read_place(reader, cx, place);
}

herd_general_matrix herd_scp_source_matrix(const herd_scp_source *s, herd_place_reader *reader,
                                           herd_ctx *cx, int utterance) {
    const herd_general_matrix *m = herd_scp_source_read(s, reader, cx, utterance);
    if (m && (!m->rows || m->format == HERD_SPARSE))
        herd_fail(cx, "%s: the matrix is %s", s->source.places[utterance],
                  m->rows ? "sparse" : "empty");
    else if (m && !isfinite(m->min + m->range))
        herd_fail(cx, "%s: the matrix holds NaN or infinity", s->source.places[utterance]);
    return m && !herd_error(cx) ? *m : (herd_general_matrix){0};
}

bool herd_scp_source_is_plain(const herd_scp_source *s) {
    enum { TRIES = 8 };
    herd_general_matrix m = {0};
    for (int i = 0; i < TRIES && s->source.count && !m.rows; i++) {
        herd_ctx *cx = herd_ctx_new(NULL);
        herd_place_reader *reader = herd_place_reader_new(cx, &herd_general_matrix_values);
        m = herd_scp_source_matrix(s, reader, cx, (int)((int64_t)s->source.count * i / TRIES));
        herd_ctx_free(cx);
    }
    return m.rows && m.format == HERD_PLAIN;
}

typedef struct {
    int format;
    float min, range;
} matrix_header;

herd_record herd_matrix_record(herd_ctx *cx, const herd_general_matrix *m) {
    size_t size = sizeof(matrix_header) + herd_general_matrix_size(m);
    if (size > INT32_MAX)
        herd_fail(cx, "its matrix of %d rows is too large; cut the recording into segments",
                  m->rows);
    matrix_header *header = herd_error(cx) ? NULL : herd_try_resize(cx, NULL, size, 1);
    if (!header)
        return (herd_record){0};
    *header = (matrix_header){m->format, m->min, m->range};
    if (m->format == HERD_QUARTILES)
        header->format = herd_reorder_quartiles(m, header + 1).format;
    else
        memcpy(header + 1, m->data, size - sizeof *header);
    return (herd_record){{.rows = m->rows, .cols = m->cols, .size = size}, header};
}

herd_general_matrix herd_matrix_of_record(herd_ctx *cx, herd_arena *arena, herd_record record) {
    const matrix_header *header = herd_arena_copy(cx, arena, record.bytes, record.info.size);
    if (!header)
        return (herd_general_matrix){0};
    return (herd_general_matrix){.format = header->format,
                                 .rows = record.info.rows,
                                 .cols = record.info.cols,
                                 .min = header->min,
                                 .range = header->range,
                                 .data = header + 1};
}

static void *open_matrices(herd_record_source *self, herd_ctx *owner) {
    (void)self;
    return herd_place_reader_new(owner, &herd_general_matrix_values);
}

static herd_record read_matrix(herd_record_source *self, void *reader, herd_ctx *cx,
                               int utterance) {
    const herd_scp_source *s = (const herd_scp_source *)self;
    herd_general_matrix m = herd_scp_source_matrix(s, reader, cx, utterance);
    if (m.rows && m.format == HERD_PLAIN) {
        m = herd_compress_as(cx, herd_arena_new(cx), herd_decompress(cx, &m), HERD_16_BIT);
        herd_blame(cx, "%s", s->source.places[utterance]);
    }
    return herd_matrix_record(cx, &m);
}

herd_record_source *herd_matrix_source(herd_ctx *cx, const herd_data_dir *data, const char *scp) {
    herd_scp_source *s = HERD_NEW(cx, herd_scp_source, 1);
    *s = herd_scp_source_open(cx, data, scp, "matrices by rows");
    s->source.costly = s->source.costly || (!s->source.remote && herd_scp_source_is_plain(s));
    s->source.open = open_matrices;
    s->source.read = read_matrix;
    return &s->source;
}
