/* The command lines of the copy, shuffle, subset and merge programs. They are in the library
 * because a trainer reads them too, in the pipe that a recipe gives it.
 *
 * Call herd_parse_filter_command, make a source for its .input, and then call
 * herd_filter_from_command. */
#ifndef HERD_EGS_COMMAND_LINE_H
#define HERD_EGS_COMMAND_LINE_H

#include "base/options.h"
#include "egs/filter.h"

typedef struct {
    enum { HERD_COPY, HERD_SHUFFLE, HERD_SUBSET, HERD_MERGE } verb;
    herd_egs_kind kind;
    const char *input;
    herd_strings outputs;
    bool random_output; /* Each example goes to a random output, and not to the next in turn. */
    union {
        herd_copy_options copy;
        herd_shuffle_options shuffle;
        herd_subset_options subset;
        herd_merge_options merge;
    };
} herd_filter_command;

/* herd_parse_args or herd_parse_args_quietly. */
typedef bool herd_arg_parser(herd_ctx *cx, char **argv, const herd_opt *opts, int count);

/* False if argv[0] is none of these programs, or if the parser says to stop. */
bool herd_parse_filter_command(herd_ctx *cx, char **argv, herd_arg_parser *parse,
                               herd_filter_command *command);
herd_filter *herd_filter_from_command(herd_ctx *cx, herd_filter *source,
                                      const herd_filter_command *command);

#endif
