/* Reading, writing, configuring and describing a component, each as a walk over its table of
 * fields. */
#ifndef HERD_MODEL_FIELDS_H
#define HERD_MODEL_FIELDS_H

#include "io/in.h"
#include "io/out.h"
#include "model/component.h"

/* All of a component's rows in file order: herd_updatable's, if it has them, then its type's. */
int herd_row_count(const herd_component *c);
const herd_field *herd_row(const herd_component *c, int i);

/* The value of a bool, int, float or double field; 0 for other types. */
double herd_field_number(const herd_component *c, const herd_field *field);
void herd_field_reset(herd_component *c, const herd_field *field);
/* An array counts as preset when it is empty. */
bool herd_field_is_preset(const herd_component *c, const herd_field *field);
/* Fails, naming the field, if its value is outside what its flags allow. */
void herd_field_check(herd_ctx *cx, const herd_component *c, const herd_field *field);

/* A copy that shares c's parameters, with its statistics as files hold them. */
const herd_component *herd_component_as_stored(herd_ctx *cx, const herd_component *c);

/* Reads a component from its opening token to its closing one. Returns NULL on failure. */
herd_component *herd_component_read(herd_in *in, const char *name);
void herd_component_write(herd_out *out, const herd_component *c);
/* Makes a component from a `component` line of a config. Returns NULL on failure. */
herd_component *herd_component_configure(herd_line *line, herd_rng *rng);
/* Appends the type and what follows it in nnet3-info. */
void herd_component_describe(herd_text *text, const herd_component *c);

#endif
