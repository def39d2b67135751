#include "corpus/cmvn.h"

#include <math.h>
#include <string.h>

#include "base/options.h"
#include "base/text.h"
#include "io/quartiles.h"

herd_cmvn_options herd_cmvn_options_parse(herd_ctx *cx, const char *text, bool online) {
    herd_cmvn_options o = {
        .means = true, .window = 600, .speaker_frames = 600, .global_frames = 200};
    const char *skipped = "";
    const herd_opt online_opts[] = {
        HERD_OPT("cmn-window", &o.window, ""),
        HERD_OPT("speaker-frames", &o.speaker_frames, ""),
        HERD_OPT("global-frames", &o.global_frames, ""),
    };
    const herd_opt opts[] = {
        HERD_OPT("norm-means", &o.means, ""),
        HERD_OPT("norm-vars", &o.variances, ""),
        HERD_OPT("skip-dims", &skipped, ""),
        HERD_GROUP(online_opts, online ? HERD_LEN(online_opts) : 0),
    };
    herd_strings words = herd_shell_words(cx, herd_format(cx, "apply-cmvn %s", text));
    *HERD_PUSH(cx, words) = NULL;
    if (!herd_error(cx))
        herd_parse_args_quietly(cx, (char **)words.v, opts, HERD_LEN(opts));
    herd_strings dims = *skipped ? herd_split(cx, skipped, ":") : (herd_strings){0};
    HERD_EACH (dim, dims)
        if (!herd_parse_int(*dim, HERD_PUSH(cx, o.skipped)))
            herd_fail(cx, "--skip-dims=%s is not a list such as 13:14:15", skipped);
    if (o.variances && !o.means)
        herd_fail(cx, "--norm-vars=true needs --norm-means=true");
    if (o.window < 1 || o.speaker_frames > o.window || o.global_frames > o.speaker_frames)
        herd_fail(cx, "--cmn-window must be positive and at least --speaker-frames, and that at "
                      "least --global-frames");
    return o;
}

void herd_check_cmvn_stats(herd_ctx *cx, const herd_cmvn_options *options, herd_dmat stats,
                           int cols) {
    if (stats.cols != cols + 1 || stats.rows < 1 + options->variances || stats.rows > 2)
        herd_fail(cx,
                  "CMVN statistics of %d rows and %d columns do not suit features of dimension %d",
                  stats.rows, stats.cols, cols);
    else if (!(stats.v[cols] >= 1))
        herd_fail(cx, "the CMVN statistics are of %g frames", stats.v[cols]);
    HERD_EACH (dim, options->skipped)
        if (*dim < 0 || *dim >= cols)
            herd_fail(cx, "--skip-dims has %d, but the features have dimension %d", *dim, cols);
}

/* A column's values become value * scale + offset. */
typedef struct {
    double scale, offset;
} column_map;

static void find_maps(const herd_cmvn_options *options, herd_dmat stats, column_map *maps) {
    const double smallest_variance = 1e-20;
    int cols = stats.cols - 1;
    for (int c = 0; c < cols; c++) {
        double mean = stats.v[c] / stats.v[cols], scale = 1;
        if (options->variances)
            scale = 1 / sqrt(fmax(stats.v[stats.cols + c] / stats.v[cols] - mean * mean,
                                  smallest_variance));
        maps[c] = (column_map){scale, -mean * scale};
    }
    HERD_EACH (dim, options->skipped)
        maps[*dim] = (column_map){1, 0};
}

static void map_row(float *row, const column_map *maps, int cols) {
    for (int c = 0; c < cols; c++)
        row[c] = (float)(row[c] * maps[c].scale + maps[c].offset);
}

