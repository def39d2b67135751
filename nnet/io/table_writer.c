/* Writes Kaldi's tables: an archive, an archive with its scp, or the files that an scp names. */
#include <string.h>

#include "io/scp.h"
#include "io/table.h"

struct herd_writer {
    herd_ctx *cx;
    herd_specifier spec;
    herd_out *archive, *list; /* Either may be NULL. */
    const char *archive_name;
    herd_scp places; /* With scp alone, each value goes to the file that a list names. */
    herd_ctx *file_cx;
    herd_out *file;
};

static void open_archive(herd_writer *w) {
    const char *target = w->spec.target, *comma = w->spec.scp ? strchr(target, ',') : NULL;
    if (w->spec.scp && !comma)
        herd_fail(w->cx, "ark,scp: needs two file names with a comma between, not '%s'", target);
    w->archive_name = comma ? herd_strndup(w->cx, target, comma - target) : target;
    w->archive = herd_out_open_raw(w->cx, w->archive_name);
    if (comma)
        w->list = herd_out_open_raw(w->cx, comma + 1);
}

herd_writer *herd_writer_open(herd_ctx *cx, const char *wspecifier) {
    herd_writer *w = HERD_NEW(cx, herd_writer, 1);
    w->cx = cx;
    if (!herd_parse_specifier(herd_strdup(cx, wspecifier), &w->spec))
        herd_fail(cx, "'%s' is not a table to write: it must start with ark:, scp: or ark,scp:",
                  wspecifier);
    if (w->spec.ark)
        open_archive(w);
    else
        w->places = herd_load_scp(cx, w->spec.target);
    return w;
}

static void close_file(herd_writer *w) {
    if (w->file)
        herd_out_close(w->file);
    herd_ctx_free(w->file_cx);
    w->file_cx = NULL;
    w->file = NULL;
}

static herd_out *add_file(herd_writer *w, const char *key) {
    close_file(w);
    w->file_cx = herd_ctx_new(w->cx);
    const char *place = herd_scp_find(&w->places, key);
    if (!place && !w->spec.permissive)
        herd_fail(w->cx, "%s has no line for the key %s", w->spec.target, key);
    w->file =
        place ? herd_out_open(w->file_cx, place, !w->spec.text) : herd_out_memory(w->file_cx, true);
    return w->file;
}

herd_out *herd_writer_add(herd_writer *w, const char *key) {
    if (!*key || strpbrk(key, " \t\r\n"))
        herd_fail(w->cx, "'%s' cannot be a key, which is one word", key);
    if (!w->archive)
        return add_file(w, key);
    if (w->spec.flush)
        herd_out_flush(w->archive);
    herd_write_token(w->archive, key);
    if (w->list)
        herd_write_format(w->list, "%s %s:%lld\n", key, w->archive_name,
                          (long long)herd_out_offset(w->archive));
    w->archive->binary = !w->spec.text;
    herd_write_mark(w->archive);
    return w->archive;
}

static void end_outputs(herd_writer *w, void (*end)(herd_out *)) {
    close_file(w);
    if (w->archive)
        end(w->archive);
    if (w->list)
        end(w->list);
}

void herd_writer_finish(herd_writer *w) {
    end_outputs(w, herd_out_finish);
}

void herd_writer_close(herd_writer *w) {
    herd_writer_finish(w);
    end_outputs(w, herd_out_close);
}
