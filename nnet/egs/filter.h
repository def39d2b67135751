/* A filter gives examples one by one, and takes them from its source, which is another filter. The
 * same filters are the egs programs and, joined in memory, the pipeline inside a trainer.
 *
 * Call order:
 *   1. Make a source: herd_egs_reader, herd_get_egs_source, or herd_egs_open for a user's pipe.
 *   2. Put any of the copy, shuffle, subset and merge filters on top of it, in the same context.
 *   3. Call herd_egs_next on the last filter until it gives NULL, or hand it to herd_loader_open.
 *
 * Making a filter checks its options and opens no file. The makers never return NULL. They borrow
 * the strings in the options, and freeing the context closes everything. */
#ifndef HERD_EGS_FILTER_H
#define HERD_EGS_FILTER_H

#include "base/random.h"
#include "egs/eg.h"

typedef enum { HERD_ANY_EGS, HERD_FRAME_EGS, HERD_CHAIN_EGS } herd_egs_kind;

typedef struct herd_filter herd_filter;

struct herd_filter {
    herd_ctx *cx;
    herd_filter *source; /* NULL in the first. */
    herd_egs_kind kind;
    /* For logs and messages. If the first filter reads a table, it is an rspecifier that gives the
     * same examples through real programs. */
    const char *name;
    const char *program;  /* The program that does this filter's work. */
    const char *commands; /* The shell pipeline up to this filter; NULL in the first. */

    void (*start)(herd_filter *filter);    /* Opens files. May be NULL. */
    herd_eg *(*next)(herd_filter *filter); /* Gives NULL at the end. */
    /* Logs what the filter has done, and returns false if it had nothing to give. May be NULL. */
    bool (*report)(herd_filter *filter);
    /* Passes over up to `most` groups of `size` examples without making them, and returns how many
     * groups. NULL unless all of the filter's examples have one structure, or it is a merge. */
    int (*skip)(herd_filter *filter, int most, int size);
    long long taken, given;
    bool started, ended;
};

/* Sources */

/* Reads a table, through the cache if it is an archive on a network. A pipe runs as processes. */
herd_filter *herd_egs_reader(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind);
/* Reads what a shell command makes of the source's examples. The source only lends its text: real
 * programs do its work. */
herd_filter *herd_command_filter(herd_ctx *cx, const herd_filter *source, const char *command);

/* Filters */

typedef struct {
    enum { HERD_ALL_FRAMES, HERD_ONE_FRAME, HERD_RANDOM_FRAME } frames; /* Of the output. */
    int frame;                                                          /* For HERD_ONE_FRAME. */
    int shift;
    int left, right;               /* The most context to keep, or -1 for all. */
    float keep_proportion;         /* The mean number of copies of each example. */
    const char *weights, *outputs; /* Rspecifiers for multitask training, or "". */
    int seed;
} herd_copy_options;

typedef struct {
    int buffer_size; /* 0 holds all examples. */
    int seed;
} herd_shuffle_options;

typedef struct {
    int count;
    bool keep_order; /* The subset is not shuffled. */
    int seed;
} herd_subset_options;

typedef struct {
    const char *sizes; /* As herd_parse_sizes takes them. */
    bool compress;
    bool multilingual; /* Chain outputs are named by the ?lang= in the keys. */
} herd_merge_options;

/* Options that change nothing. */
herd_copy_options herd_copy_defaults(void);

herd_filter *herd_copy_filter(herd_ctx *cx, herd_filter *source, const herd_copy_options *options);
herd_filter *herd_shuffle_filter(herd_ctx *cx, herd_filter *source,
                                 const herd_shuffle_options *options);
herd_filter *herd_subset_filter(herd_ctx *cx, herd_filter *source,
                                const herd_subset_options *options);
herd_filter *herd_merge_filter(herd_ctx *cx, herd_filter *source,
                               const herd_merge_options *options);

/* Taking examples */

/* Opens the files of the filter and its sources now. The first herd_egs_next does so otherwise. */
void herd_egs_start(herd_filter *filter);
/* The next example, for the caller to pass to herd_eg_return; NULL at the end and on failure. A
 * filter that had nothing to give is a failure. */
herd_eg *herd_egs_next(herd_filter *filter);
/* The same, but a minibatch may still be in parts. */
herd_eg *herd_egs_next_unjoined(herd_filter *filter);
/* Writes all examples as a program does: to the outputs in turn or, given `rng`, at random. Having
 * nothing to write sets the exit status to 1. */
void herd_egs_write(herd_filter *filter, herd_strings wspecifiers, herd_rng *rng);

/* Writing a filter */

/* The common part of a filter on `source`. Its program is nnet3-[chain-]VERB-egs, and `flags` are
 * that program's options for the same work. */
herd_filter herd_filter_on(herd_ctx *cx, herd_filter *source, const char *verb, const char *flags);
/* The next example of the filter's source. */
herd_eg *herd_filter_take(herd_filter *filter);
/* Calls the source's skip, if it has one, and counts the examples. */
int herd_filter_skip(herd_filter *filter, int most, int size);
/* A generator for each use of a seed, so that filters with equal seeds do not draw in step. */
herd_rng herd_filter_rng(int seed, const char *use);

#endif
