#include "egs/eg.h"

#include <string.h>

enum { USUAL_IO = 3 };

struct herd_eg_pool {
    herd_ctx *cx;
    HERD_LIST(herd_eg *) all, idle;
};

herd_io *herd_eg_find(const herd_eg *eg, const char *name) {
    HERD_EACH (io, eg->io)
        if (!strcmp(io->name, name))
            return io;
    return NULL;
}

static void free_pool(void *self) {
    HERD_EACH (eg, ((herd_eg_pool *)self)->all) {
        herd_arena_free(&(*eg)->arena);
        herd_arena_free(&(*eg)->bulk);
    }
}

herd_eg_pool *herd_eg_pool_new(herd_ctx *cx) {
    herd_eg_pool *pool = HERD_NEW(cx, herd_eg_pool, 1);
    pool->cx = cx;
    herd_defer(cx, free_pool, pool);
    return pool;
}

herd_eg *herd_eg_take(herd_eg_pool *pool) {
    herd_eg *eg = pool->idle.n ? pool->idle.v[--pool->idle.n]
                               : (*HERD_PUSH(pool->cx, pool->all) = HERD_NEW(pool->cx, herd_eg, 1));
    if (pool->idle.n) {
        herd_arena_prefetch(&pool->idle.v[pool->idle.n - 1]->arena);
        herd_arena_prefetch(&pool->idle.v[pool->idle.n - 1]->bulk);
    }
    herd_arena_clear(&eg->arena);
    herd_arena_clear(&eg->bulk);
    *eg = (herd_eg){.arena = eg->arena, .bulk = eg->bulk, .pool = pool};
    return eg;
}

void herd_eg_return(herd_eg *eg) {
    if (!eg)
        return;
    HERD_EACH (part, eg->parts)
        herd_eg_return(*part);
    *HERD_PUSH(eg->pool->cx, eg->pool->idle) = eg;
}

void herd_eg_compress(herd_ctx *cx, herd_eg *eg) {
    HERD_EACH (io, eg->io) {
        herd_general_matrix *m = &io->matrix;
        if (m->format == HERD_PLAIN)
            *m = herd_compress(
                cx, &eg->bulk,
                (herd_mat){
                    .v = (float *)m->data, .rows = m->rows, .cols = m->cols, .stride = m->cols});
    }
    herd_blame(cx, "%s", eg->key);
}

const char *herd_eg_text(herd_ctx *cx, herd_eg *eg, const char *text) {
    const char *copy = herd_arena_copy(cx, &eg->arena, text, strlen(text) + 1);
    return copy ? copy : "";
}

herd_eg *herd_eg_copy(herd_ctx *cx, const herd_eg *eg) {
    herd_ctx *scratch = herd_ctx_new(cx);
    herd_out *out = herd_out_memory(scratch, true);
    herd_write_eg(out, eg);
    size_t size;
    const char *bytes = herd_out_bytes(out, &size);
    herd_eg *copy = herd_eg_take(eg->pool);
    herd_eg_values.read(herd_in_memory(scratch, eg->key, bytes, size), copy);
    copy->key = herd_eg_text(scratch, copy, eg->key);
    herd_ctx_free(scratch);
    return copy;
}

/* A chain output's rows are time-major, with evenly spaced times. */
static bool fits_supervision(const herd_io *io) {
    int sequences = io->supervision->sequences, frames = io->supervision->frames, row = 0;
    if (io->indexes.rows != (int64_t)sequences * frames)
        return false;
    herd_extent extent = herd_indexes_extent(&io->indexes);
    int step = frames > 1 ? (extent.last_t - extent.first_t) / (frames - 1) : 1;
    HERD_EACH_INDEX (index, io->indexes) {
        if (index.n != row % sequences || index.t != extent.first_t + row / sequences * step)
            return false;
        row++;
    }
    return step > 0;
}