/* The bytes lie between a column's quartiles, so it is enough to map those. */
static herd_general_matrix map_quartiles(herd_ctx *cx, const herd_general_matrix *m,
                                         const column_map *maps) {
    herd_quartiles *codes = herd_memdup(cx, m->data, herd_general_matrix_size(m));
    double(*values)[4] = herd_alloc(cx, m->cols, sizeof *values), low = INFINITY, high = -INFINITY,
    check = 0;
    for (int c = 0; c < m->cols; c++)
        for (int q = 0; q < 4; q++) {
            values[c][q] = herd_quartile_value(m, codes[c].at[q]) * maps[c].scale + maps[c].offset;
            low = fmin(low, values[c][q]);
            high = fmax(high, values[c][q]);
            check += values[c][q] * 0;
        }
    herd_general_matrix mapped = *m;
    mapped.data = codes;
    mapped.min = (float)low;
    mapped.range = high > low ? (float)(high - low) : 1;
    if (check != 0 || !isfinite(mapped.min + mapped.range)) {
        herd_fail(cx, "CMVN gives NaN or infinity");
        return (herd_general_matrix){0};
    }
    for (int c = 0; c < m->cols; c++)
        for (int q = 0; q < 4; q++)
            codes[c].at[q] =
                (uint16_t)lround(fmin((values[c][q] - low) / mapped.range, 1) * UINT16_MAX);
    return mapped;
}

herd_general_matrix herd_apply_cmvn(herd_ctx *cx, const herd_cmvn_options *options, herd_dmat stats,
                                    const herd_general_matrix *features) {
    herd_check_cmvn_stats(cx, options, stats, features->cols);
    if (herd_error(cx))
        return (herd_general_matrix){0};
    column_map *maps = HERD_NEW(cx, column_map, features->cols);
    find_maps(options, stats, maps);
    if (features->format == HERD_QUARTILES)
        return map_quartiles(cx, features, maps);
    herd_mat m = herd_decompress(cx, features);
    for (int r = 0; r < m.rows; r++)
        map_row(herd_at(m, r, 0), maps, m.cols);
    return herd_compress(cx, herd_arena_new(cx), m);
}

static void add_frame(herd_dmat stats, const float *frame, double weight) {
    int cols = stats.cols - 1;
    for (int c = 0; c < cols; c++) {
        stats.v[c] += weight * frame[c];
        stats.v[stats.cols + c] += weight * frame[c] * frame[c];
    }
    stats.v[cols] += weight;
}

void herd_add_cmvn_stats(herd_dmat stats, herd_mat features) {
    for (int r = 0; r < features.rows; r++)
        add_frame(stats, herd_at(features, r, 0), 1);
}

/* Adds up to `most` frames' worth of `prior` to statistics that have fewer than `window`. */
static void fill_up(herd_dmat stats, int window, herd_dmat prior, double most) {
    double frames = fmin(window - stats.v[stats.cols - 1], most);
    for (int i = 0; frames > 0 && i < prior.rows * prior.cols; i++)
        stats.v[i] += frames / prior.v[prior.cols - 1] * prior.v[i];
}

void herd_apply_online_cmvn(herd_ctx *cx, const herd_cmvn_options *options, herd_dmat global,
                            herd_dmat speaker, herd_mat features) {
    int cols = features.cols;
    herd_check_cmvn_stats(cx, options, global, cols);
    herd_general_matrix given = herd_plain(features);
    herd_mat raw = herd_decompress(cx, &given);
    herd_dmat window = herd_dmat_new(cx, 2, cols + 1), stats = herd_dmat_new(cx, 2, cols + 1);
    column_map *maps = HERD_NEW(cx, column_map, cols);
    for (int t = 0; t < features.rows && !herd_error(cx); t++) {
        add_frame(window, herd_at(raw, t, 0), 1);
        if (t >= options->window)
            add_frame(window, herd_at(raw, t - options->window, 0), -1);
        memcpy(stats.v, window.v, (size_t)2 * stats.cols * sizeof *stats.v);
        fill_up(stats, options->window, speaker, fmin(options->speaker_frames, speaker.v[cols]));
        fill_up(stats, options->window, global, options->global_frames);
        find_maps(options, stats, maps);
        map_row(herd_at(features, t, 0), maps, cols);
    }
}
