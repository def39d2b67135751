/* What a transition model makes of alignments: their pdfs, and new transition probabilities. */
#include <math.h>

#include "hmm/transition_model.h"

static const herd_hmm_state *hmm_state_of(const herd_transition_model *model,
                                          const herd_tied_state *s) {
    return &herd_topology_hmm(&model->topology, s->phone)->v[s->state];
}

herd_ints herd_transition_pdfs(herd_ctx *cx, const herd_transition_model *model) {
    herd_ints pdfs = {0};
    *HERD_PUSH(cx, pdfs) = -1;
    HERD_EACH (s, model->states)
        HERD_EACH (arc, hmm_state_of(model, s)->arcs)
            *HERD_PUSH(cx, pdfs) = arc->to == s->state ? s->loop_pdf : s->forward_pdf;
    return pdfs;
}

herd_vec herd_pdf_counts(herd_ctx *cx, const herd_transition_model *model, herd_dvec counts) {
    herd_ints pdfs = herd_transition_pdfs(cx, model);
    herd_dvec sums = herd_dvec_new(cx, herd_transition_model_pdf_count(model));
    herd_vec result = herd_vec_new(cx, sums.n);
    for (int id = 1; id < HERD_MIN(counts.n, pdfs.n) && result.n; id++)
        result.v[pdfs.v[id]] = (float)(sums.v[pdfs.v[id]] += counts.v[id]);
    return result;
}

/* The limits and the number of rounds are Kaldi's defaults. */
static void estimate_state(float *probs, const double *counts, int arcs) {
    const double least_count = 5;
    const float least_probability = 0.01f;
    enum { ROUNDS = 3 };
    double total = 0;
    for (int i = 0; i < arcs; i++)
        total += counts[i];
    if (arcs < 2 || total < least_count)
        return;
    for (int i = 0; i < arcs; i++)
        probs[i] = (float)(counts[i] / total);
    for (int round = 0; round < ROUNDS; round++) {
        float sum = 0;
        for (int i = 0; i < arcs; i++)
            sum += probs[i];
        for (int i = 0; i < arcs; i++)
            probs[i] = fmaxf(probs[i] * (float)(1.0 / sum), least_probability);
    }
    for (int i = 0; i < arcs; i++)
        probs[i] = logf(probs[i]);
}

void herd_train_transitions(herd_transition_model *model, herd_dvec counts) {
    int id = 1;
    HERD_EACH (s, model->states) {
        int arcs = hmm_state_of(model, s)->arcs.n;
        if (id + arcs <= counts.n)
            estimate_state(model->log_probs.v + id, counts.v + id, arcs);
        id += arcs;
    }
}
