/* Parses and prints descriptors. The parser keeps the normal form as it goes: each function is
 * applied to arguments that already have it, and sinks to its place among them. */
#include "model/descriptor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/component.h"

enum { MAX_TERMS = 1000000 };

static const char *const function_names[] = {
    [HERD_DESC_SUM] = "Sum",
    [HERD_DESC_FAILOVER] = "Failover",
    [HERD_DESC_IF_DEFINED] = "IfDefined",
    [HERD_DESC_CONST] = "Const",
    [HERD_DESC_NODE] = "Scale",
    [HERD_DESC_OFFSET] = "Offset",
    [HERD_DESC_SWITCH] = "Switch",
    [HERD_DESC_ROUND] = "Round",
    [HERD_DESC_REPLACE_T] = "ReplaceIndex",
    [HERD_DESC_REPLACE_X] = "ReplaceIndex",
};

typedef struct {
    herd_ctx *cx, *scratch;
    const char *at;
    const herd_name_map *nodes;
    int terms; /* The number of terms made so far. */
} parser;

typedef HERD_LIST(herd_descriptor) arguments;

static herd_desc with_args(parser *p, herd_desc function, const herd_desc *args, int count) {
    p->terms += count;
    if (p->terms > MAX_TERMS)
        herd_fail(p->cx, "the descriptor has more than %d terms", MAX_TERMS);
    function.args = herd_memdup(p->cx, args, (size_t)count * sizeof *args);
    function.count = count;
    return function;
}

static bool forwards(const herd_desc *d) {
    return d->type >= HERD_DESC_NODE;
}

/* Applies a forwarding function of one argument to d. */
static void sink(parser *p, herd_desc *d, herd_desc function) {
    if (herd_error(p->cx))
        return;
    if (!forwards(d)) {
        for (int i = 0; i < d->count; i++)
            sink(p, &d->args[i], function);
        return;
    }
    if (function.type == HERD_DESC_OFFSET && d->type == HERD_DESC_OFFSET) {
        function.t += d->t;
        function.x += d->x;
        *d = d->args[0];
    }
    if (abs(function.t) > HERD_MAX_SHIFT || abs(function.x) > HERD_MAX_SHIFT)
        herd_fail(p->cx, "the offsets add up to more than %d", HERD_MAX_SHIFT);
    if (function.type != HERD_DESC_OFFSET || function.t || function.x)
        *d = with_args(p, function, d, 1);
}

static void scale(parser *p, herd_desc *d, float factor) {
    if (d->type == HERD_DESC_NODE || d->type == HERD_DESC_CONST)
        d->value *= factor;
    if (!isfinite(d->value))
        herd_fail(p->cx, "the scales multiply to more than a float can hold");
    for (int i = 0; i < d->count; i++)
        scale(p, &d->args[i], factor);
}

static void refuse(parser *p, const char *expected) {
    if (*p->at)
        herd_fail(p->cx, "expected %s at '%.40s'", expected, p->at);
    else
        herd_fail(p->cx, "the descriptor ends where %s should be", expected);
}

static bool accept(parser *p, char mark) {
    p->at += strspn(p->at, " \t");
    if (*p->at != mark || herd_error(p->cx))
        return false;
    p->at++;
    return true;
}

static void expect(parser *p, char mark) {
    if (!accept(p, mark))
        refuse(p, (char[]){'\'', mark, '\'', 0});
}

/* The next name or number, which stays unread. */
static const char *peek_word(parser *p) {
    p->at += strspn(p->at, " \t");
    return herd_strndup(p->scratch, p->at, strcspn(p->at, " \t(),"));
}

static int parse_int(parser *p, int least, int most) {
    const char *word = peek_word(p);
    int value = 0;
    if (!herd_parse_int(word, &value) || value < least || value > most)
        refuse(p, herd_format(p->scratch, "an integer from %d to %d", least, most));
    p->at += strlen(word);
    return herd_error(p->cx) ? 0 : value;
}

static int parse_shift(parser *p) {
    return parse_int(p, -HERD_MAX_SHIFT, HERD_MAX_SHIFT);
}

/* A number and the comma after it. */
static float parse_factor(parser *p) {
    const char *word = peek_word(p);
    float value = 0;
    if (!herd_parse_float(word, &value) || !isfinite(value))
        refuse(p, "a number");
    p->at += strlen(word);
    expect(p, ',');
    return value;
}

static herd_descriptor alone(parser *p, herd_desc part) {
    return (herd_descriptor){herd_memdup(p->scratch, &part, sizeof part), 1, 1};
}

