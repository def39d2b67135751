/* Says beforehand how much room a stage will take. The corpus is judged by a few utterances. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "corpus/scp_source.h"
#include "corpus/survey.h"
#include "io/cache_dir.h"
#include "steps/train/prepare/preparation.h"

typedef struct {
    double utterances, frames;
    int dim;
} table_size;

/* What cannot be read counts for nothing here. The stage itself will report it. */
static table_size sample_table(const char *scp) {
    enum { SAMPLES = 12 };
    herd_ctx *cx = herd_ctx_new(NULL);
    herd_scp lines = herd_load_scp(cx, scp);
    herd_place_reader *reader = herd_place_reader_new(cx, &herd_general_matrix_values);
    table_size size = {.utterances = lines.n};
    for (int i = 0; i < SAMPLES && lines.n; i++) {
        const char *place = lines.v[(int64_t)lines.n * (2 * i + 1) / 2 / SAMPLES].place;
        const herd_general_matrix *m = herd_read_place(reader, herd_ctx_apart(cx), place);
        if (m) {
            size.frames += (double)m->rows * lines.n / SAMPLES;
            size.dim = m->cols;
        }
    }
    herd_ctx_free(cx);
    return size;
}

static table_size sample_features(const herd_preparation *p) {
    return sample_table(herd_format(p->cx, "%s/feats.scp", p->opt->feat_dir));
}

static const char *size_text(herd_ctx *cx, double bytes) {
    return bytes < 1e9 ? herd_format(cx, "%.0f MB", ceil(bytes / 1e6))
                       : herd_format(cx, "%.1f GB", bytes / 1e9);
}

void herd_say_room_for_corpus(const herd_preparation *p, const herd_corpus *corpus) {
    double bytes = herd_corpus_cache_estimate(corpus), cap = herd_cache_size_limit();
    if (!(bytes > 0))
        return;
    printf("The corpus takes about %s in the cache of each PC, %s", size_text(p->cx, bytes),
           herd_cache_dir_path(p->cx));
    if (bytes > cap)
        printf(". HERD_CACHE_GB allows %g GB, so jobs will read the rest from the data folder",
               cap / 1e9);
    printf("\n");
}

/* AN4 takes from 2.3 to 6.5 bytes for each frame. */
const char *herd_room_for_supervision(const herd_preparation *p) {
    enum { BYTES_PER_FRAME = 7 };
    return size_text(p->cx, sample_features(p).frames * BYTES_PER_FRAME);
}

/* Kaldi compresses each matrix of an example: to a byte a value and 8 bytes a column, or to 2 bytes
 * a value if it has few rows. */
static double compressed_bytes(double rows, int dim) {
    return dim * (rows > 8 ? rows + 8 : 2 * rows);
}

static double archive_bytes(const herd_preparation *p) {
    enum { TOKEN_BYTES = 200, LABEL_BYTES = 23, SUPERVISION_BYTES = 25 };
    const herd_train_options *opt = p->opt;
    table_size features = sample_features(p);
    if (!features.frames)
        return 0;
    double width = opt->flat_start ? features.frames / features.utterances
                                   : fmax(strtod(herd_egs_width(p), NULL), 1);
    herd_egs_context context = herd_egs_context_of(p);
    double each =
        TOKEN_BYTES + compressed_bytes(context.left + width + context.right, features.dim);
    if (*opt->ivector_dir)
        each += compressed_bytes(
            1, sample_table(herd_format(p->cx, "%s/ivector_online.scp", opt->ivector_dir)).dim);
    if (opt->raw && opt->dense_targets)
        each += compressed_bytes(width, sample_table(opt->targets).dim);
    else
        each += width * (opt->driver == HERD_CHAIN ? SUPERVISION_BYTES : LABEL_BYTES);
    return each * features.frames / width;
}

/* The scripts write every example twice, and remove the first copies only after shuffling all. */
void herd_say_room_for_archives(const herd_preparation *p) {
    double bytes = archive_bytes(p);
    if (!bytes || herd_error(p->cx))
        return;
    printf("The archives will take roughly %s in %s, and twice that while they are shuffled",
           size_text(p->cx, bytes), p->opt->egs_dir);
    struct statvfs disk;
    if (statvfs(p->opt->egs_dir, &disk) == 0 || statvfs(p->opt->dir, &disk) == 0)
        printf(". Its disk has %s free",
               size_text(p->cx, (double)disk.f_bavail * (double)disk.f_frsize));
    printf("\n");
}
