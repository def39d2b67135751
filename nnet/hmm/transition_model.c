#include "hmm/transition_model.h"

#include <math.h>

#include "io/matrix.h"

/* Reads one transition state, and returns the number of its arcs. */
static int read_state(herd_in *in, herd_transition_model *model, bool loop_pdfs) {
    herd_tied_state *s = HERD_PUSH(in->cx, model->states);
    s->phone = herd_read_int(in);
    s->state = herd_read_count(in, "an HMM state");
    s->forward_pdf = herd_read_count(in, "a pdf");
    s->loop_pdf = loop_pdfs ? herd_read_count(in, "a pdf") : s->forward_pdf;
    const herd_hmm *hmm = herd_topology_hmm(&model->topology, s->phone);
    if (!hmm || s->state >= hmm->n)
        herd_in_fail(in, "the topology has no state %d of phone %d", s->state, s->phone);
    if (HERD_MAX(s->forward_pdf, s->loop_pdf) >= HERD_MAX_DIM)
        herd_in_fail(in, "there are more than %d pdfs", HERD_MAX_DIM);
    return hmm && !herd_error(in->cx) ? hmm->v[s->state].arcs.n : 0;
}

herd_transition_model herd_read_transition_model(herd_in *in) {
    herd_expect(in, "<TransitionModel>");
    herd_transition_model model = {.topology = herd_read_topology(in)};
    bool loop_pdfs = herd_accept(in, "<Tuples>");
    if (!loop_pdfs)
        herd_expect(in, "<Triples>");
    int64_t arcs = 0;
    for (int n = herd_read_count(in, "the number of states"); n && !herd_error(in->cx); n--)
        arcs += read_state(in, &model, loop_pdfs);
    herd_expect(in, loop_pdfs ? "</Tuples>" : "</Triples>");
    herd_expect(in, "<LogProbs>");
    model.log_probs = herd_read_vec(in);
    if (model.log_probs.n != arcs + 1)
        herd_in_fail(in, "%d log-probabilities do not fit %lld transitions", model.log_probs.n,
                     (long long)arcs);
    HERD_EACH (value, model.log_probs)
        if (!isfinite(*value) || *value > 0)
            herd_in_fail(in, "a transition has the log-probability %g", *value);
    herd_expect(in, "</LogProbs>");
    herd_expect(in, "</TransitionModel>");
    return herd_error(in->cx) ? (herd_transition_model){0} : model;
}

static void write_line(herd_out *out, const char *token) {
    herd_write_token(out, token);
    herd_write_break(out);
}

void herd_write_transition_model(herd_out *out, const herd_transition_model *model) {
    bool loop_pdfs = herd_topology_has_loop_classes(&model->topology);
    write_line(out, "<TransitionModel>");
    herd_write_topology(out, &model->topology);
    herd_write_token(out, loop_pdfs ? "<Tuples>" : "<Triples>");
    herd_write_int(out, model->states.n);
    herd_write_break(out);
    HERD_EACH (s, model->states) {
        herd_write_int(out, s->phone);
        herd_write_int(out, s->state);
        herd_write_int(out, s->forward_pdf);
        if (loop_pdfs)
            herd_write_int(out, s->loop_pdf);
        herd_write_break(out);
    }
    write_line(out, loop_pdfs ? "</Tuples>" : "</Triples>");
    write_line(out, "<LogProbs>");
    herd_write_vec(out, model->log_probs);
    write_line(out, "</LogProbs>");
    write_line(out, "</TransitionModel>");
}

herd_transition_model herd_transition_model_load(herd_ctx *cx, const char *rxfilename) {
    herd_in *in = herd_in_open(cx, rxfilename);
    herd_transition_model model = herd_read_transition_model(in);
    herd_in_close(in);
    return model;
}

int herd_transition_model_pdf_count(const herd_transition_model *model) {
    int count = 0;
    HERD_EACH (s, model->states)
        count = HERD_MAX(count, 1 + HERD_MAX(s->forward_pdf, s->loop_pdf));
    return count;
}
