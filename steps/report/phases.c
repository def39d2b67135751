#include "steps/report/phases.h"

#include <math.h>
#include <stdlib.h>

#include "steps/report/log_file.h"

typedef struct {
    double start, end;
} job;

typedef HERD_LIST(job) jobs;

static void add_job(herd_ctx *cx, jobs *all, const char *folder, const char *name) {
    herd_ctx *own = herd_ctx_new(cx);
    const char *text = herd_read_log_file(own, herd_format(own, "%s/%s", folder, name));
    double start = herd_log_start(text), seconds = herd_number_after(text, "# Accounting: time=");
    if (isfinite(start) && seconds >= 0)
        *HERD_PUSH(cx, *all) = (job){start, start + seconds};
    herd_ctx_free(own);
}

static void add_folder(herd_ctx *cx, jobs *all, const char *folder) {
    herd_strings names = herd_names_in(cx, folder, "*.log");
    HERD_EACH (name, names)
        add_job(cx, all, folder, *name);
}

static int by_start(const void *a, const void *b) {
    double x = ((const job *)a)->start, y = ((const job *)b)->start;
    return (x > y) - (x < y);
}

/* A short time between jobs is the script's own work. A long one is taken for a pause. */
static double seconds_of(jobs all) {
    if (!all.n)
        return NAN;
    qsort(all.v, all.n, sizeof *all.v, by_start);
    double seconds = 0, end = all.v->start;
    HERD_EACH (j, all) {
        if (j->start > end + HERD_LONGEST_IDLE_SECONDS)
            end = j->start;
        seconds += fmax(j->end - end, 0);
        end = fmax(end, j->end);
    }
    return seconds;
}

double herd_seconds_of_logs(herd_ctx *cx, const char *folder) {
    jobs all = {0};
    add_folder(cx, &all, folder);
    return seconds_of(all);
}

#define PREPARING \
    "@(prepare|nnet_init|init_m*|add_first_layer|acc_pdf*|sum_pdf_counts|get_lda_stats*|" \
    "sum_transform_stats|get_transform|make_phone_lm|make_den_fst).log"
#define COMBINING \
    "@(combine|compute_prob_*.@(combined|final)|get_post.*|vector_sum.*|adjust_priors.*).log"

herd_phases herd_phases_read(herd_ctx *cx, const char *dir) {
    jobs preparing = {0}, combining = {0};
    const char *folder = herd_format(cx, "%s/log", dir);
    herd_strings names = herd_names_in(cx, folder, PREPARING);
    HERD_EACH (name, names)
        add_job(cx, &preparing, folder, *name);
    add_folder(cx, &preparing, herd_format(cx, "%s/egs/log", dir));
    names = herd_names_in(cx, folder, COMBINING);
    HERD_EACH (name, names)
        add_job(cx, &combining, folder, *name);
    return (herd_phases){seconds_of(preparing), seconds_of(combining)};
}
