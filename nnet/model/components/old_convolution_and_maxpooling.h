/* What the older Convolution and Maxpooling share with the exporter. */
#ifndef HERD_MODEL_COMPONENTS_OLD_CONVOLUTION_AND_MAXPOOLING_H
#define HERD_MODEL_COMPONENTS_OLD_CONVOLUTION_AND_MAXPOOLING_H

#include "model/component.h"
#include "program/index_map.h"

/* Each place of the box reads the columns of the input inside it, in the order of a filter's. */
herd_index_map herd_boxes_of(herd_ctx *cx, const herd_component *c);

#endif
