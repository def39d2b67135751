#include "corpus/supervision_store.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "io/fingerprint.h"
#include "os/file.h"

static const char *part_path(herd_ctx *cx, const char *store, const char *name, int part) {
    return herd_format(cx, "%s/%d/%s", store, part, name);
}

static const char *count_path(herd_ctx *cx, const char *store) {
    return herd_format(cx, "%s/num_jobs", store);
}

static int checksum_of(const void *bytes, size_t size) {
    return (int)(herd_hash_bytes(0, bytes, size) >> 33);
}

static void remove_folder(void *path) {
    herd_remove_folder(path);
}

herd_store_part herd_store_part_open(herd_ctx *cx, const char *store, int number) {
    char *draft = herd_format(cx, "%s/unfinished.%d.XXXXXX", store, number);
    struct stat parent;
    if (!herd_error(cx) && stat(store, &parent) == 0 && mkdtemp(draft)) {
        herd_defer(cx, remove_folder, draft);
        chmod(draft, parent.st_mode); /* Others may read the store, too. */
    } else {
        herd_fail(cx, "cannot make a folder in %s: %m", store);
    }
    return (herd_store_part){.draft = draft,
                             .folder = herd_format(cx, "%s/%d", store, number),
                             .records = herd_out_open_raw(cx, herd_format(cx, "%s/records", draft)),
                             .index = herd_out_open_raw(cx, herd_format(cx, "%s/index", draft))};
}

void herd_store_part_add(herd_store_part *part, const char *key, herd_record record) {
    herd_record_info info = record.info;
    herd_write_bytes(part->records, record.bytes, info.size);
    herd_write_format(part->index, "%s %d %d %u %d\n", key, info.rows, info.cols, info.size,
                      checksum_of(record.bytes, info.size));
}

/* Two runs may make a part at once, with other random choices. A folder cannot be renamed onto one
 * that has files, so the first stays, and no lock is needed. */
void herd_store_part_close(herd_store_part *part) {
    herd_ctx *cx = part->index->cx;
    herd_out_close(part->records);
    herd_out_close(part->index);
    if (!herd_error(cx) && rename(part->draft, part->folder) != 0 && errno != ENOTEMPTY &&
        errno != EEXIST)
        herd_fail(cx, "cannot make %s: %m", part->folder);
}

bool herd_store_has_part(herd_ctx *parent, const char *store, int part) {
    herd_ctx *cx = herd_ctx_new(parent);
    bool exists = herd_exists(part_path(cx, store, "index", part));
    herd_ctx_free(cx);
    return exists;
}

void herd_store_finish(herd_ctx *cx, const char *store, int parts) {
    herd_out *out = herd_out_open_raw(cx, count_path(cx, store));
    herd_write_format(out, "%d\n", parts);
    herd_out_close(out);
}

bool herd_store_is_finished(herd_ctx *cx, const char *store) {
    return herd_exists(count_path(cx, store));
}

typedef struct {
    const char *file; /* NULL if the utterance has no record. */
    int64_t offset;
    herd_record_info info;
} place;

typedef struct {
    herd_record_source source;
    place *places;
} store_source;

/* One thread's open file, in a context with an outcome of its own. */
typedef struct {
    herd_ctx *cx;
    herd_in *in;
    const char *file;
} cursor;

static void close_cursor(void *self) {
    cursor *c = self;
    herd_ctx_free(c->cx);
    *c = (cursor){0};
}

static void *open_cursor(herd_record_source *self, herd_ctx *owner) {
    (void)self;
    cursor *c = HERD_NEW(owner, cursor, 1);
    herd_defer(owner, close_cursor, c);
    return c;
}

static herd_record read_record(herd_record_source *self, void *state, herd_ctx *cx, int utterance) {
    const place *p = &((const store_source *)self)->places[utterance];
    cursor *c = state;
    if (!p->file) {
        herd_fail(cx,
                  "it has no supervision in %s: it has no lattice or graph, or the log "
                  "of make_supervision says why Kaldi made none",
                  self->name);
        return (herd_record){0};
    }
    if (c->file != p->file) {
        close_cursor(c);
        *c = (cursor){.cx = herd_ctx_new(NULL), .file = p->file};
        c->in = herd_in_open_raw(c->cx, p->file);
    }
    if (herd_in_offset(c->in) != p->offset)
        herd_in_seek(c->in, p->offset, p->info.size);
    const char *bytes = herd_in_take(c->in, p->info.size);
    if (bytes && (uint32_t)checksum_of(bytes, p->info.size) == p->info.checksum)
        return (herd_record){p->info, herd_memdup(cx, bytes, p->info.size)};
    herd_fail(cx, "%s. Remove %s, and it will be made again",
              bytes ? herd_format(cx, "%s is damaged", p->file) : herd_error(c->cx), self->name);
    close_cursor(c);
    return (herd_record){0};
}

static void read_index(herd_ctx *owner, store_source *s, const herd_data_dir *data, int part) {
    const char *file = part_path(owner, s->source.name, "records", part);
    herd_ctx *cx = herd_ctx_new(owner);
    herd_in *in = herd_in_open_raw(cx, part_path(cx, s->source.name, "index", part));
    for (int64_t offset = 0; *herd_peek_token(in);) {
        int utterance = herd_data_dir_find(data, herd_read_token(in));
        herd_record_info info;
        info.rows = herd_read_count(in, "the number of frames");
        info.cols = herd_read_count(in, "the number of pdfs");
        info.size = herd_read_count(in, "a size");
        info.checksum = herd_read_count(in, "a checksum");
        if (utterance >= 0)
            s->places[utterance] = (place){file, offset, info};
        offset += info.size;
    }
    herd_in_close(in);
    herd_ctx_free(cx);
}

herd_record_source *herd_store_source(herd_ctx *cx, const char *store, const herd_data_dir *data) {
    store_source *s = HERD_NEW(cx, store_source, 1);
    s->source = (herd_record_source){.name = store,
                                     .count = data->feats.n,
                                     .remote = herd_on_network(store),
                                     .open = open_cursor,
                                     .read = read_record};
    s->places = HERD_NEW(cx, place, data->feats.n);
    int parts = 0;
    if (!herd_store_is_finished(cx, store) ||
        !herd_parse_int(herd_trim(herd_read_text_file(cx, count_path(cx, store))), &parts))
        herd_fail(cx, "the supervision in %s is gone. To make it again, train afresh", store);
    for (int part = 1; part <= parts && !herd_error(cx); part++)
        read_index(cx, s, data, part);
    herd_version_add_text(&s->source, "supervision");
    for (int i = 0; i < data->feats.n; i++)
        herd_version_add(&s->source, &s->places[i].info, sizeof(herd_record_info));
    return &s->source;
}
