/* Model files. A raw file holds a network; a .mdl holds an acoustic model. */
#ifndef HERD_MODEL_NNET_IO_H
#define HERD_MODEL_NNET_IO_H

#include "hmm/transition_model.h"
#include "model/nnet.h"

/* The streams behind herd_nnet_load and herd_nnet_save. Both refuse weights that are not finite. */
herd_nnet *herd_read_nnet(herd_in *in);
void herd_write_nnet(herd_out *out, const herd_nnet *net);

typedef struct {
    herd_transition_model transitions;
    herd_nnet *net;  /* May be replaced by any net that has the nodes `input` and `output`. */
    herd_vec priors; /* One for each pdf, or none. */
} herd_am;

/* These read an acoustic model. Its net is never NULL, but is empty on failure. */
herd_am herd_read_am(herd_in *in);
herd_am herd_am_load(herd_ctx *cx, const char *rxfilename);
/* herd_am_load, except that a raw net is accepted too, and gives a model that has nothing else. */
herd_am herd_am_load_any(herd_ctx *cx, const char *rxfilename);
/* Works out the net's context, and leaves out priors that no longer fit it, with a warning. */
void herd_am_save(herd_ctx *cx, const herd_am *am, const char *wxfilename, bool binary);
/* Fails unless there is one prior for each pdf, finite and not negative. */
void herd_check_priors(herd_ctx *cx, const herd_nnet *net, herd_vec priors);
/* Makes the priors proportional to `counts`, and logs how they changed. */
void herd_am_set_priors(herd_ctx *cx, herd_am *am, herd_vec counts);

#endif
