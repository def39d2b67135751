#include "egs/sizes.h"

#include <stdlib.h>

#include "base/text.h"

static bool parse_rule(herd_ctx *cx, const char *text, bool alone, herd_size_rules *rules) {
    herd_strings sides = herd_split(cx, text, "=");
    herd_size_range range = {0};
    if (sides.n == 2 ? !herd_parse_int(sides.v[0], &range.eg_size) : sides.n != 1 || !alone)
        return false;
    HERD_EACH (earlier, *rules)
        if (earlier->eg_size == range.eg_size)
            return false;
    herd_strings items = herd_split(cx, sides.v[sides.n - 1], ",");
    HERD_EACH (item, items) {
        herd_strings ends = herd_split(cx, *item, ":");
        if (ends.n < 1 || ends.n > 2 || !herd_parse_int(ends.v[0], &range.lowest) ||
            !herd_parse_int(ends.v[ends.n - 1], &range.highest) || range.lowest < 1 ||
            range.lowest > range.highest)
            return false;
        *HERD_PUSH(cx, *rules) = range;
    }
    return true;
}

herd_size_rules herd_parse_sizes(herd_ctx *cx, const char *text) {
    herd_size_rules rules = {0};
    herd_strings parts = herd_split(cx, text, "/");
    bool good = true;
    HERD_EACH (part, parts)
        good = good && parse_rule(cx, *part, parts.n == 1, &rules);
    if (!good || !rules.n)
        herd_fail(cx,
                  "--minibatch-size=%s is not like 256, 128,1:64 or 150=64,32/300=32 (with "
                  "each example size once)",
                  text);
    return rules;
}

int herd_minibatch_size(herd_size_rules rules, int eg_size, int available) {
    int nearest = rules.n ? rules.v->eg_size : 0, best = 0;
    HERD_EACH (range, rules)
        if (llabs((long long)range->eg_size - eg_size) < llabs((long long)nearest - eg_size))
            nearest = range->eg_size;
    HERD_EACH (range, rules)
        if (range->eg_size == nearest && range->lowest <= available)
            best = HERD_MAX(best, HERD_MIN(range->highest, available));
    return best;
}
