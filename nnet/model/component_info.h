/* The items of an info line. Each appends ", name...=value" in the shape that scripts parse. */
#ifndef HERD_MODEL_COMPONENT_INFO_H
#define HERD_MODEL_COMPONENT_INFO_H

#include "base/mat.h"
#include "base/text.h"

/* Percentiles, mean and deviation of `scale` times v; under ten values, the values. */
void herd_describe_percentiles(herd_text *text, const char *name, herd_dvec v, double scale);
/* Appends name-rms, the root mean square. */
void herd_describe_rms(herd_text *text, const char *name, herd_mat m);
/* Appends name-{mean,stddev}. */
void herd_describe_moments(herd_text *text, const char *name, herd_vec v);
/* Appends name-min and name-max. */
void herd_describe_range(herd_text *text, const char *name, herd_vec v);

#endif
