#include "io/fingerprint.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"
#include "io/matrix.h"
#include "io/scp.h"
#include "io/specifier.h"
#include "os/file.h"
#include "os/netfs.h"

enum { BLOCK = 1 << 20, LOCAL_READ_LIMIT = 256 << 20, NETWORK_READ_LIMIT = 8 << 20 };

static uint64_t hash_word(uint64_t hash, uint64_t word) {
    return herd_random(&(herd_rng){hash ^ word});
}

uint64_t herd_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, HERD_MIN(sizeof word, size - at));
        hash = hash_word(hash, word);
    }
    return hash_word(hash, size);
}

/* Opens the file, because NFS answers a mere stat from what it remembers. */
static bool stat_afresh(herd_ctx *cx, const char *path, struct stat *status) {
    int fd = herd_exists(path) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -2;
    if (fd == -1)
        herd_fail(cx, "cannot read %s: %m", path);
    bool found = fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode);
    if (fd >= 0)
        close(fd);
    return found;
}

static uint64_t hash_file(herd_ctx *cx, uint64_t hash, const char *path, char *block) {
    FILE *file = fopen(path, "re");
    for (size_t size = BLOCK; file && size == BLOCK;) {
        size = fread(block, 1, BLOCK, file);
        hash = herd_hash_bytes(hash, block, size);
    }
    if (!file || ferror(file))
        herd_fail(cx, "cannot read %s: %m", path);
    if (file)
        fclose(file);
    return hash;
}

herd_fingerprint herd_fingerprint_files(herd_ctx *parent, herd_strings paths, int64_t read_limit) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_fingerprint print = {0};
    herd_strings found = {0};
    HERD_EACH (path, paths) {
        struct stat status;
        if (herd_error(cx) || !stat_afresh(cx, *path, &status))
            continue;
        /* Whole seconds, since sshfs and some copies drop the rest. */
        const int64_t version[] = {status.st_size, status.st_mtim.tv_sec};
        print.size += status.st_size;
        print.times = herd_hash_bytes(print.times, version, sizeof version);
        *HERD_PUSH(cx, found) = *path;
    }
    if (print.size <= read_limit) {
        char *block = herd_alloc(cx, BLOCK, 1);
        HERD_EACH (path, found)
            print.content = hash_file(cx, print.content, *path, block);
    }
    herd_ctx_free(cx);
    return found.n ? print : HERD_NO_FILES;
}

int64_t herd_fingerprint_read_limit(herd_strings paths) {
    return paths.n && herd_on_network(paths.v[0]) ? NETWORK_READ_LIMIT : LOCAL_READ_LIMIT;
}

bool herd_same_fingerprint(herd_fingerprint a, herd_fingerprint b) {
    return a.size == b.size &&
           (a.content && b.content ? a.content == b.content : a.times == b.times);
}

/* Collects the files of many rxfilenames, looking at each distinct word once. */
typedef struct {
    herd_ctx *cx;
    void *seen; /* A tsearch tree. */
    herd_strings files;
    herd_strings scps; /* Whose lines are to be collected too. */
} collector;

static int compare_texts(const void *a, const void *b) {
    return strcmp(a, b);
}

static void collect_word(collector *c, const char *word, bool in_command) {
    struct stat status;
    if (tfind(word, &c->seen, compare_texts))
        return;
    word = herd_strdup(c->cx, word);
    tsearch(word, &c->seen, compare_texts);
    if (in_command && (stat(word, &status) != 0 || !S_ISREG(status.st_mode)))
        return;
    *HERD_PUSH(c->cx, c->files) = word;
    if (in_command && fnmatch("*.scp", word, 0) == 0)
        *HERD_PUSH(c->cx, c->scps) = word;
}

static void collect(collector *c, herd_ctx *scratch, const char *rxfilename) {
    char *text = herd_strdup(scratch, rxfilename);
    herd_split_range(text);
    herd_name name = herd_parse_name(text, false);
    if (name.kind == HERD_NAME_FILE)
        collect_word(c, herd_strndup(scratch, name.text, name.length), false);
    if (name.kind != HERD_NAME_COMMAND)
        return;
    herd_strings words = herd_split(scratch, text, " \t|<=:'\"[");
    HERD_EACH (word, words)
        if ((*word)[strspn(*word, "0123456789")]) /* Offsets are many, and are no files. */
            collect_word(c, *word, true);
}

static void collect_scp(collector *c, const char *path) {
    herd_ctx *file = herd_ctx_new(c->cx);
    herd_in *in = herd_in_open_raw(file, path);
    for (bool more = true; more;) {
        in->cx = herd_ctx_new(file);
        herd_scp_line line = herd_read_scp_line(in);
        if (line.key)
            collect(c, in->cx, line.place);
        more = line.key != NULL;
        herd_ctx_free(in->cx);
        in->cx = file;
    }
    herd_ctx_free(file);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static herd_strings sorted(herd_strings paths) {
    if (paths.v)
        qsort(paths.v, paths.n, sizeof *paths.v, compare_paths);
    return paths;
}

static void keep_word(void *word) {
    (void)word;
}

static herd_strings collected(collector *c) {
    for (int i = 0; i < c->scps.n; i++) /* The list may grow meanwhile. */
        collect_scp(c, c->scps.v[i]);
    tdestroy(c->seen, keep_word);
    return sorted(c->files);
}

herd_strings herd_files_of_rxfilename(herd_ctx *cx, const char *rxfilename) {
    collector c = {.cx = cx};
    collect(&c, cx, rxfilename);
    return collected(&c);
}

herd_strings herd_files_of_scps(herd_ctx *cx, herd_strings scps) {
    collector c = {.cx = cx};
    HERD_EACH (scp, scps)
        if (herd_exists(*scp))
            *HERD_PUSH(cx, c.scps) = *scp;
    return collected(&c);
}

herd_strings herd_files_matching(herd_ctx *cx, const char *folder, const char *pattern) {
    herd_strings paths = {0};
    DIR *listing = opendir(folder);
    if (!listing && errno != ENOENT)
        herd_fail(cx, "cannot list %s: %m", folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH | FNM_PERIOD) == 0)
            *HERD_PUSH(cx, paths) = herd_format(cx, "%s/%s", folder, entry->d_name);
    if (listing)
        closedir(listing);
    return sorted(paths);
}
