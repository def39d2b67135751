/* Kaldi's HMM topology: the states and transitions of each phone. */
#ifndef HERD_HMM_TOPOLOGY_H
#define HERD_HMM_TOPOLOGY_H

#include "io/in.h"
#include "io/out.h"

enum { HERD_MAX_PHONE = 1 << 20 };

typedef struct {
    int to;
    float probability;
} herd_hmm_arc;

typedef struct {
    int forward_class, loop_class; /* Pdf classes; -1 in a state that emits nothing. */
    HERD_LIST(herd_hmm_arc) arcs;
} herd_hmm_state;

typedef HERD_LIST(herd_hmm_state) herd_hmm;

typedef struct {
    herd_ints hmm_of_phone; /* -1 for a number that is no phone. */
    HERD_LIST(herd_hmm) hmms;
} herd_topology;

herd_topology herd_read_topology(herd_in *in);
void herd_write_topology(herd_out *out, const herd_topology *topology);

/* Returns the phone's HMM, or NULL if there is no such phone. */
const herd_hmm *herd_topology_hmm(const herd_topology *topology, int phone);
/* Whether any state's self-loop has a pdf class of its own, as in chain models. */
bool herd_topology_has_loop_classes(const herd_topology *topology);

#endif
