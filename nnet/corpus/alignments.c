#include "corpus/alignments.h"

#include <pthread.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "corpus/labels.h"
#include "hmm/transition_model.h"
#include "io/table.h"
#include "os/thread_pool.h"

enum { MOST_PARTS = 1000000 };

typedef struct {
    int utterance;
    herd_record record;
} aligned;

typedef struct {
    herd_ctx *cx; /* It has an outcome of its own. */
    const char *path;
    HERD_LIST(aligned) found;
    double *counts;
} part;

typedef struct {
    herd_record_source source;
    const char *folder;
    const herd_data_dir *data; /* NULL when only the transitions are counted. */
    herd_ints pdfs;            /* Of each transition-id. */
    int pdf_count;
    HERD_LIST(part) parts;

    pthread_mutex_t lock;
    bool loaded;
    herd_record *records;
    const char *damage; /* The failure of the first part that had one, or NULL. */
} alignments;

static void add_alignment(const alignments *a, part *p, const char *key, herd_ints labels) {
    HERD_EACH (label, labels) {
        if (*label < 1 || *label >= a->pdfs.n) {
            herd_fail(p->cx, "%s: %s has the transition-id %d, but %s/final.mdl has %d", p->path,
                      key, *label, a->folder, a->pdfs.n - 1);
            return;
        }
        p->counts[*label]++;
        *label = a->pdfs.v[*label];
    }
    int utterance = a->data && labels.n ? herd_data_dir_find(a->data, key) : -1;
    if (utterance < 0)
        return;
    herd_record record = herd_label_record(p->cx, labels);
    record.info.cols = a->pdf_count;
    *HERD_PUSH(p->cx, p->found) = (aligned){utterance, record};
}

static void read_part(void *arg, int number) {
    const alignments *a = arg;
    part *p = &a->parts.v[number];
    herd_ctx *cx = herd_ctx_new(p->cx);
    p->counts = HERD_NEW(p->cx, double, a->pdfs.n);
    const char *rspecifier =
                   herd_format(cx, "ark:gunzip -c -- %s |", herd_shell_quote(cx, p->path)),
               *key;
    herd_table_reader *table = herd_table_open(cx, rspecifier, &herd_ints_values);
    for (herd_ints labels; !herd_error(cx) && (key = herd_table_next(table, &labels));)
        add_alignment(a, p, key, labels);
    herd_ctx_free(cx);
}

/* gunzip finds damage only at the end of a file, so nothing of a damaged part is trusted. */
static void read_parts(alignments *a) {
    herd_parallel_for(herd_cpu_count(), read_part, a, a->parts.n);
    HERD_EACH (p, a->parts) {
        if (herd_error(p->cx))
            a->damage = a->damage ? a->damage : herd_error(p->cx);
        else
            HERD_EACH (found, p->found)
                a->records[found->utterance] = found->record;
    }
}

static void load(alignments *a) {
    pthread_mutex_lock(&a->lock);
    if (!a->loaded)
        read_parts(a);
    a->loaded = true;
    pthread_mutex_unlock(&a->lock);
}

static herd_record read_record(herd_record_source *self, void *state, herd_ctx *cx, int utterance) {
    (void)state;
    alignments *a = (alignments *)self;
    load(a);
    if (!a->records[utterance].info.size && a->damage)
        herd_fail(cx, "it has no alignment in the undamaged parts of %s (%s)", a->folder,
                  a->damage);
    else if (!a->records[utterance].info.size)
        herd_fail(cx, "it has no alignment in %s", a->folder);
    return a->records[utterance];
}

