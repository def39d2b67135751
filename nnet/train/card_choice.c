#include "train/card_choice.h"

#include <stdlib.h>
#include <string.h>

#include "ops/card_list.h"
#include "os/gpu_lock.h"

static void free_context(void *cx) {
    herd_ctx_free(cx);
}

/* Unlike herd_gpu_open, leaves cx as it was if it fails, and puts the reason in *why. The device
 * keeps `own`, which may hold the card's lock. A reason to wait outranks any other. */
static herd_dev *try_card(herd_ctx *cx, herd_ctx *own, int card, herd_precision precision,
                          const char **why) {
    herd_dev *dev = herd_gpu_open(own, card, precision);
    if (!dev) {
        if (!*why || !strstr(*why, HERD_GPU_BUSY))
            *why = herd_strdup(cx, herd_error(own));
        herd_ctx_free(own);
        return NULL;
    }
    herd_defer(cx, free_context, own);
    dev->cx = cx;
    return dev;
}

herd_dev *herd_open_best_card(herd_ctx *cx, herd_precision precision, bool exclusive,
                              const char **why) {
    *why = NULL;
    herd_card_list cards =
        getenv(HERD_GRANTED_GPUS) ? (herd_card_list){0} : herd_gpu_list_cards(cx);
    if (cards.n < (exclusive ? 1 : 2))
        return try_card(cx, herd_ctx_new(NULL), HERD_ANY_CARD, precision, why);
    herd_ints locked = {0};
    herd_dev *dev = NULL;
    for (const herd_listed_card *each = cards.v; !dev && each < cards.v + cards.n; each++) {
        herd_ctx *own = herd_ctx_new(NULL), *lock = herd_ctx_apart(own);
        /* Where no lock can be made, the job goes on without one. */
        if (herd_card_hold(lock, &(herd_card){.id = each->uuid, .uuid = each->uuid}) ||
            herd_error(lock)) {
            dev = try_card(cx, own, each->card, precision, why);
        } else {
            *HERD_PUSH(cx, locked) = each->card;
            herd_ctx_free(own);
        }
    }
    if (exclusive && locked.n)
        *why = HERD_GPU_BUSY ": other jobs hold the cards";
    for (int i = 0; !dev && !exclusive && i < locked.n; i++)
        dev = try_card(cx, herd_ctx_new(NULL), locked.v[i], precision, why);
    return dev;
}
