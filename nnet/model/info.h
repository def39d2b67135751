/* Descriptions of models, in the shapes that Kaldi's scripts parse. */
#ifndef HERD_MODEL_INFO_H
#define HERD_MODEL_INFO_H

#include "model/nnet_io.h"

/* What nnet3-info and nnet3-am-info print. At verbose level 2 they hold singular values. */
const char *herd_nnet_info(herd_ctx *cx, const herd_nnet *net);
const char *herd_am_info(herd_ctx *cx, const herd_am *am);

/* "[ name:value ... ]" for the updatable components. `values` has an element for every
 * component. */
const char *herd_per_component(herd_ctx *cx, const herd_nnet *net, herd_dvec values);
/* Logs how far each component moved, as nnet3-show-progress does. Fails if the shapes differ. */
void herd_log_progress(herd_ctx *cx, const herd_nnet *before, const herd_nnet *after);

/* How far the mean slope of the sigmoids and tanhs lies below the steepest, from 0 to 1. It is what
 * Kaldi's get_saturation.pl reads from the description, and 0 if there are none. */
double herd_nnet_saturation(const herd_nnet *net);

#endif
