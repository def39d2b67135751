#include "egs/chunks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

enum { MAX_CHUNK = 1000000 };

/* A choice of chunk sizes: up to two unusual ones (0 for none), and some of the usual size. */
typedef struct {
    int unusual[2], usual;
    int largest;
    double span; /* The frames that they cover with the intended overlaps. */
} split;

struct herd_chunker {
    int usual, overlap, subsampling; /* The usual size is 0 for whole utterances. */
    int longest;                     /* Longer utterances are first cut down by usual chunks. */
    HERD_LIST(split) splits;
};

static split make_split(const herd_chunker *c, int a, int b, int usual) {
    split s = {.unusual = {a, b},
               .usual = usual,
               .largest = HERD_MAX(HERD_MAX(a, b), usual ? c->usual : 0)};
    int total = a + b + usual * c->usual;
    s.span = total - (double)c->overlap / c->usual * (total - s.largest);
    return s;
}

/* Two different sizes on their own are listed in both orders, and so are twice as likely. */
static void list_splits(herd_ctx *cx, herd_chunker *c, herd_ints unusual) {
    HERD_EACH (a, unusual)
        HERD_EACH (b, unusual)
            for (int usual = !*a && !*b; a <= b || (*b && !usual); usual++) {
                split s = make_split(c, *a, *b, usual);
                if (s.span > c->longest + c->usual)
                    break;
                *HERD_PUSH(cx, c->splits) = s;
            }
}

/* Sets the usual size, and returns 0 and the other sizes, each once. */
static herd_ints parse_sizes(herd_ctx *cx, herd_chunker *c, const char *text) {
    herd_ints unusual = {0};
    *HERD_PUSH(cx, unusual) = 0;
    herd_strings words = herd_split(cx, text, ",");
    HERD_EACH (word, words) {
        int asked = 0;
        if (!herd_parse_int(*word, &asked) || asked < 1 || asked > MAX_CHUNK) {
            herd_fail(cx, "--num-frames=%s is not -1 or a list of sizes such as 150,110,100", text);
            break;
        }
        int size = (asked + c->subsampling - 1) / c->subsampling * c->subsampling;
        if (size != asked)
            HERD_VLOG(1, "Using chunks of %d frames for %d, to suit the subsampling", size, asked);
        c->usual = c->usual ? c->usual : size;
        c->longest = HERD_MAX(c->longest, 2 * size + c->usual);
        bool known = size == c->usual;
        HERD_EACH (other, unusual)
            known |= size == *other;
        if (!known)
            *HERD_PUSH(cx, unusual) = size;
    }
    return unusual;
}

herd_chunker *herd_chunker_new(herd_ctx *cx, const char *sizes, int overlap, int subsampling) {
    herd_chunker *c = HERD_NEW(cx, herd_chunker, 1);
    *c = (herd_chunker){.overlap = overlap, .subsampling = subsampling};
    if (subsampling < 1 || subsampling > MAX_CHUNK)
        herd_fail(cx, "--frame-subsampling-factor=%d is out of range", subsampling);
    if (herd_error(cx) || !strcmp(sizes, "-1"))
        return c;
    herd_ints unusual = parse_sizes(cx, c, sizes);
    if (overlap < 0 || overlap >= c->usual)
        herd_fail(cx, "--num-frames-overlap=%d must be from 0 to below --num-frames=%s", overlap,
                  sizes);
    if (!herd_error(cx))
        list_splits(cx, c, unusual);
    return c;
}

/* A frame that the split leaves out costs twice as much as one that it covers twice. */
static double split_cost(const split *s, int frames) {
    if (frames < s->largest)
        return INFINITY;
    return s->span > frames ? s->span - frames : 2 * (frames - s->span);
}

/* Picks at random among the splits that cost nearly as little as the best; NULL if none fits. */
static const split *choose_split(const herd_chunker *c, int frames, herd_rng *rng) {
    const double slack = 1.9999;
    double best = INFINITY;
    HERD_EACH (s, c->splits)
        best = fmin(best, split_cost(s, frames));
    const split *chosen = NULL;
    int seen = 0;
    HERD_EACH (s, c->splits)
        if (split_cost(s, frames) < best + slack && herd_random_below(rng, ++seen) == 0)
            chosen = s;
    return chosen;
}

static int by_size(const void *a, const void *b) {
    return ((const herd_chunk *)a)->frames - ((const herd_chunk *)b)->frames;
}

static int by_falling_size(const void *a, const void *b) {
    return -by_size(a, b);
}

static herd_chunks choose_sizes(herd_ctx *cx, const herd_chunker *c, int frames, herd_rng *rng) {
    herd_chunks chunks = {0};
    int usual = 0;
    for (; frames > c->longest; frames -= c->usual - c->overlap)
        usual++;
    const split *s = choose_split(c, frames, rng);
    if (!s)
        return chunks;
    for (int i = 0; i < 2 + usual + s->usual; i++)
        if (i >= 2 || s->unusual[i])
            HERD_PUSH(cx, chunks)->frames = i < 2 ? s->unusual[i] : c->usual;
    if (chunks.v)
        qsort(chunks.v, chunks.n, sizeof *chunks.v,
              herd_random_below(rng, 2) ? by_size : by_falling_size);
    return chunks;
}

/* The next two functions set each .first to the chunk's distance from the end of the one before. */

/* Spreads unused frames evenly over the gaps and the two ends. The remainder goes to random ones.
 */
static void share_gap(herd_chunks chunks, int gap, herd_rng *rng) {
    int places = chunks.n + 1, each = gap / places, longer = gap % places;
    HERD_EACH (chunk, chunks) {
        bool is_longer = herd_random_below(rng, places--) < longer;
        chunk->first = each + is_longer;
        longer -= is_longer;
    }
}

/* Two neighbours overlap in proportion to the smaller. The remainder goes to the first pairs. */
static void share_overlap(herd_chunks chunks, int overlap) {
    herd_chunk *v = chunks.v;
    int64_t total = 0;
    for (int i = 1; i < chunks.n; i++)
        total += HERD_MIN(v[i - 1].frames, v[i].frames);
    int left = overlap;
    for (int i = 1; i < chunks.n && total; i++) {
        v[i].first = -(int)((int64_t)overlap * HERD_MIN(v[i - 1].frames, v[i].frames) / total);
        left += v[i].first;
    }
    for (int i = 1; i <= left && i < chunks.n; i++)
        v[i].first--;
}

herd_chunks herd_cut(herd_ctx *cx, const herd_chunker *c, int frames, herd_rng *rng) {
    herd_chunks chunks = {0};
    if (!c->usual) {
        if (frames >= c->subsampling)
            HERD_PUSH(cx, chunks)->frames = frames;
        return chunks;
    }
    chunks = choose_sizes(cx, c, frames, rng);
    int64_t spare = ((int64_t)frames + c->subsampling - 1) / c->subsampling;
    HERD_EACH (chunk, chunks)
        spare -= chunk->frames / c->subsampling;
    if (spare >= 0)
        share_gap(chunks, (int)spare, rng);
    else
        share_overlap(chunks, (int)-spare);
    int end = 0;
    HERD_EACH (chunk, chunks) {
        chunk->first = HERD_MAX(end + chunk->first * c->subsampling, 0);
        end = chunk->first + chunk->frames;
    }
    return chunks;
}
