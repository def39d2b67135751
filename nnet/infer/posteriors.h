/* The mean of a network's posteriors, from which an acoustic model takes its priors. */
#ifndef HERD_INFER_POSTERIORS_H
#define HERD_INFER_POSTERIORS_H

#include "train/objective.h"

/* The softmax of `output`, summed over all of a loader, in the test modes that the net has. */
herd_dvec herd_posterior_sums(herd_ctx *cx, herd_dev *dev, herd_nnet *net, herd_loader *loader);

#endif
