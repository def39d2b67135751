/* The visible cards, for a caller that chooses one itself. Listing them starts CUDA on none. */
#ifndef HERD_OPS_CARD_LIST_H
#define HERD_OPS_CARD_LIST_H

#include "base/ctx.h"

typedef struct {
    int card;         /* As herd_gpu_open takes it. */
    const char *uuid; /* As nvidia-smi prints it. */
} herd_listed_card;

typedef HERD_LIST(herd_listed_card) herd_card_list;

/* Those with the most free memory come first. The list is empty if CUDA does not start; this never
 * fails, and herd_gpu_open gives the reason. */
herd_card_list herd_gpu_list_cards(herd_ctx *cx);

#endif
