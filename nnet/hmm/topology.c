#include "hmm/topology.h"

const herd_hmm *herd_topology_hmm(const herd_topology *topology, int phone) {
    int i = phone > 0 && phone < topology->hmm_of_phone.n ? topology->hmm_of_phone.v[phone] : -1;
    return i >= 0 && i < topology->hmms.n ? &topology->hmms.v[i] : NULL;
}

bool herd_topology_has_loop_classes(const herd_topology *topology) {
    HERD_EACH (hmm, topology->hmms)
        HERD_EACH (state, *hmm)
            if (state->forward_class != state->loop_class)
                return true;
    return false;
}

static void read_arc(herd_in *in, herd_hmm_state *state) {
    herd_hmm_arc *arc = HERD_PUSH(in->cx, state->arcs);
    arc->to = herd_read_int(in);
    arc->probability = herd_read_float(in);
}

static void read_binary(herd_in *in, herd_topology *topology) {
    herd_read_ints(in); /* The phones, which the next list implies. */
    topology->hmm_of_phone = herd_read_ints(in);
    int hmms = herd_read_int(in);
    bool loop_classes = hmms == -1;
    if (loop_classes)
        hmms = herd_read_count(in, "the number of HMMs");
    for (; hmms > 0 && !herd_error(in->cx); hmms--) {
        herd_hmm *hmm = HERD_PUSH(in->cx, topology->hmms);
        for (int n = herd_read_count(in, "the number of states"); n && !herd_error(in->cx); n--) {
            herd_hmm_state *state = HERD_PUSH(in->cx, *hmm);
            state->forward_class = herd_read_int(in);
            state->loop_class = loop_classes ? herd_read_int(in) : state->forward_class;
            for (int k = herd_read_count(in, "the number of arcs"); k && !herd_error(in->cx); k--)
                read_arc(in, state);
        }
    }
}

static void read_phones(herd_in *in, herd_topology *topology) {
    herd_expect(in, "<ForPhones>");
    while (!herd_accept(in, "</ForPhones>") && !herd_error(in->cx)) {
        int phone = herd_read_int(in);
        if (phone < 1 || phone > HERD_MAX_PHONE || herd_topology_hmm(topology, phone)) {
            herd_in_fail(in, "phone %d is repeated, or is not from 1 to %d", phone, HERD_MAX_PHONE);
            return;
        }
        while (topology->hmm_of_phone.n <= phone)
            *HERD_PUSH(in->cx, topology->hmm_of_phone) = -1;
        topology->hmm_of_phone.v[phone] = topology->hmms.n - 1;
    }
}

static void read_text_state(herd_in *in, herd_hmm *hmm) {
    if (herd_read_int(in) != hmm->n)
        herd_in_fail(in, "expected state %d", hmm->n);
    herd_hmm_state *state = HERD_PUSH(in->cx, *hmm);
    state->forward_class = state->loop_class = -1;
    if (herd_accept(in, "<PdfClass>")) {
        state->forward_class = state->loop_class = herd_read_int(in);
    } else if (herd_accept(in, "<ForwardPdfClass>")) {
        state->forward_class = herd_read_int(in);
        herd_expect(in, "<SelfLoopPdfClass>");
        state->loop_class = herd_read_int(in);
    }
    while (herd_accept(in, "<Transition>"))
        read_arc(in, state);
    herd_expect(in, "</State>");
}

herd_topology herd_read_topology(herd_in *in) {
    herd_topology topology = {0};
    herd_expect(in, "<Topology>");
    if (in->binary)
        read_binary(in, &topology);
    while (!in->binary && herd_accept(in, "<TopologyEntry>")) {
        herd_hmm *hmm = HERD_PUSH(in->cx, topology.hmms);
        read_phones(in, &topology);
        while (herd_accept(in, "<State>"))
            read_text_state(in, hmm);
        herd_expect(in, "</TopologyEntry>");
    }
    herd_expect(in, "</Topology>");
    HERD_EACH (hmm, topology.hmms)
        HERD_EACH (state, *hmm)
            HERD_EACH (arc, state->arcs)
                if (arc->to < 0 || arc->to >= hmm->n || !(arc->probability > 0))
                    herd_in_fail(in, "an HMM of %d states goes to state %d with probability %g",
                                 hmm->n, arc->to, arc->probability);
    return topology;
}

static void write_arcs(herd_out *out, const herd_hmm_state *state) {
    HERD_EACH (arc, state->arcs) {
        if (!out->binary)
            herd_write_token(out, "<Transition>");
        herd_write_int(out, arc->to);
        herd_write_float(out, arc->probability);
    }
}

static void write_binary(herd_out *out, const herd_topology *topology, bool loop_classes) {
    int *phones = HERD_NEW(out->cx, int, topology->hmm_of_phone.n), count = 0;
    for (int phone = 0; phone < topology->hmm_of_phone.n; phone++)
        if (herd_topology_hmm(topology, phone))
            phones[count++] = phone;
    herd_write_ints(out, phones, count);
    herd_release(phones);
    herd_write_ints(out, topology->hmm_of_phone.v, topology->hmm_of_phone.n);
    if (loop_classes)
        herd_write_int(out, -1);
    herd_write_int(out, topology->hmms.n);
    HERD_EACH (hmm, topology->hmms) {
        herd_write_int(out, hmm->n);
        HERD_EACH (state, *hmm) {
            herd_write_int(out, state->forward_class);
            if (loop_classes)
                herd_write_int(out, state->loop_class);
            herd_write_int(out, state->arcs.n);
            write_arcs(out, state);
        }
    }
}

static void write_text_hmm(herd_out *out, const herd_topology *topology, const herd_hmm *hmm,
                           bool loop_classes) {
    herd_write_text(out, "<TopologyEntry> \n<ForPhones> \n");
    for (int phone = 0; phone < topology->hmm_of_phone.n; phone++)
        if (herd_topology_hmm(topology, phone) == hmm)
            herd_write_int(out, phone);
    herd_write_text(out, "\n</ForPhones> \n");
    HERD_EACH (state, *hmm) {
        herd_write_format(out, "<State> %d ", (int)(state - hmm->v));
        if (state->forward_class != -1 && loop_classes)
            herd_write_format(out, "<ForwardPdfClass> %d <SelfLoopPdfClass> %d ",
                              state->forward_class, state->loop_class);
        else if (state->forward_class != -1)
            herd_write_format(out, "<PdfClass> %d ", state->forward_class);
        write_arcs(out, state);
        herd_write_text(out, "</State> \n");
    }
    herd_write_text(out, "</TopologyEntry> \n");
}

void herd_write_topology(herd_out *out, const herd_topology *topology) {
    bool loop_classes = herd_topology_has_loop_classes(topology);
    herd_write_token(out, "<Topology>");
    herd_write_break(out);
    if (out->binary)
        write_binary(out, topology, loop_classes);
    else
        HERD_EACH (hmm, topology->hmms)
            write_text_hmm(out, topology, hmm, loop_classes);
    herd_write_token(out, "</Topology>");
    herd_write_break(out);
}
