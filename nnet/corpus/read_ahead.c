#include "corpus/read_ahead.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "corpus/shard.h"
#include "io/specifier.h"

/* Places that lie farther apart in an archive than this are taken to have others between them. */
enum { LARGEST_RECORD = 1 << 20 };

struct herd_read_ahead {
    herd_ctx *cx;
    const herd_record_source *source;
    bool cached;
    int shard, shard_fd; /* The last shard that was looked for, and its file or -1. */
    herd_name archive;   /* The same for the user's archives. */
    int archive_fd;
};

static void replace_fd(int *fd, int other) {
    if (*fd >= 0)
        close(*fd);
    *fd = other;
}

static void close_files(void *self) {
    herd_read_ahead *r = self;
    replace_fd(&r->shard_fd, -1);
    replace_fd(&r->archive_fd, -1);
}

herd_read_ahead *herd_read_ahead_open(herd_ctx *owner, const herd_record_source *source) {
    herd_read_ahead *r = HERD_NEW(owner, herd_read_ahead, 1);
    *r = (herd_read_ahead){.cx = owner,
                           .source = source,
                           .cached = herd_records_want_cache(source),
                           .shard = -1,
                           .shard_fd = -1,
                           .archive = {.text = ""},
                           .archive_fd = -1};
    herd_defer(owner, close_files, r);
    return r;
}

static bool read_entry(const herd_read_ahead *r, int utterance, herd_shard_entry *entry) {
    int64_t offset = herd_shard_entry_offset(utterance % herd_shard_utterances(r->source));
    return r->shard_fd >= 0 && pread(r->shard_fd, entry, sizeof *entry, offset) == sizeof *entry;
}

/* False if the cache lacks the shard. Records in the next one are left to be read when wanted. */
static bool add_from_shard(herd_read_ahead *r, int first, int last) {
    int each = herd_shard_utterances(r->source);
    if (first / each != r->shard) {
        r->shard = first / each;
        replace_fd(&r->shard_fd, herd_shard_open(r->source, r->shard, false));
    }
    herd_shard_entry from, to;
    if (!read_entry(r, first, &from) ||
        !read_entry(r, HERD_MIN(last, first - first % each + each - 1), &to) || from.offset <= 0 ||
        to.offset < from.offset || to.offset > INT64_MAX - UINT32_MAX)
        return false;
    if (to.offset + to.info.size > from.offset)
        posix_fadvise(r->shard_fd, from.offset, to.offset + to.info.size - from.offset,
                      POSIX_FADV_WILLNEED);
    return true;
}

static bool same_file(herd_name a, herd_name b) {
    return a.length == b.length && !strncmp(a.text, b.text, a.length);
}

/* A list gives no sizes, so the records are taken to end where the next one starts. An input's
 * reads double in size, and so may cover twice what is wanted. */
static void add_from_archive(herd_read_ahead *r, int first, int last) {
    const char **places = r->source->places;
    if (!places || last + 1 == r->source->count || !places[first] || !places[last + 1])
        return;
    herd_name from = herd_parse_name(places[first], false);
    herd_name to = herd_parse_name(places[last + 1], false);
    if (from.offset <= 0 || to.offset <= from.offset || !same_file(from, to) ||
        (to.offset - from.offset) / (last + 1 - first) > LARGEST_RECORD)
        return;
    if (!same_file(from, r->archive)) {
        char *path = herd_strndup(r->cx, from.text, from.length);
        r->archive = from;
        replace_fd(&r->archive_fd, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
        herd_release(path);
    }
    posix_fadvise(r->archive_fd, from.offset, 2 * (to.offset - from.offset), POSIX_FADV_WILLNEED);
}

/* On a network, the bytes that advice wastes would cost more than it saves. */
void herd_read_ahead_add(herd_read_ahead *r, int first, int last) {
    if (!(r->cached && add_from_shard(r, first, last)) && !r->source->remote)
        add_from_archive(r, first, last);
}
