#include "corpus/held_out.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_map.h"
#include "base/text.h"
#include "os/file.h"

enum { USUAL_SUBSET = 300 };

typedef struct {
    char key[24];
    int item;
} drawn;

static int by_key(const void *a, const void *b) {
    return strcmp(((const drawn *)a)->key, ((const drawn *)b)->key);
}

/* Kaldi's shuffle_list.pl gives each line a number from Perl's generator, which is drand48 with the
 * seed 0, and sorts by those numbers as text. */
static herd_ints shuffled(herd_ctx *cx, herd_ints items) {
    unsigned short state[3] = {0x330e, 0, 0};
    drawn *all = HERD_NEW(cx, drawn, items.n);
    for (int i = 0; i < items.n; i++) {
        (void)snprintf(all[i].key, sizeof all[i].key, "%.15g", erand48(state));
        all[i].item = items.v[i];
    }
    qsort(all, items.n, sizeof *all, by_key);
    for (int i = 0; i < items.n; i++)
        items.v[i] = all[i].item;
    herd_release(all);
    return items;
}

static herd_ints those_marked(herd_ctx *cx, const bool *marks, int count, bool wanted) {
    herd_ints items = {0};
    for (int i = 0; i < count; i++)
        if (marks[i] == wanted)
            *HERD_PUSH(cx, items) = i;
    return items;
}

/* Marks `wanted` of the utterances that are not in `excluded`. */
static bool *draw(herd_ctx *cx, const bool *excluded, int count, int wanted) {
    herd_ints order = shuffled(cx, those_marked(cx, excluded, count, false));
    bool *marks = HERD_NEW(cx, bool, count);
    for (int i = 0; i < HERD_MIN(wanted, order.n); i++)
        marks[order.v[i]] = true;
    return marks;
}

static int by_name_and_number(const void *left, const void *right) {
    const herd_name_entry *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : a->number - b->number;
}

/* For each utterance, the first one that utt2uniq makes a version of the same original. */
static int *find_originals(herd_ctx *cx, const herd_data_dir *data, const char *utt2uniq) {
    const char **names = herd_data_dir_column(cx, data, utt2uniq);
    int count = data->feats.n, *first = HERD_NEW(cx, int, count);
    herd_name_entry *sorted = HERD_NEW(cx, herd_name_entry, count);
    for (int i = 0; i < count; i++)
        sorted[i] = (herd_name_entry){names[i] ? names[i] : data->feats.v[i].key, i};
    qsort(sorted, count, sizeof *sorted, by_name_and_number);
    for (int i = 0; i < count; i++) {
        bool same = i > 0 && !strcmp(sorted[i].name, sorted[i - 1].name);
        first[sorted[i].number] = same ? first[sorted[i - 1].number] : sorted[i].number;
    }
    return first;
}

/* The chain script draws originals until their versions are enough. */
static bool *draw_originals(herd_ctx *cx, const int *first, int count, int wanted) {
    int *versions = HERD_NEW(cx, int, count);
    herd_ints originals = {0};
    for (int i = 0; i < count; i++)
        if (!versions[first[i]]++)
            *HERD_PUSH(cx, originals) = i;
    originals = shuffled(cx, originals);
    bool *marks = HERD_NEW(cx, bool, count);
    for (int i = 0; i < originals.n && wanted > 0; wanted -= versions[originals.v[i++]])
        marks[originals.v[i]] = true;
    return marks;
}

static bool *read_list(herd_ctx *cx, const herd_data_dir *data, const char *path) {
    bool *marks = HERD_NEW(cx, bool, data->feats.n);
    herd_in *in = herd_in_open_raw(cx, path);
    herd_skip_bom(in);
    for (char *line; (line = herd_read_line(in));) {
        char *key = herd_trim(line);
        key[strcspn(key, " \t")] = '\0';
        int utterance = herd_data_dir_find(data, key);
        if (utterance >= 0)
            marks[utterance] = true;
        else if (*key)
            herd_fail(cx, "%s has %s, which is not in %s/feats.scp", path, key, data->path);
    }
    herd_in_close(in);
    return marks;
}

static bool *choose_valid(herd_ctx *cx, const herd_corpus *corpus, int wanted) {
    const herd_data_dir *data = &corpus->data;
    int count = data->feats.n;
    bool listed = *corpus->options.valid_list, chain = corpus->label_type->kind == HERD_CHAIN_EGS;
    if (!listed && count <= (chain ? 2 * (int64_t)wanted - 1 : 4 * (int64_t)wanted))
        herd_fail(cx,
                  "%s has %d utterances, which are too few to hold out %d. Give fewer, as in "
                  "--egs.opts \"--num-utts-subset %d\"",
                  data->path, count, wanted, HERD_MAX(count / 10, 1));
    const char *utt2uniq = herd_format(cx, "%s/utt2uniq", data->path);
    const int *first = herd_exists(utt2uniq) ? find_originals(cx, data, utt2uniq) : NULL;
    bool *marks = listed           ? read_list(cx, data, corpus->options.valid_list)
                  : first && chain ? draw_originals(cx, first, count, wanted)
                                   : draw(cx, HERD_NEW(cx, bool, count), count, wanted);
    for (int i = 0; first && i < count; i++)
        marks[first[i]] |= marks[i];
    for (int i = 0; first && i < count; i++)
        marks[i] = marks[first[i]];
    return marks;
}

void herd_choose_held_out(herd_ctx *cx, const herd_corpus *corpus, herd_corpus_index *index) {
    const herd_corpus_options *o = &corpus->options;
    herd_ctx *scratch = herd_ctx_new(cx);
    int count = corpus->data.feats.n;
    int usual = o->subset_utts >= 0 ? o->subset_utts : HERD_MIN(USUAL_SUBSET, (count + 9) / 10);
    const bool *valid = choose_valid(scratch, corpus, o->valid_utts < 0 ? usual : o->valid_utts);
    const bool *train = draw(scratch, valid, count, o->train_utts < 0 ? usual : o->train_utts);
    index->valid = those_marked(cx, valid, count, true);
    index->train_subset = those_marked(cx, train, count, true);
    herd_ctx_free(scratch);
}
