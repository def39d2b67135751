#include "egs/parallel_reader.h"

#include <string.h>

#include "os/thread_pool.h"

/* Read beyond a stretch at once, for the example that crosses its end. */
enum { MARGIN = 32 << 10 };

/* One thread's work in a round: the examples that start from `begin` to before `end`. */
typedef struct {
    herd_ctx *cx; /* With an outcome of its own. */
    herd_in *in;
    herd_eg_pool *pool;
    int64_t begin, end;
    int64_t first, next; /* Where those examples start and end; -1 if none was found. */
    HERD_LIST(herd_eg *) egs;
} share;

struct herd_parallel_reader {
    herd_table_reader *table;
    herd_thread_pool *thread_pool;
    int threads, stretch;
    share *shares;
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

static void read_share(void *parallel_reader, int i) {
    share *s = &((herd_parallel_reader *)parallel_reader)->shares[i];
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

/* Takes the examples of each share that follows on. The first always does. */
static void run_round(herd_parallel_reader *w) {
    for (int i = 0; i < w->threads; i++) {
        w->shares[i].begin = w->next + (int64_t)i * w->stretch;
        w->shares[i].end = w->shares[i].begin + w->stretch;
    }
    herd_thread_pool_run(w->thread_pool, read_share, w, w->threads);
    w->ready.n = w->given = 0;
    for (share *s = w->shares; s < w->shares + w->threads; s++) {
        bool follows = s->first == w->next;
        HERD_EACH (eg, s->egs) {
            if (follows)
                *HERD_PUSH(w->cx, w->ready) = *eg;
            else
                herd_eg_return(*eg);
        }
        w->next = follows ? s->next : w->next;
        w->stopped |= herd_error(s->cx) != NULL;
    }
    w->stopped |= !w->ready.n;
    if (w->ready.n)
        memccpy(w->last_key, w->ready.v[w->ready.n - 1]->key, '\0', sizeof w->last_key);
    if (w->stopped && *w->last_key)
        herd_table_skip_to(w->table, w->next, w->last_key);
}

/* Other processors wrote the examples that come next. Each step here needs the one before it. */
static void prefetch(herd_eg *const *egs) {
    herd_prefetch(egs[3], sizeof(herd_eg));
    herd_arena_prefetch(&egs[2]->arena);
    const herd_general_matrix *labels = &egs[1]->io.v[egs[1]->io.n - 1].matrix;
    if (labels->format == HERD_SPARSE) {
        herd_prefetch(labels->starts, 1);
        herd_prefetch(labels->data, 1);
    }
}

herd_eg *herd_parallel_reader_next(herd_parallel_reader *w) {
    if (w->given == w->ready.n && !w->stopped)
        run_round(w);
    if (w->given + 3 < w->ready.n)
        prefetch(w->ready.v + w->given);
    return w->given < w->ready.n ? w->ready.v[w->given++] : NULL;
}

static void free_context(void *cx) {
    herd_ctx_free(cx);
}

herd_parallel_reader *herd_parallel_reader_open(herd_ctx *cx, herd_table_reader *table, int threads,
                                                int stretch) {
    herd_in *archive = herd_table_archive(table);
    if (!archive || !archive->binary || herd_in_shareable(archive) <= (int64_t)threads * stretch)
        return NULL;
    herd_parallel_reader *w = HERD_NEW(cx, herd_parallel_reader, 1);
    *w = (herd_parallel_reader){.cx = cx,
                                .table = table,
                                .threads = threads,
                                .stretch = stretch,
                                .shares = HERD_NEW(cx, share, threads),
                                .next = herd_in_offset(archive)};
    for (share *s = w->shares; s < w->shares + threads; s++) {
        s->cx = herd_ctx_new(NULL);
        herd_defer(cx, free_context, s->cx);
        s->in = herd_in_share(s->cx, archive);
        s->pool = herd_eg_pool_new(s->cx);
    }
    w->thread_pool = herd_thread_pool_new(cx, threads - 1);
    return w;
}
