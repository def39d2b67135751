#include "steps/init/changes.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "ops/step_control.h"
#include "steps/config/shell_utils.h"

typedef struct {
    const char *path;
    bool created;
    const char *checksum;
} change;

typedef HERD_LIST(change) changes;

static const char *checksum_of(herd_ctx *cx, const char *text) {
    uint32_t sum = 1;
    for (; *text; text++)
        sum = herd_hash(sum + (unsigned char)*text);
    return herd_format(cx, "%08x", sum);
}

/* Unlike herd_exists, this is true of a link that dangles. */
static bool has_entry(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

static const char *text_of(herd_ctx *cx, const char *path) {
    return has_entry(path) ? herd_read_text_file(cx, path) : "";
}

static const char *original_of(herd_ctx *cx, const char *path) {
    return herd_format(cx, "%s.before-herd", path);
}

static void move(herd_ctx *cx, const char *from, const char *to) {
    if (!herd_error(cx) && rename(from, to) != 0)
        herd_fail(cx, "cannot rename %s to %s: %m", from, to);
}

herd_strings herd_init_read(herd_ctx *cx, const char *path) {
    const char *text = text_of(cx, path);
    if (!strncmp(text, "\xef\xbb\xbf", 3))
        text += 3;
    herd_strings lines = herd_split(cx, text, strchr(text, '\n') ? "\n" : "\r");
    HERD_EACH (line, lines) {
        size_t length = strlen(*line);
        while (length && (*line)[length - 1] == '\r')
            length--;
        *line = herd_strndup(cx, *line, length);
    }
    lines.n -= !*lines.v[lines.n - 1];
    return lines;
}

static changes read_record(herd_ctx *cx) {
    changes record = {0};
    herd_strings lines = herd_init_read(cx, HERD_INIT_RECORD);
    HERD_EACH (line, lines) {
        char *path = herd_strdup(cx, *line), *kind = strsep(&path, " "), *sum = strsep(&path, " ");
        if (path && (!strcmp(kind, "created") || !strcmp(kind, "changed")))
            *HERD_PUSH(cx, record) = (change){path, !strcmp(kind, "created"), sum};
        else
            herd_fail(cx,
                      HERD_INIT_RECORD
                      ": line %d is damaged; the originals are the files *.before-herd",
                      (int)(line - lines.v) + 1);
    }
    return record;
}

static void write_record(herd_ctx *cx, changes record) {
    herd_text text = herd_text_new(cx);
    HERD_EACH (c, record)
        herd_text_printf(&text, "%s %s %s\n", c->created ? "created" : "changed", c->checksum,
                         c->path);
    if (record.n)
        herd_put_file(cx, HERD_INIT_RECORD, text.v);
    else if (!herd_error(cx))
        unlink(HERD_INIT_RECORD);
}

static change *find(changes record, const char *path) {
    HERD_EACH (c, record)
        if (!strcmp(c->path, path))
            return c;
    return NULL;
}

static bool was_edited(herd_ctx *cx, const change *c) {
    return has_entry(c->path) && strcmp(checksum_of(cx, text_of(cx, c->path)), c->checksum);
}

bool herd_init_is_users(herd_ctx *cx, const char *path) {
    const change *c = find(read_record(cx), path);
    return c ? was_edited(cx, c) : has_entry(path);
}

/* Writes the file for the first time. The original is renamed, so it keeps its mode and its time,
 * and a link stays a link. */
static void replace_original(herd_ctx *cx, const char *path, const char *text) {
    const char *original = original_of(cx, path);
    struct stat status;
    if (has_entry(original))
        herd_fail(cx, "%s is in the way of keeping %s; move it elsewhere", original, path);
    else if (stat(path, &status) != 0)
        herd_fail(cx, "%s: %m", path);
    else
        move(cx, path, original);
    if (herd_error(cx))
        return;
    herd_put_file(cx, path, text);
    if (herd_error(cx))
        (void)rename(original, path);
    else
        chmod(path, (status.st_mode & 0777) | S_IWUSR);
}

bool herd_init_write(herd_ctx *cx, const char *path, herd_strings lines) {
    herd_text text = herd_text_new(cx);
    HERD_EACH (line, lines)
        herd_text_printf(&text, "%s\n", *line);
    changes record = read_record(cx);
    change *known = find(record, path);
    bool exists = has_entry(path), edited = known && was_edited(cx, known);
    if (!strcmp(text_of(cx, path), text.v) || herd_error(cx))
        return false;
    herd_make_folder(cx, dirname(herd_strdup(cx, path)));
    if (exists && !known)
        replace_original(cx, path, text.v);
    else
        herd_put_file(cx, path, text.v);
    if (!known)
        *(known = HERD_PUSH(cx, record)) = (change){.path = path, .created = !exists};
    if (!edited) /* Otherwise the old checksum stays, so that an undo keeps the user's edits. */
        known->checksum = checksum_of(cx, text.v);
    write_record(cx, record);
    return !herd_error(cx);
}

static void undo(herd_ctx *cx, const change *c) {
    const char *original = original_of(cx, c->path);
    if (!c->created && !has_entry(original)) {
        herd_fail(cx,
                  "%s is gone, so %s cannot be restored; remove its line from " HERD_INIT_RECORD
                  " to go on",
                  original, c->path);
    } else if (was_edited(cx, c)) {
        const char *kept = herd_format(cx, "%s.with-herd", c->path);
        for (int i = 2; has_entry(kept); i++)
            kept = herd_format(cx, "%s.with-herd.%d", c->path, i);
        move(cx, c->path, kept);
        if (!herd_error(cx))
            printf("%s has been edited since; that version is now %s\n", c->path, kept);
    }
    if (!c->created)
        move(cx, original, c->path);
    else if (!herd_error(cx) && unlink(c->path) != 0 && errno != ENOENT)
        herd_fail(cx, "cannot remove %s: %m", c->path);
    if (!herd_error(cx))
        printf("%s %s\n", c->created ? "Removed" : "Restored", c->path);
}

void herd_init_undo(herd_ctx *cx) {
    changes record = read_record(cx);
    if (!record.n && !herd_error(cx))
        puts("herd init has changed nothing in this folder");
    while (record.n && !herd_error(cx)) {
        undo(cx, &record.v[--record.n]);
        write_record(cx, record);
    }
    rmdir(".queue"); /* It goes only if it is empty. */
}