static herd_descriptor parse(parser *p, int depth);

/* A long Sum becomes a nest of pairs, so its later arguments lie deeper. */
static arguments parse_arguments(parser *p, int depth, bool nests) {
    arguments args = {0};
    do {
        herd_descriptor arg = parse(p, depth + (nests ? HERD_MAX(args.n - 1, 0) : 0));
        *HERD_PUSH(p->scratch, args) = arg;
    } while (accept(p, ','));
    return args;
}

static herd_descriptor parse_append(parser *p, int depth) {
    herd_descriptor all = {0};
    arguments args = parse_arguments(p, depth, false);
    HERD_EACH (arg, args)
        HERD_EACH (part, *arg)
            *HERD_PUSH(p->scratch, all) = *part;
    return all;
}

/* A Sum, Failover, IfDefined or Switch of single parts. */
static herd_desc join(parser *p, herd_desc_type type, herd_desc *terms, int count) {
    herd_desc function = {.type = type};
    if (type == HERD_DESC_SUM) {
        for (int i = count - 2; i >= 0; i--)
            terms[i] = with_args(p, function, &terms[i], 2);
        return terms[0];
    }
    if (type == HERD_DESC_SWITCH && count == 1) {
        sink(p, terms, function);
        return terms[0];
    }
    for (int i = 0; i < count && type == HERD_DESC_SWITCH; i++)
        if (!forwards(&terms[i]))
            herd_fail(p->cx, "a Switch cannot hold a %s", function_names[terms[i].type]);
    return with_args(p, function, terms, count);
}

/* Where the arguments are Appends, the function applies part by part. */
static herd_descriptor parse_join(parser *p, int depth, herd_desc_type type) {
    const char *name = function_names[type];
    arguments args = parse_arguments(p, depth, type == HERD_DESC_SUM);
    int wanted = type == HERD_DESC_FAILOVER ? 2 : type == HERD_DESC_IF_DEFINED ? 1 : args.n;
    if (args.n != wanted)
        herd_fail(p->cx, "%s has %d arguments, but takes %d", name, args.n, wanted);
    herd_descriptor result = args.v[0];
    HERD_EACH (arg, args)
        if (arg->n != result.n)
            herd_fail(p->cx, "the arguments of %s append %d and %d parts", name, result.n, arg->n);
    herd_desc *terms = HERD_NEW(p->scratch, herd_desc, args.n);
    for (int part = 0; part < result.n && !herd_error(p->cx); part++) {
        for (int i = 0; i < args.n; i++)
            terms[i] = args.v[i].v[part];
        result.v[part] = join(p, type, terms, args.n);
    }
    return result;
}

/* What follows the first argument of Offset, Round or ReplaceIndex. */
static herd_desc parse_index_change(parser *p, herd_desc_type type) {
    herd_desc function = {.type = type};
    expect(p, ',');
    if (type == HERD_DESC_OFFSET) {
        function.t = parse_shift(p);
        function.x = accept(p, ',') ? parse_shift(p) : 0;
    } else if (type == HERD_DESC_ROUND) {
        function.t = parse_int(p, 1, HERD_MAX_SHIFT);
    } else {
        bool is_x = accept(p, 'x');
        if (!is_x && !accept(p, 't'))
            refuse(p, "t or x");
        expect(p, ',');
        function.type = is_x ? HERD_DESC_REPLACE_X : HERD_DESC_REPLACE_T;
        *(is_x ? &function.x : &function.t) = parse_shift(p);
    }
    return function;
}

static herd_descriptor parse_call(parser *p, int depth, herd_desc_type type) {
    if (type == HERD_DESC_CONST) {
        float value = parse_factor(p);
        int dim = parse_int(p, 1, HERD_MAX_DIM);
        return alone(p, (herd_desc){.type = type, .value = value, .dim = dim});
    }
    if (type == HERD_DESC_NODE) {
        float factor = parse_factor(p);
        herd_descriptor arg = parse(p, depth);
        HERD_EACH (part, arg)
            scale(p, part, factor);
        return arg;
    }
    if (type < HERD_DESC_NODE || type == HERD_DESC_SWITCH)
        return parse_join(p, depth, type);
    herd_descriptor arg = parse(p, depth);
    herd_desc function = parse_index_change(p, type);
    HERD_EACH (part, arg)
        sink(p, part, function);
    return arg;
}

