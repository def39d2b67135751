/* Kaldi's transition model, which a .mdl holds before its network. */
#ifndef HERD_HMM_TRANSITION_MODEL_H
#define HERD_HMM_TRANSITION_MODEL_H

#include "base/mat.h"
#include "hmm/topology.h"

/* Kaldi's transition state: one state of a phone's HMM, with the pdfs that it has in some
 * contexts. */
typedef struct {
    int phone, state, forward_pdf, loop_pdf;
} herd_tied_state;

typedef struct {
    herd_topology topology;
    HERD_LIST(herd_tied_state) states;
    herd_vec log_probs; /* One for each arc of each state, in order, from element 1. */
} herd_transition_model;

herd_transition_model herd_read_transition_model(herd_in *in);
void herd_write_transition_model(herd_out *out, const herd_transition_model *model);
/* Reads the transition model at the front of a file, which may be a GMM or nnet3 model. */
herd_transition_model herd_transition_model_load(herd_ctx *cx, const char *rxfilename);
/* A new model with every state that the tree allows, and the topology's probabilities. */
herd_transition_model herd_transition_model_from_tree(herd_ctx *cx, const char *tree_rxfilename,
                                                      const char *topology_rxfilename);
/* Each is one more than the highest pdf. */
int herd_tree_pdf_count(herd_ctx *cx, const char *tree_rxfilename);
int herd_transition_model_pdf_count(const herd_transition_model *model);

/* The pdf of each transition-id. Those count from 1, as do the elements of `counts` below. */
herd_ints herd_transition_pdfs(herd_ctx *cx, const herd_transition_model *model);
/* How often each pdf occurs, given how often each transition-id does. */
herd_vec herd_pdf_counts(herd_ctx *cx, const herd_transition_model *model, herd_dvec counts);
/* Estimates the probabilities from such counts, as Kaldi's nnet3-am-train-transitions does. */
void herd_train_transitions(herd_transition_model *model, herd_dvec counts);

#endif
