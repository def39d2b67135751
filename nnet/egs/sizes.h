/* The option --minibatch-size: SET, or rules EG_SIZE=SET/EG_SIZE=SET/... A set is a list such as
 * 256,128,1:32, and an example's size is its largest number of rows. */
#ifndef HERD_EGS_SIZES_H
#define HERD_EGS_SIZES_H

#include "base/ctx.h"

typedef struct {
    int eg_size, lowest, highest;
} herd_size_range;

typedef HERD_LIST(herd_size_range) herd_size_rules;

herd_size_rules herd_parse_sizes(herd_ctx *cx, const char *text);
/* The largest minibatch of at most `available` that the rule nearest to eg_size allows, or 0. */
int herd_minibatch_size(herd_size_rules rules, int eg_size, int available);

#endif