static herd_descriptor parse(parser *p, int depth) {
    const char *word = peek_word(p);
    if (depth > HERD_MAX_NESTING)
        herd_fail(p->cx, "the descriptor is nested more than %d deep", HERD_MAX_NESTING);
    if (!*word)
        refuse(p, "a node or a function");
    if (herd_error(p->cx))
        return (herd_descriptor){0};
    p->at += strlen(word);
    if (!accept(p, '(')) {
        int node = herd_name_map_find(p->nodes, word);
        if (node < 0)
            herd_fail(p->cx, "there is no input, component or dim-range node '%.60s'", word);
        return alone(p, (herd_desc){.type = HERD_DESC_NODE, .node = node, .value = 1});
    }
    int type = 0;
    while (type < HERD_LEN(function_names) && strcmp(word, function_names[type]) != 0)
        type++;
    herd_descriptor result = {0};
    if (type < HERD_LEN(function_names))
        result = parse_call(p, depth + 1, type);
    else if (!strcmp(word, "Append"))
        result = parse_append(p, depth + 1);
    else
        herd_fail(p->cx, "descriptors have no function '%.60s'", word);
    expect(p, ')');
    return result;
}

herd_descriptor herd_descriptor_parse(herd_ctx *cx, const char *text, const herd_name_map *nodes) {
    herd_ctx *scratch = herd_ctx_new(cx);
    parser p = {.cx = scratch, .scratch = scratch, .at = text, .nodes = nodes};
    herd_descriptor result = parse(&p, 0);
    if (!accept(&p, '\0'))
        refuse(&p, "the end of the descriptor");
    result = herd_error(cx) ? (herd_descriptor){0} : herd_descriptor_copy(cx, result);
    herd_ctx_free(scratch);
    return result;
}

static herd_descriptor args_of(const herd_desc *d) {
    return (herd_descriptor){d->args, d->count, d->count};
}

herd_descriptor herd_descriptor_copy(herd_ctx *cx, herd_descriptor descriptor) {
    if (!descriptor.n)
        return (herd_descriptor){0};
    descriptor.v = herd_memdup(cx, descriptor.v, (size_t)descriptor.n * sizeof(herd_desc));
    descriptor.capacity = descriptor.n;
    HERD_EACH (d, descriptor)
        d->args = herd_descriptor_copy(cx, args_of(d)).v;
    return descriptor;
}

void herd_descriptor_shift(herd_ctx *cx, herd_descriptor descriptor, int t, int x) {
    parser p = {.cx = cx};
    HERD_EACH (part, descriptor)
        sink(&p, part, (herd_desc){.type = HERD_DESC_OFFSET, .t = t, .x = x});
}

void herd_descriptor_visit(herd_descriptor descriptor, void (*visit)(herd_desc *leaf, void *arg),
                           void *arg) {
    HERD_EACH (d, descriptor) {
        if (d->type == HERD_DESC_NODE)
            visit(d, arg);
        herd_descriptor_visit(args_of(d), visit, arg);
    }
}

static void print_list(herd_text *text, herd_descriptor list, const char *const *names) {
    HERD_EACH (d, list) {
        if (d > list.v)
            herd_text_printf(text, ", ");
        if (d->type == HERD_DESC_NODE && d->value == 1) {
            herd_text_printf(text, "%s", names[d->node]);
            continue;
        }
        herd_text_printf(text, "%s(", function_names[d->type]);
        print_list(text, args_of(d), names);
        if (d->type == HERD_DESC_NODE)
            herd_text_printf(text, "%g, %s", d->value, names[d->node]);
        else if (d->type == HERD_DESC_CONST)
            herd_text_printf(text, "%g, %d", d->value, d->dim);
        else if (d->type == HERD_DESC_OFFSET && d->x)
            herd_text_printf(text, ", %d, %d", d->t, d->x);
        else if (d->type == HERD_DESC_OFFSET || d->type == HERD_DESC_ROUND)
            herd_text_printf(text, ", %d", d->t);
        else if (d->type == HERD_DESC_REPLACE_T)
            herd_text_printf(text, ", t, %d", d->t);
        else if (d->type == HERD_DESC_REPLACE_X)
            herd_text_printf(text, ", x, %d", d->x);
        herd_text_printf(text, ")");
    }
}

void herd_descriptor_print(herd_text *text, herd_descriptor descriptor, const char *const *names) {
    herd_text_printf(text, "%s", descriptor.n > 1 ? "Append(" : "");
    print_list(text, descriptor, names);
    herd_text_printf(text, "%s", descriptor.n > 1 ? ")" : "");
}
