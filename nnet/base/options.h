/* Command lines in Kaldi's form: `program [--name=value ...] argument ...`.
 *
 * A program lists its options and arguments in one table. The type and the default of an option
 * come from its variable, and --help comes from the table. */
#ifndef HERD_BASE_OPTIONS_H
#define HERD_BASE_OPTIONS_H

#include "base/ctx.h"

typedef enum {
    HERD_OPT_BOOL,
    HERD_OPT_INT,
    HERD_OPT_FLOAT,
    HERD_OPT_DOUBLE,
    HERD_OPT_STRING,
    HERD_OPT_GROUP,
    HERD_OPT_ABOUT,
    HERD_OPT_ARG,
    HERD_OPT_OPTIONAL_ARG,
    HERD_OPT_ARG_LIST,
} herd_opt_type;

typedef struct {
    herd_opt_type type;
    const char *name;
    void *value; /* NULL for an option that is checked and then dropped. */
    const char *help;
    int count; /* The number of rows in a group. */
} herd_opt;

/* clang-format off */
#define HERD_OPT_TYPE(pointer) _Generic((pointer),                                                 \
    bool *: HERD_OPT_BOOL, int *: HERD_OPT_INT, float *: HERD_OPT_FLOAT,                           \
    double *: HERD_OPT_DOUBLE, const char **: HERD_OPT_STRING)

/* What the program does, for --help. */
#define HERD_ABOUT(text) {HERD_OPT_ABOUT, "", NULL, text, 0}
#define HERD_OPT(name, pointer, help) {HERD_OPT_TYPE(pointer), name, pointer, help, 0}
/* An option of Kaldi's that has no effect on results. */
#define HERD_IGNORED(name, type) {HERD_OPT_TYPE((type *)0), name, NULL, NULL, 0}
/* Another table's rows, for options that several programs share. An ignored option is overridden by
 * an earlier row of its name. */
#define HERD_GROUP(table, count) {HERD_OPT_GROUP, "", (void *)(table), NULL, count}
/* HERD_GROUP for a local table: the rows are copied into cx. */
#define HERD_GROUP_OF(cx, table) \
    ((herd_opt)HERD_GROUP(herd_memdup(cx, table, sizeof(table)), HERD_LEN(table)))
/* Arguments are taken in table order. One of them may be optional (const char **), or a list of
 * one or more (herd_strings *): it gets what the others leave. */
#define HERD_ARG(name, pointer, help) {HERD_OPT_ARG, name, pointer, help, 0}
#define HERD_OPTIONAL_ARG(name, pointer, help) {HERD_OPT_OPTIONAL_ARG, name, pointer, help, 0}
#define HERD_ARG_LIST(name, pointer, help) {HERD_OPT_ARG_LIST, name, pointer, help, 0}
/* clang-format on */

/* Parses a NULL-terminated argv, with --help, --verbose, --config and --print-args built in. A
 * program may give --config a meaning of its own. False means stop: the exit status is then 0 for
 * --help, 1 for a wrong number of arguments and 255 for a bad option. */
bool herd_parse_args(herd_ctx *cx, char **argv, const herd_opt *opts, int count);

/* herd_parse_args for a program that runs inside another's process: it prints nothing, leaves the
 * log settings alone, and makes --help and a wrong number of arguments plain failures. */
bool herd_parse_args_quietly(herd_ctx *cx, char **argv, const herd_opt *opts, int count);

/* An option with its present value, as --name=value. */
const char *herd_opt_text(herd_ctx *cx, const herd_opt *row);

#endif
