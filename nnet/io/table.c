/* Reads Kaldi's tables, in order and by key. */
#include "io/table.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "io/matrix.h"
#include "io/scp.h"

struct herd_table_reader {
    herd_ctx *cx;
    const herd_value_type *type;
    herd_specifier spec;
    /* Values are read in a context with an outcome of its own, so that the modifier `p` can forgive
     * a failure. It owns .data and the contexts of the values. */
    herd_ctx *work;
    herd_in *data, *list;
    herd_ctx *value, *line; /* These own the last value and its line of the scp file. */
    bool ended;
    char key[HERD_MAX_TOKEN + 1], good_key[HERD_MAX_TOKEN + 1];
};

static void free_work(void *self) {
    herd_ctx_free(((herd_table_reader *)self)->work);
}

static void start_work(herd_table_reader *t) {
    herd_ctx_free(t->work);
    t->work = herd_ctx_new(NULL);
    t->value = NULL;
    t->data = NULL;
}

/* Passes a failure on, or forgives it. True if there was none. */
static bool check_work(herd_table_reader *t, const char *where) {
    const char *error = herd_error(t->work);
    if (error && t->spec.permissive)
        HERD_WARN("Going on, as the modifier p asks, after: %s%s", error, where);
    else if (error)
        herd_fail(t->cx, "%s%s", error, where);
    return !error;
}

static herd_table_reader *new_table(herd_ctx *cx, const char *rspecifier,
                                    const herd_value_type *type) {
    herd_table_reader *t = HERD_NEW(cx, herd_table_reader, 1);
    *t = (herd_table_reader){.cx = cx, .type = type};
    start_work(t);
    herd_defer(cx, free_work, t);
    if (!herd_parse_specifier(herd_strdup(cx, rspecifier), &t->spec) || t->spec.ark == t->spec.scp)
        herd_fail(cx, "'%s' is not a table to read: it must start with ark: or scp:", rspecifier);
    if (t->spec.ark && !herd_error(cx)) {
        t->data = herd_in_open_raw(t->work, t->spec.target);
        if (herd_error(t->work))
            herd_fail(cx, "%s", herd_error(t->work));
    }
    return t;
}

herd_table_reader *herd_table_open(herd_ctx *cx, const char *rspecifier,
                                   const herd_value_type *type) {
    herd_table_reader *t = new_table(cx, rspecifier, type);
    if (t->spec.scp)
        t->list = herd_in_open_raw(cx, t->spec.target);
    return t;
}

void herd_table_use_cache(herd_table_reader *t) {
    if (t->data)
        herd_in_use_cache(t->data);
}

static void read_value(herd_table_reader *t, void *value) {
    herd_ctx_free(t->value);
    t->data->cx = t->value = herd_ctx_new(t->work);
    herd_read_mark(t->data);
    t->type->read(t->data, value);
    t->data->cx = t->work;
}

static bool read_from_place(herd_table_reader *t, const char *key, const char *place, void *value) {
    char *name = herd_strdup(t->cx, place), *range = herd_split_range(name);
    if (!t->data || herd_error(t->work) || !herd_in_reuse(t->data, name)) {
        start_work(t);
        t->data = herd_in_open_raw(t->work, name);
    }
    read_value(t, value);
    if (herd_parse_name(name, false).offset < 0)
        herd_in_close(t->data);
    if (range && !t->type->select)
        herd_fail(t->work, "%s: this kind of value cannot have a range", place);
    else if (range && !herd_error(t->work))
        t->type->select(t->value, value, range);
    herd_release(name);
    return !herd_error(t->work) ||
           check_work(t, herd_format(t->work, " (for the key %s of %s)", key, t->spec.target));
}

static const char *next_in_scp(herd_table_reader *t, void *value) {
    for (;;) {
        herd_ctx_free(t->line);
        t->list->cx = t->line = herd_ctx_new(t->cx);
        herd_scp_line line = herd_read_scp_line(t->list);
        t->list->cx = t->cx;
        if (!line.key || read_from_place(t, line.key, line.place, value))
            return line.key;
    }
}

static const char *next_in_archive(herd_table_reader *t, void *value) {
    herd_in *in = t->data;
    in->binary = false;
    herd_skip_bom(in);
    bool more = herd_peek(in) != EOF;
    long long start = herd_in_offset(in);
    if (more) {
        memcpy(t->good_key, t->key, strlen(t->key) + 1);
        memccpy(t->key, herd_read_token(in), '\0', sizeof t->key);
        read_value(t, value);
    }
    if (!herd_error(t->work))
        return more ? t->key : NULL;
    const char *good = more ? t->good_key : t->key;
    if (*good)
        check_work(t, herd_format(t->work,
                                  " (the last good key is %s; what follows it starts at "
                                  "byte %lld)",
                                  good, start));
    else
        check_work(t, more ? " (in the first entry)" : "");
    return NULL;
}

