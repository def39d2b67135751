#include "egs/join.h"

#include <string.h>

void herd_merged_order(const herd_eg *eg, int *order) {
    const herd_io *io = eg->io.v;
    for (int i = 0; i < eg->io.n; i++) {
        int at = i;
        for (; at && !io[i].supervision && strcmp(io[order[at - 1]].name, io[i].name) > 0; at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
}

static herd_io *io_of(const herd_eg *minibatch, int part, int position) {
    return &minibatch->parts.v[part]->io.v[position];
}

herd_supervision herd_gather_supervision(herd_ctx *cx, herd_eg *minibatch, int position) {
    herd_supervision all = *io_of(minibatch, 0, position)->supervision;
    int count = minibatch->parts.n, frames = all.deriv_weights.n;
    all.sequences = all.fsts.n = all.fsts.capacity = count;
    all.fsts.v = HERD_ARENA_NEW(cx, &minibatch->arena, herd_fst, count);
    all.deriv_weights.v = HERD_ARENA_NEW(cx, &minibatch->arena, float, (size_t)frames *count);
    if (herd_error(cx))
        return (herd_supervision){0};
    all.deriv_weights.n = frames * count;
    all.alignment.n = count == 1 ? all.alignment.n : 0;
    for (int n = 0; n < count; n++) {
        const herd_supervision *one = io_of(minibatch, n, position)->supervision;
        all.fsts.v[n] = one->fsts.v[0];
        for (int t = 0; t < frames; t++)
            all.deriv_weights.v[t * count + n] = one->deriv_weights.v[t];
    }
    return all;
}

static void own_fst(herd_ctx *cx, herd_arena *arena, herd_fst *fst) {
    fst->arcs = herd_arena_copy(cx, arena, fst->arcs, herd_fst_arcs(fst) * sizeof *fst->arcs);
    fst->first = herd_arena_copy(cx, arena, fst->first, (fst->states + 1) * sizeof *fst->first);
    fst->finals = herd_arena_copy(cx, arena, fst->finals, fst->states * sizeof *fst->finals);
}

static void join_supervision(herd_ctx *cx, herd_eg *minibatch, int position, herd_io *io) {
    herd_arena *arena = &minibatch->arena;
    herd_supervision all = herd_gather_supervision(cx, minibatch, position);
    if (all.generic || all.fsts.n <= 1) {
        HERD_EACH (fst, all.fsts)
            own_fst(cx, arena, fst);
    } else {
        all.fsts.v[0] = herd_fst_concat(cx, arena, all.fsts.v, all.fsts.n);
        all.fsts.n = 1;
    }
    all.alignment.v = herd_arena_copy(cx, arena, all.alignment.v, all.alignment.n * sizeof(int));
    io->supervision = herd_arena_copy(cx, arena, &all, sizeof all);
    HERD_EACH_INDEX (index, io_of(minibatch, 0, position)->indexes)
        for (int n = 0; n < all.sequences; n++)
            herd_indexes_add(cx, arena, &io->indexes, (herd_run){{n, index.t, index.x}, 1, 0});
}

static void join_matrices(herd_ctx *cx, herd_eg *minibatch, int position, herd_io *io) {
    herd_arena *arena = &minibatch->arena;
    int sequences = herd_indexes_extent(&io_of(minibatch, 0, 0)->indexes).sequences;
    herd_general_matrix *matrices =
        HERD_ARENA_NEW(cx, arena, herd_general_matrix, minibatch->parts.n);
    for (int part = 0; part < minibatch->parts.n && !herd_error(cx); part++) {
        matrices[part] = io_of(minibatch, part, position)->matrix;
        HERD_EACH (run, io_of(minibatch, 0, position)->indexes.runs) {
            herd_run moved = *run;
            moved.first.n += part * sequences;
            herd_indexes_add(cx, arena, &io->indexes, moved);
        }
    }
    if (!herd_error(cx))
        io->matrix = herd_general_matrix_stack(cx, arena, matrices, minibatch->parts.n);
}

void herd_join(herd_ctx *cx, herd_eg *minibatch) {
    const herd_eg *first = minibatch->parts.v[0];
    int *order = HERD_ARENA_NEW(cx, &minibatch->arena, int, first->io.n);
    if (order)
        herd_merged_order(first, order);
    for (int i = 0; order && i < first->io.n; i++) {
        const herd_io *model = &first->io.v[order[i]];
        herd_io io = {.name = herd_eg_text(cx, minibatch, model->name)};
        (model->supervision ? join_supervision : join_matrices)(cx, minibatch, order[i], &io);
        HERD_ARENA_ADD(cx, &minibatch->arena, minibatch->io, io);
    }
    HERD_EACH (part, minibatch->parts)
        herd_eg_return(*part);
    minibatch->parts.n = 0;
}
