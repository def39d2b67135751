#include "egs/parallel_reader.h"

#include <string.h>

#include "os/thread_pool.h"

/* This many bytes are read past a block, for the example that crosses its end. */
enum { MARGIN = 32 << 10 };

/* One thread's work in a round: the examples that start from `begin` to before `end`. */
typedef struct {
    herd_ctx *cx; /* A failure here only stops the parallel reading. */
    herd_in *in;
    herd_eg_pool *pool;
    int64_t begin, end;
    int64_t first, next; /* Where those examples start and end; -1 if none was found. */
    HERD_LIST(herd_eg *) egs;
} block;

struct herd_parallel_reader {
    herd_table_reader *table;
    herd_thread_pool *thread_pool;
    int threads, block_size;
    block *blocks;
    int64_t next; /* Where the example after those in `ready` starts. */
    HERD_LIST(herd_eg *) ready;
    int given;
    bool stopped;
    herd_ctx *cx;
    char last_key[HERD_MAX_TOKEN + 1];
};

/* An example is its key, a space and the binary mark, and the one before ends with a space. */
static const char *guess_start(const char *at, const char *end) {
    static const char opening[] = " \0B<Nnet3";
    for (const char *found = at; (found = memmem(found, end - found, opening, sizeof opening - 1));
         found++) {
        const char *space = memrchr(at, ' ', found - at);
        if (space)
            return space + 1;
    }
    return NULL;
}

static void read_block(void *parallel_reader, int i) {
    block *s = &((herd_parallel_reader *)parallel_reader)->blocks[i];
    herd_in *in = s->in;
    herd_in_seek(in, s->begin - (i > 0), s->end - s->begin + MARGIN);
    s->egs.n = 0;
    s->first = s->next = -1;
    const char *start = !herd_in_has(in, 1) ? NULL : i ? guess_start(in->at, in->end) : in->at;
    if (!start)
        return;
    in->at = start;
    s->first = s->next = herd_in_offset(in);
    while (s->next < s->end && herd_in_has(in, 1)) {
        herd_eg *eg = herd_eg_take(s->pool);
        eg->key = herd_eg_text(s->cx, eg, herd_read_token(in));
        herd_read_mark(in);
        if (!in->binary)
            herd_in_fail(in, "text is left to the table");
        herd_eg_values.read(in, eg);
        if (herd_error(s->cx))
            return;
        *HERD_PUSH(s->cx, s->egs) = eg;
        s->next = herd_in_offset(in);
    }
}

/* Reads a block on each thread, and keeps those that start where the one before them ended. */
static void run_round(herd_parallel_reader *reader) {
    for (int i = 0; i < reader->threads; i++) {
        reader->blocks[i].begin = reader->next + (int64_t)i * reader->block_size;
        reader->blocks[i].end = reader->blocks[i].begin + reader->block_size;
    }
    herd_thread_pool_run(reader->thread_pool, read_block, reader, reader->threads);
    reader->ready.n = reader->given = 0;
    for (block *s = reader->blocks; s < reader->blocks + reader->threads; s++) {
        bool follows = s->first == reader->next;
        HERD_EACH (eg, s->egs) {
            if (follows)
                *HERD_PUSH(reader->cx, reader->ready) = *eg;
            else
                herd_eg_return(*eg);
        }
        reader->next = follows ? s->next : reader->next;
        reader->stopped |= herd_error(s->cx) != NULL;
    }
    reader->stopped |= !reader->ready.n;
    if (reader->ready.n)
        memccpy(reader->last_key, reader->ready.v[reader->ready.n - 1]->key, '\0',
                sizeof reader->last_key);
    if (reader->stopped && *reader->last_key)
        herd_table_skip_to(reader->table, reader->next, reader->last_key);
}

/* Fetches the next examples from other processors' caches. It follows one more pointer in each
 * nearer example, because an earlier call has fetched that pointer. */
static void prefetch(herd_eg *const *egs) {
    herd_prefetch(egs[3], sizeof(herd_eg));
    herd_arena_prefetch(&egs[2]->arena);
    const herd_general_matrix *labels = &egs[1]->io.v[egs[1]->io.n - 1].matrix;
    if (labels->format == HERD_SPARSE) {
        herd_prefetch(labels->starts, 1);
        herd_prefetch(labels->data, 1);
    }
}

herd_eg *herd_parallel_reader_next(herd_parallel_reader *reader) {
    if (reader->given == reader->ready.n && !reader->stopped)
        run_round(reader);
    if (reader->given + 3 < reader->ready.n)
        prefetch(reader->ready.v + reader->given);
    return reader->given < reader->ready.n ? reader->ready.v[reader->given++] : NULL;
}

herd_parallel_reader *herd_parallel_reader_open(herd_ctx *cx, herd_table_reader *table, int threads,
                                                int block_size) {
    herd_in *archive = herd_table_archive(table);
    if (!archive || !archive->binary || herd_in_shareable(archive) <= (int64_t)threads * block_size)
        return NULL;
    herd_parallel_reader *reader = HERD_NEW(cx, herd_parallel_reader, 1);
    *reader = (herd_parallel_reader){.cx = cx,
                                     .table = table,
                                     .threads = threads,
                                     .block_size = block_size,
                                     .blocks = HERD_NEW(cx, block, threads),
                                     .next = herd_in_offset(archive)};
    for (block *s = reader->blocks; s < reader->blocks + threads; s++) {
        s->cx = herd_ctx_apart(cx);
        s->in = herd_in_share(s->cx, archive);
        s->pool = herd_eg_pool_new(s->cx);
    }
    reader->thread_pool = herd_thread_pool_new(cx, threads - 1);
    return reader;
}