static alignments *open_folder(herd_ctx *cx, const char *folder) {
    alignments *a = HERD_NEW(cx, alignments, 1);
    *a = (alignments){.folder = folder, .lock = PTHREAD_MUTEX_INITIALIZER};
    const char *path = herd_format(cx, "%s/num_jobs", folder);
    herd_strings lines = herd_clean_lines(cx, herd_read_text_file(cx, path));
    int count = 0;
    if (!lines.n || !herd_parse_int(lines.v[0], &count) || count < 1 || count > MOST_PARTS)
        herd_fail(cx, "%s holds no number of jobs", path);
    herd_transition_model model =
        herd_transition_model_load(cx, herd_format(cx, "%s/final.mdl", folder));
    a->pdfs = herd_transition_pdfs(cx, &model);
    a->pdf_count = herd_transition_model_pdf_count(&model);
    for (int i = 1; i <= count && !herd_error(cx); i++)
        *HERD_PUSH(cx, a->parts) =
            (part){.cx = herd_ctx_apart(cx), .path = herd_format(cx, "%s/ali.%d.gz", folder, i)};
    return a;
}

static void add_files(herd_ctx *cx, herd_record_source *source, const alignments *a) {
    herd_version_add_file(source, herd_format(cx, "%s/final.mdl", a->folder));
    HERD_EACH (p, a->parts)
        herd_version_add_file(source, p->path);
}

herd_record_source *herd_alignment_source(herd_ctx *cx, const char *folder,
                                          const herd_data_dir *data) {
    alignments *a = open_folder(cx, folder);
    a->data = data;
    a->records = HERD_NEW(cx, herd_record, data->feats.n);
    a->source = (herd_record_source){
        .name = folder, .count = data->feats.n, .costly = true, .read = read_record};
    herd_version_add_text(&a->source, "alignments");
    add_files(cx, &a->source, a);
    HERD_EACH (line, data->feats)
        herd_version_add_text(&a->source, line->key);
    return &a->source;
}

/* The counts are a table of one record, so that the cache spares later runs the alignments. */
typedef struct {
    herd_record_source source;
    alignments *alignments;
    double max_damaged;
} count_source;

static herd_record read_counts(herd_record_source *self, void *state, herd_ctx *cx, int record) {
    (void)state, (void)record;
    const count_source *s = (const count_source *)self;
    alignments *a = s->alignments;
    load(a);
    double *counts = HERD_NEW(cx, double, a->pdfs.n);
    int damaged = 0;
    HERD_EACH (p, a->parts) {
        if (herd_error(p->cx) && ++damaged > s->max_damaged * a->parts.n)
            herd_fail(cx, "%s", herd_error(p->cx));
        else if (herd_error(p->cx))
            HERD_WARN("Not counting the alignments of a damaged file: %s", herd_error(p->cx));
        for (int i = 0; i < a->pdfs.n && !herd_error(p->cx); i++)
            counts[i] += p->counts[i];
    }
    return (herd_record){{.rows = 1, .cols = a->pdfs.n, .size = a->pdfs.n * sizeof *counts},
                         counts};
}

herd_dvec herd_count_transitions(herd_ctx *parent, const char *folder, herd_record_source *known,
                                 double max_damaged) {
    herd_ctx *cx = herd_ctx_new(parent);
    alignments *a = known ? (alignments *)known : open_folder(cx, folder);
    count_source s = {{.name = folder, .count = 1, .read = read_counts}, a, max_damaged};
    herd_version_add_text(&s.source, herd_format(cx, "transition counts %g", max_damaged));
    add_files(cx, &s.source, a);
    herd_dvec counts = herd_dvec_new(parent, a->pdfs.n);
    if (!herd_error(cx)) {
        if (herd_records_want_cache(&s.source))
            herd_records_fetch(&s.source, NULL, (herd_fetch_progress){0});
        const char *why;
        herd_record record = herd_record_read(herd_record_reader_open(cx, &s.source), 0, &why);
        if (why)
            herd_fail(cx, "%s", why);
        else
            memcpy(counts.v, record.bytes, HERD_MIN(record.info.size, counts.n * sizeof *counts.v));
    }
    herd_ctx_free(cx);
    return counts;
}
