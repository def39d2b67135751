/* A filter gives examples one by one, and draws them from the filter before it. The same filters
 * are the egs programs and, joined in memory, the pipeline inside a trainer. */
#ifndef HERD_EGS_FILTER_H
#define HERD_EGS_FILTER_H

#include "base/options.h"
#include "base/random.h"
#include "egs/eg.h"

typedef enum { HERD_ANY_EGS, HERD_FRAME_EGS, HERD_CHAIN_EGS } herd_egs_kind;

typedef struct herd_filter herd_filter;

struct herd_filter {
    herd_ctx *cx;
    herd_filter *source;
    herd_eg *(*next)(herd_filter *filter); /* NULL at the end. */
    /* Logs what it has done. False if a program that did this must exit with status 1. */
    bool (*report)(herd_filter *filter);
    long long taken, given;
    bool ended;

    /* From its command line. */
    const char *program, *input;
    herd_strings outputs;
    herd_egs_kind kind;
    bool scatter; /* Each example goes to a random output, and not to the next in turn. */
    int seed;
};

/* Reading egs */

/* Opens an rspecifier. If it is a pipe of Herd's own egs programs, they become filters. Never NULL.
 */
herd_filter *herd_egs_open(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind);
/* The next example, for the caller to return; NULL at the end and on failure. */
herd_eg *herd_egs_next(herd_filter *filter);
/* The same, but a minibatch may still be in parts. */
herd_eg *herd_egs_next_unjoined(herd_filter *filter);

/* The filters */

/* herd_parse_args or herd_parse_args_quietly. */
typedef bool herd_arg_parser(herd_ctx *cx, char **argv, const herd_opt *opts, int count);
/* Makes a filter from a command line, and opens nothing yet. NULL if the parser says to stop. */
typedef herd_filter *herd_filter_maker(herd_ctx *cx, char **argv, herd_egs_kind kind,
                                       herd_arg_parser *parse);

herd_filter_maker herd_copy_filter, herd_merge_filter, herd_shuffle_filter, herd_subset_filter;

/* Runs the filter that argv[0] names, as a program. */
void herd_run_filter(herd_ctx *cx, char **argv);

/* For the filters' own use. */

/* The next example of the filter's source. */
herd_eg *herd_filter_take(herd_filter *filter);
/* A generator for each use of .seed, so that filters with equal seeds do not draw in step. */
herd_rng herd_filter_rng(const herd_filter *filter, const char *use);

#endif
