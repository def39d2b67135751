/* Permute reorders columns: y[i] = x[map[i]]. */
#include "model/components/common.h"

typedef struct {
    herd_component base;
    herd_ints map;
} self;

static const herd_field fields[] = {
    HERD_FIELD(self, map, .token = "<ColumnMap>", .key = "column-map", .flags = HERD_REQUIRED),
};

static void validate(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    c->input_dim = s->map.n;
    bool *taken = HERD_NEW(cx, bool, s->map.n);
    HERD_EACH (column, s->map) {
        if (*column < 0 || *column >= s->map.n || taken[*column])
            herd_fail(cx, "column-map is not a permutation: %d is repeated or out of range",
                      *column);
        else
            taken[*column] = true;
    }
    herd_release(taken);
}

static void describe(herd_text *text, const herd_component *c) {
    enum { SHOWN = 5 };
    const self *s = (const self *)c;
    herd_text_printf(text, ", dim=%d , column-map=[ ", s->map.n);
    for (int i = 0; i < HERD_MIN(s->map.n, SHOWN); i++)
        herd_text_printf(text, "%d ", s->map.v[i]);
    herd_text_printf(text, "%s]", s->map.n > SHOWN ? "... " : "");
}

static void move(herd_program *p, const herd_pass *io, herd_view to, herd_mix from, bool back) {
    const self *s = (const self *)io->device_component->c;
    herd_index_map index_map = {0};
    for (int c = 0; c < s->map.n; c++)
        *HERD_PUSH(p->cx, index_map) = (herd_index_pair){c, s->map.v[c]};
    if (back)
        index_map = herd_index_map_reversed(p->cx, index_map);
    HERD_EMIT(p, merge_cols, .y = to, .x = from, .run = 1,
              .map = herd_index_map_table(p, index_map, to.cols));
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    move(p, io, io->y, io->x, false);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    move(p, io, io->dx, io->dy, true);
}

static const herd_math math = {.forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(Permute, self, fields, .info = "*", .validate = validate, .describe = describe,
                    .math = &math);