const char *herd_table_next(herd_table_reader *t, void *value) {
    if (t->ended || herd_error(t->cx))
        return NULL;
    const char *key = t->list ? next_in_scp(t, value) : next_in_archive(t, value);
    t->ended = !key;
    return key;
}

herd_in *herd_table_archive(herd_table_reader *t) {
    return t->list ? NULL : t->data;
}

void herd_table_skip_to(herd_table_reader *t, int64_t offset, const char *key) {
    herd_in_seek(t->data, offset, HERD_MAX_TOKEN);
    memccpy(t->key, key, '\0', sizeof t->key);
}

void herd_table_close(herd_table_reader *t) {
    t->ended = true;
    if (t->list)
        herd_in_close(t->list);
    if (t->data && !herd_error(t->work) && !herd_error(t->cx)) {
        herd_in_close(t->data);
        check_work(t, "");
    }
}

typedef struct {
    const char *key;
    void *value;
} entry;

struct herd_lookup {
    herd_table_reader *table;
    herd_scp scp;
    entry last;        /* The last entry that was read. */
    void *earlier;     /* A search tree of all entries read, unless they cannot be wanted again. */
    const char *asked; /* The key of the last call. */
};

static int by_key(const void *a, const void *b) {
    return strcmp(((const entry *)a)->key, ((const entry *)b)->key);
}

static void keep(void *owned_by_context) {
    (void)owned_by_context;
}

static void free_tree(void *self) {
    tdestroy(((herd_lookup *)self)->earlier, keep);
}

herd_lookup *herd_lookup_open(herd_ctx *cx, const char *rspecifier, const herd_value_type *type) {
    herd_lookup *lookup = HERD_NEW(cx, herd_lookup, 1);
    lookup->table = new_table(cx, rspecifier, type);
    lookup->last.value = herd_alloc(cx, 1, type->size);
    if (lookup->table->spec.scp)
        lookup->scp = herd_load_scp(cx, lookup->table->spec.target);
    herd_defer(cx, free_tree, lookup);
    return lookup;
}

static void replace(herd_ctx *cx, const char **text, const char *by) {
    herd_release((char *)*text);
    *text = by ? herd_strdup(cx, by) : NULL;
}

static const void *find_in_scp(herd_lookup *lookup, const char *key) {
    entry *last = &lookup->last;
    if (last->key && !strcmp(last->key, key))
        return last->value;
    const char *place = herd_scp_find(&lookup->scp, key);
    bool found = place && read_from_place(lookup->table, key, place, last->value);
    replace(lookup->table->cx, &last->key, found ? key : NULL);
    return found ? last->value : NULL;
}

static void remember_last(herd_lookup *lookup) {
    herd_table_reader *t = lookup->table;
    entry *kept = HERD_NEW(t->value, entry, 1);
    kept->key = herd_strdup(t->value, t->key);
    kept->value = herd_memdup(t->value, lookup->last.value, t->type->size);
    t->value = NULL;
    entry **found = tsearch(kept, &lookup->earlier, by_key);
    if (!found || *found != kept)
        herd_fail(t->cx, "%s: %s: %s", t->data->name, t->key,
                  found ? "the key occurs twice" : "not enough memory");
}

static void read_next_entry(herd_lookup *lookup) {
    herd_table_reader *t = lookup->table;
    if (!(lookup->last.key = herd_table_next(t, lookup->last.value)))
        return;
    if (t->spec.sorted && strcmp(t->good_key, t->key) >= 0)
        herd_fail(t->cx, "%s: the modifier s says that it is sorted, but %s follows %s",
                  t->data->name, t->key, t->good_key);
    if (!t->spec.sorted || !t->spec.called_sorted)
        remember_last(lookup);
}

static const void *find_in_archive(herd_lookup *lookup, const char *key) {
    herd_table_reader *t = lookup->table;
    if (t->spec.sorted && t->spec.called_sorted) {
        if (lookup->asked && strcmp(lookup->asked, key) > 0)
            herd_fail(t->cx,
                      "%s: the modifier cs says that keys are wanted in order, but %s "
                      "follows %s",
                      t->data->name, key, lookup->asked);
        replace(t->cx, &lookup->asked, key);
    }
    entry **known = tfind(&(entry){key, NULL}, &lookup->earlier, by_key);
    if (known)
        return (*known)->value;
    for (; !herd_error(t->cx) && !t->ended; read_next_entry(lookup)) {
        int order = lookup->last.key ? strcmp(lookup->last.key, key) : -1;
        if (order == 0 || (order > 0 && t->spec.sorted))
            return order == 0 ? lookup->last.value : NULL;
    }
    return NULL;
}

const void *herd_lookup_find(herd_lookup *lookup, const char *key) {
    if (herd_error(lookup->table->cx))
        return NULL;
    return lookup->table->spec.scp ? find_in_scp(lookup, key) : find_in_archive(lookup, key);
}

void herd_lookup_close(herd_lookup *lookup) {
    herd_table_close(lookup->table);
}
