/* The supervision of one output of a chain example: Kaldi's chain::Supervision. */
#ifndef HERD_EGS_SUPERVISION_H
#define HERD_EGS_SUPERVISION_H

#include "base/mat.h"
#include "fst/fst.h"

/* No label of the FSTs is above .labels, and each epsilon leads to a state of a higher number. */
typedef struct {
    float weight;
    int sequences, frames, labels;
    bool generic; /* Kaldi's End2End: an FST for each sequence, and not one for all. */
    HERD_LIST(herd_fst) fsts;
    herd_ints alignment;    /* The pdf of each frame, kept for the LDA statistics; may be empty. */
    herd_vec deriv_weights; /* Time-major; may be empty. */
} herd_supervision;

/* These read and write the part of a chain output that lies between its indexes and its closing
 * token. */
void herd_read_supervision(herd_in *in, herd_arena *arena, herd_supervision *supervision);
void herd_write_supervision(herd_out *out, const herd_supervision *supervision);

/* Why two supervisions with the same indexes cannot be in one minibatch, or NULL. */
const char *herd_supervision_conflict(const herd_supervision *first, const herd_supervision *other);

#endif