static void read_chain_output(herd_in *in, herd_eg *eg, herd_io *io) {
    if (!(io->supervision = HERD_ARENA_NEW(in->cx, &eg->arena, herd_supervision, 1)))
        return;
    herd_read_supervision(in, &eg->bulk, io->supervision);
    if (!herd_error(in->cx) && !fits_supervision(io))
        herd_in_fail(in, "the indexes of '%s' are not those of %d sequences of %d frames", io->name,
                     io->supervision->sequences, io->supervision->frames);
}

static void read_matrix(herd_in *in, herd_eg *eg, herd_io *io) {
    io->matrix = herd_read_general_matrix(in, &eg->bulk);
    if (io->matrix.rows != io->indexes.rows || !io->matrix.cols)
        herd_in_fail(in, "'%s' has %d indexes, for a matrix of %d rows and %d columns", io->name,
                     io->indexes.rows, io->matrix.rows, io->matrix.cols);
}

static const char *const io_tokens[][2] = {{"<NnetIo>", "</NnetIo>"},
                                           {"<NnetChainSup>", "</NnetChainSup>"}};
static const char *const eg_tokens[][2] = {{"<Nnet3Eg>", "</Nnet3Eg>"},
                                           {"<Nnet3ChainEg>", "</Nnet3ChainEg>"}};

static void read_list(herd_in *in, herd_eg *eg, const char *token, bool supervised) {
    herd_expect(in, token);
    int count = herd_read_int(in);
    if (count < 1)
        herd_in_fail(in, "%s must be positive, and is %d", token, count);
    for (int i = 0; i < count && !herd_error(in->cx); i++) {
        herd_expect(in, io_tokens[supervised][0]);
        herd_io io = {.name = herd_eg_text(in->cx, eg, herd_read_token(in))};
        io.indexes = herd_read_indexes(in, &eg->arena);
        (supervised ? read_chain_output : read_matrix)(in, eg, &io);
        herd_expect(in, io_tokens[supervised][1]);
        HERD_ARENA_ADD(in->cx, &eg->arena, eg->io, io);
    }
}

static void read_eg(herd_in *in, void *value) {
    herd_eg *eg = value;
    eg->io.n = 0;
    eg->io.v = HERD_ARENA_NEW(in->cx, &eg->arena, herd_io, USUAL_IO);
    eg->io.capacity = eg->io.v ? USUAL_IO : 0;
    bool chain = !herd_accept(in, eg_tokens[false][0]);
    if (chain && !herd_accept(in, eg_tokens[true][0]))
        herd_in_unexpected(in, "<Nnet3Eg> or <Nnet3ChainEg>");
    read_list(in, eg, chain ? "<NumInputs>" : "<NumIo>", false);
    if (chain)
        read_list(in, eg, "<NumOutputs>", true);
    herd_expect(in, eg_tokens[chain][1]);
}

const herd_value_type herd_eg_values = {sizeof(herd_eg), read_eg, NULL};

static void write_list(herd_out *out, const herd_eg *eg, const char *token, bool supervised) {
    int count = 0;
    HERD_EACH (io, eg->io)
        count += !io->supervision != supervised;
    herd_write_token(out, token);
    herd_write_int(out, count);
    HERD_EACH (io, eg->io) {
        if (!io->supervision == supervised)
            continue;
        if (herd_is_chain(eg))
            herd_write_break(out);
        herd_write_token(out, io_tokens[supervised][0]);
        herd_write_token(out, io->name);
        herd_write_indexes(out, &io->indexes);
        if (io->supervision)
            herd_write_supervision(out, io->supervision);
        else
            herd_write_general_matrix(out, &io->matrix);
        herd_write_token(out, io_tokens[supervised][1]);
    }
    if (herd_is_chain(eg))
        herd_write_break(out);
}

void herd_write_eg(herd_out *out, const herd_eg *eg) {
    bool chain = herd_is_chain(eg);
    herd_write_token(out, eg_tokens[chain][0]);
    write_list(out, eg, chain ? "<NumInputs>" : "<NumIo>", false);
    if (chain)
        write_list(out, eg, "<NumOutputs>", true);
    herd_write_token(out, eg_tokens[chain][1]);
}
