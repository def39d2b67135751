/* Turns a minibatch's supervision into the tables that the numerator's op works on.
 *
 * Call order for each minibatch: herd_numerator_set, herd_numerator_grow, herd_emit_numerator if no
 * program has tables that large yet, then herd_numerator_pack. */
#ifndef HERD_TRAIN_CHAIN_NUMERATOR_H
#define HERD_TRAIN_CHAIN_NUMERATOR_H

#include "egs/loader.h"
#include "program/program.h"

/* {0} is empty. The lists keep their room from one minibatch to the next. */
typedef struct {
    HERD_LIST(herd_num_piece) pieces;
    HERD_LIST(herd_num_step) steps;
    HERD_LIST(herd_num_state) states; /* With one more at the end. */
    HERD_LIST(herd_num_arc) arcs;
    herd_ints into;
    int cells;
    herd_ints origins; /* The FST's state for each of `states`. */
} herd_numerator;

/* Fills the tables, in cx. An FST that runs through all sequences is cut where they were joined. */
void herd_numerator_set(herd_ctx *cx, herd_numerator *tables, const herd_chain *chain, int frames,
                        int sequences);

/* The sizes that a program allows for. */
typedef struct {
    int states, arcs, cells;
} herd_numerator_room;

/* `room` if the tables fit it, and otherwise one so ample that few further ones are needed. */
herd_numerator_room herd_numerator_grow(herd_numerator_room room, const herd_numerator *tables);

/* Appends the op, with its tables in the inbox, and returns its arguments. */
herd_numerator_op herd_emit_numerator(herd_program *p, herd_numerator_room room, herd_view y,
                                      int sequences, bool posteriors);
void herd_numerator_pack(const herd_program *p, void *inbox, const herd_numerator_op *op,
                         const herd_numerator *tables);

#endif
