/* A stage gives examples one by one, and draws them from the stage before it. The same stages are
 * the egs programs and, joined in memory, the pipeline inside a trainer. */
#ifndef HERD_EGS_FILTER_H
#define HERD_EGS_FILTER_H

#include "base/options.h"
#include "base/random.h"
#include "egs/eg.h"

typedef enum { HERD_ANY_EGS, HERD_FRAME_EGS, HERD_CHAIN_EGS } herd_egs_kind;

typedef struct herd_stage herd_stage;

struct herd_stage {
    herd_ctx *cx;
    herd_stage *source;
    herd_eg *(*next)(herd_stage *stage); /* NULL at the end. */
    /* Logs what it has done. False if a program that did this must exit with status 1. */
    bool (*report)(herd_stage *stage);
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

/* Opens an rspecifier. If it is a pipe of Herd's own egs programs, they become stages. Never NULL.
 */
herd_stage *herd_egs_open(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind);
/* The next example, for the caller to return; NULL at the end and on failure. */
herd_eg *herd_egs_next(herd_stage *stage);
/* The same, but a minibatch may still be in parts. */
herd_eg *herd_egs_next_unjoined(herd_stage *stage);

/* The stages */

/* herd_parse_args or herd_parse_args_quietly. */
typedef bool herd_arg_parser(herd_ctx *cx, char **argv, const herd_opt *opts, int count);
/* Makes a stage from a command line, and opens nothing yet. NULL if the parser says to stop. */
typedef herd_stage *herd_stage_maker(herd_ctx *cx, char **argv, herd_egs_kind kind,
                                     herd_arg_parser *parse);

herd_stage_maker herd_copy_stage, herd_merge_stage, herd_shuffle_stage, herd_subset_stage;

/* Runs the stage that argv[0] names, as a program. */
void herd_run_stage(herd_ctx *cx, char **argv);

/* For the stages' own use. */

/* The next example of the stage's source. */
herd_eg *herd_stage_take(herd_stage *stage);
/* A generator for each use of .seed, so that stages with equal seeds do not draw in step. */
herd_rng herd_stage_rng(const herd_stage *stage, const char *use);

#endif
