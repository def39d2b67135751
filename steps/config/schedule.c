#include "steps/config/schedule.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "corpus/source.h"
#include "model/computable.h"
#include "model/edit/edits.h"
#include "model/info.h"
#include "steps/config/egs_dir.h"

/* The time of an average that --fit-jobs allows for, in jobs: 0.5 s at 1 Gb beside a job of 0.7 s.
 */
#define SLOWEST_AVERAGE 0.75

static int jobs_at(const herd_train_options *opt, int iteration, int count) {
    double ideal = opt->first_jobs + (opt->last_jobs - opt->first_jobs) * (double)iteration / count;
    int step = ideal < opt->jobs_step ? 1 : opt->jobs_step;
    return (int)(0.5 + ideal / step) * step;
}

static herd_ints recipe_jobs(herd_ctx *cx, const herd_train_options *opt, int count) {
    herd_ints jobs = {0};
    while (jobs.n < count) {
        int next = jobs_at(opt, jobs.n, count);
        *HERD_PUSH(cx, jobs) = next;
    }
    return jobs;
}

/* Regroups the recipe's jobs. An iteration has as many as the recipe has at that point of the data,
 * rounded up to a multiple of the workers, but at most `most`. An untrained model does not bear a
 * high rate, so the first iterations double the recipe's first number until they get there. */
static herd_ints regroup(herd_ctx *cx, herd_ints recipe, int workers, int most) {
    herd_ints jobs = {0};
    int64_t total = 0, done = 0, passed = recipe.v[0];
    HERD_EACH (count, recipe)
        total += *count;
    for (int at = 0, limit = recipe.v[0]; done < total; limit = HERD_MIN(2 * limit, most)) {
        while (passed <= done)
            passed += recipe.v[++at];
        int count = herd_round_up(recipe.v[at], workers);
        if (limit < workers)
            count = HERD_MAX(limit, recipe.v[at]);
        done += *HERD_PUSH(cx, jobs) = (int)HERD_MIN(HERD_MIN(count, most), total - done);
    }
    return jobs;
}

/* The time that equal workers need for these iterations, counted in jobs. */
static double time_of(herd_ints jobs, int workers) {
    double time = 0;
    HERD_EACH (count, jobs)
        time += fmax((double)*count / workers, 1) + SLOWEST_AVERAGE;
    return time;
}

/* Fewer jobs at a time train better but average more often, so --fit-jobs takes the lowest limit
 * with which the run is no longer than the recipe's. */
static herd_ints fitted_jobs(herd_ctx *cx, herd_ints recipe, int workers, int most) {
    int highest = HERD_MIN(most, HERD_MAX(recipe.v[0], recipe.v[recipe.n - 1]));
    for (int limit = workers;; limit += workers) {
        herd_ints jobs = regroup(cx, recipe, workers, HERD_MIN(limit, most));
        if (limit >= highest || time_of(jobs, workers) <= time_of(recipe, workers))
            return jobs;
        herd_release(jobs.v);
    }
}

static herd_ints choose_models(herd_ctx *cx, const herd_schedule *s) {
    const herd_train_options *opt = s->options;
    int count = s->iterations.n, stride = 1;
    int last_jobs = opt->fitted_workers ? s->most_jobs : opt->last_jobs;
    double half_epoch = (double)opt->archives * s->views / last_jobs / 2;
    int span = HERD_MIN((int)half_epoch + 1, count / 2);
    if (span > opt->models_to_combine)
        stride = span / opt->models_to_combine;
    else
        span = HERD_MIN(opt->models_to_combine, count / 2);
    herd_ints chosen = {0};
    for (int i = count, first = count - span + 1; i == count || i >= first; i--)
        if (i == count || (i - first) % stride == 0)
            *HERD_PUSH(cx, chosen) = i;
    return chosen;
}

/* The proportion that `first,value@fraction,...,last` gives at a fraction of the run. */
static double dropout_at(herd_ctx *cx, const char *text, double fraction) {
    herd_strings points = herd_split(cx, text, ",");
    double from = 0, before = 0, result = 0;
    bool valid = points.n >= 2;
    for (int i = 0; i < points.n; i++) {
        herd_strings parts = herd_split(cx, points.v[i], "@");
        bool inner = i > 0 && i < points.n - 1;
        double at = inner ? 0.5 : i > 0, value = 0;
        valid &= herd_parse_double(parts.v[0], &value) && value >= 0 && value <= 1 &&
                 (parts.n == 1 || (parts.n == 2 && inner && herd_parse_double(parts.v[1], &at))) &&
                 at >= from;
        if (at <= fraction)
            result = value;
        else if (from <= fraction)
            result = before + (value - before) * (fraction - from) / (at - from);
        from = at;
        before = value;
    }
    if (!valid)
        herd_fail(cx,
                  "--trainer.dropout-schedule has '%s', but needs proportions at rising "
                  "fractions of the run, as in 0,0@0.2,0.5@0.5,0",
                  text);
    return result;
}

typedef struct {
    const char *pattern;
    double proportion;
} dropout;
typedef HERD_LIST(dropout) dropouts;

static dropouts dropouts_at(herd_ctx *cx, const herd_schedule *s, int iteration) {
    double fraction = (double)s->iterations.v[iteration].done / (double)s->planned;
    herd_strings rules = herd_split(cx, s->options->dropout, " ");
    dropouts all = {0};
    HERD_EACH (rule, rules) {
        const char *equals = strchr(*rule, '=');
        if (**rule)
            *HERD_PUSH(cx, all) = (dropout){equals ? herd_strndup(cx, *rule, equals - *rule) : "*",
                                            dropout_at(cx, equals ? equals + 1 : *rule, fraction)};
    }
    return all;
}

/* Max-change holds back jobs that have N times the rate. So with outer momentum they have sqrt(N)
 * times the rate, and the step and the momentum supply the other sqrt(N). The first iteration keeps
 * only its best job, and stays as it is. */
static herd_iteration iteration_of(const herd_train_options *opt, int jobs, int64_t done,
                                   double rate) {
    herd_iteration it = {.jobs = jobs, .done = done, .rate = rate, .job_rate = rate, .step = 1};
    if (opt->outer_momentum > 0 && done > 0) {
        it.job_rate = rate / sqrt(jobs);
        it.momentum = fmin(opt->outer_momentum, 1 - 1.0 / jobs);
        it.step = sqrt(jobs) * (1 - it.momentum);
    }
    return it;
}

herd_schedule herd_schedule_new(herd_ctx *cx, const herd_train_options *opt) {
    herd_schedule s = {opt, .views = herd_archive_views(opt)};
    double planned = floor(opt->epochs * ((double)opt->archives * s.views));
    double count = floor(2 * planned / (opt->first_jobs + opt->last_jobs));
    if (opt->last_jobs > (double)opt->archives * s.views)
        herd_fail(cx,
                  "%s has only enough archives for %d jobs at a time, not %d; lower "
                  "--trainer.optimization.num-jobs-final",
                  opt->egs_dir, opt->archives * s.views, opt->last_jobs);
    if (!(count >= 1 && count <= HERD_MAX_ITERATIONS))
        herd_fail(cx, "%g epochs make %g iterations, but a run has from 1 to %d", opt->epochs,
                  count, HERD_MAX_ITERATIONS);
    if (herd_error(cx))
        return s;
    s.planned = (int64_t)planned;
    herd_ints counts = recipe_jobs(cx, opt, (int)count);
    int most = (int)fmin(fmax((double)opt->archives * s.views, opt->first_jobs), INT32_MAX / 2);
    if (opt->fitted_workers)
        counts = fitted_jobs(cx, counts, opt->fitted_workers, most);
    for (int64_t done = 0; s.iterations.n < counts.n;) {
        int jobs = counts.v[s.iterations.n];
        s.most_jobs = HERD_MAX(s.most_jobs, jobs);
        double rate =
            opt->first_rate * exp((double)done * log(opt->last_rate / opt->first_rate) / planned);
        rate = jobs * (s.iterations.n + 1 < counts.n ? rate : opt->last_rate);
        *HERD_PUSH(cx, s.iterations) = iteration_of(opt, jobs, done, rate);
        done += jobs;
        if (1 - opt->proportional_shrink * rate <= 0.5)
            herd_fail(cx, "a proportional shrink of %g would halve the model in one iteration",
                      opt->proportional_shrink);
    }
    s.to_combine = choose_models(cx, &s);
    dropouts_at(cx, &s, 0);
    return s;
}

double herd_schedule_rounds(const herd_schedule *s, int first, int end, int workers) {
    double rounds = 0;
    for (int i = first; i < end; i++)
        rounds += fmax((double)s->iterations.v[i].jobs / workers, 1);
    return rounds;
}

bool herd_schedule_keeps_model(const herd_schedule *s, int iteration) {
    bool kept = !s->options->cleanup || iteration % s->options->preserve_interval == 0;
    HERD_EACH (combined, s->to_combine)
        kept |= *combined == iteration;
    return kept;
}

int herd_job_archive(const herd_schedule *s, int iteration, int job) {
    return (int)((s->iterations.v[iteration].done + job - 1) % s->options->archives) + 1;
}

/* The frame of each example that the job trains on or, for chain, the shift of its input. */
static int view_of(const herd_schedule *s, int iteration, int job) {
    int64_t pass = (s->iterations.v[iteration].done + job - 1) / s->options->archives;
    return (int)((pass + herd_job_archive(s, iteration, job)) % s->views);
}

/* The first iteration keeps only its best job, and takes smaller steps on smaller minibatches. */
static const char *minibatch_at(herd_ctx *cx, const herd_schedule *s, int iteration) {
    herd_text sizes = herd_text_new(cx);
    for (const char *at = s->options->minibatch; *at;) {
        char *end;
        long size = isdigit((unsigned char)*at) ? strtol(at, &end, 10) : -1;
        if (size < 0) {
            herd_text_add(&sizes, at++, 1);
            continue;
        }
        herd_text_printf(&sizes, "%ld", iteration || *end == '=' ? size : HERD_MAX(size / 2, 1));
        at = end;
    }
    return sizes.v;
}

static int seed_plus(const herd_train_options *opt, int64_t more) {
    return (int)((unsigned)opt->seed + (unsigned)more);
}

/* A corpus shuffles all of a job's examples, and an archive goes through the recipe's buffer. The
 * sample of a corpus that herd doctor uses has fewer archives than the schedule. */
static herd_filter *shuffled_egs(herd_ctx *cx, const herd_schedule *s, int iteration, int job,
                                 herd_copy_options copy) {
    const herd_train_options *opt = s->options;
    int archive = herd_job_archive(s, iteration, job);
    if (opt->corpus) {
        int64_t number = s->iterations.v[iteration].done + job - 1;
        herd_corpus_selection selection = {.archive =
                                               HERD_MIN(archive, opt->corpus->index.archives),
                                           .epoch = (int)(number / opt->archives / s->views),
                                           .seed = seed_plus(opt, number)};
        return herd_copy_filter(cx, herd_corpus_egs(cx, opt->corpus, selection), &copy);
    }
    herd_shuffle_options shuffle = {opt->shuffle_buffer, seed_plus(opt, iteration)};
    return herd_shuffle_filter(cx, herd_archive_egs(cx, opt, herd_format(cx, "%d", archive), copy),
                               &shuffle);
}

herd_filter *herd_job_egs(herd_ctx *cx, const herd_schedule *s, int iteration, int job) {
    const herd_train_options *opt = s->options;
    herd_copy_options copy = herd_copy_defaults();
    if (opt->driver == HERD_CHAIN) {
        copy.shift = view_of(s, iteration, job);
    } else if (herd_trains_frames(opt)) {
        copy.frames = HERD_ONE_FRAME;
        copy.frame = view_of(s, iteration, job);
    }
    herd_filter *egs = shuffled_egs(cx, s, iteration, job, copy);
    if (*opt->augmentation) {
        int seed = seed_plus(opt, s->iterations.v[iteration].done + job - 1);
        egs = herd_command_filter(
            cx, egs,
            herd_format(cx, "nnet3-egs-augment-image --srand=%d %s", seed, opt->augmentation));
    }
    return herd_merge_filter(cx, egs,
                             &(herd_merge_options){.sizes = minibatch_at(cx, s, iteration)});
}

herd_job_settings herd_job_settings_at(herd_ctx *cx, const herd_schedule *s, int iteration) {
    enum { BACKSTITCH_RAMP = 15 };
    const herd_train_options *opt = s->options;
    herd_train_settings train = herd_train_defaults();
    train.seed = seed_plus(opt, iteration);
    train.l2_factor = (float)(1.0 / s->iterations.v[iteration].jobs);
    train.max_param_change = (float)(opt->max_param_change / (iteration ? 1 : sqrt(2)));
    train.backstitch_scale = (float)opt->backstitch;
    if (opt->driver == HERD_CHAIN && iteration < BACKSTITCH_RAMP)
        train.backstitch_scale = (float)(opt->backstitch * iteration / BACKSTITCH_RAMP);
    return herd_job_settings_from(cx, opt, train);
}

herd_job_settings herd_job_settings_for(herd_ctx *cx, const herd_schedule *s, int iteration,
                                        const herd_nnet *net) {
    herd_job_settings settings = herd_job_settings_at(cx, s, iteration);
    int margin = s->options->margin, left = 0, right = 0, modulus;
    if (margin == HERD_NO_MARGIN)
        return settings;
    if (!herd_nnet_context(cx, net, &left, &right, &modulus))
        herd_fail(cx, "for a margin of derivatives, " HERD_NOT_SIMPLE);
    settings.train.min_deriv_time = -margin - left;
    settings.train.max_deriv_time_relative = margin + right;
    return settings;
}

void herd_schedule_tune(const herd_schedule *s, int iteration, herd_nnet *net) {
    herd_ctx *cx = herd_ctx_new(net->cx);
    dropouts all = dropouts_at(cx, s, iteration);
    herd_nnet_set_learning_rate(net, (float)s->iterations.v[iteration].job_rate);
    HERD_EACH (d, all)
        HERD_EACH (c, net->components)
            if (herd_component_dropout(*c) && herd_name_matches((*c)->name, d->pattern))
                *herd_component_dropout(*c) = (float)d->proportion;
    herd_ctx_free(cx);
}

double herd_schedule_shrink(const herd_schedule *s, int iteration, const herd_nnet *net) {
    const herd_train_options *opt = s->options;
    double scale = 1 - opt->proportional_shrink * s->iterations.v[iteration].rate;
    if (opt->shrink >= scale)
        return scale;
    if (iteration == 0 || (net && herd_nnet_saturation(net) > opt->saturation))
        return opt->shrink;
    return opt->driver == HERD_RNN ? 1 : scale;
}

void herd_schedule_print(herd_ctx *parent, const herd_schedule *s) {
    puts("iter\tjob\tsrand\tarchive\tframe\tlrate\tscale\tdropout\tmax_change\tminibatch");
    for (int i = 0; i < s->iterations.n; i++) {
        herd_ctx *cx = herd_ctx_new(parent);
        herd_train_settings train = herd_job_settings_at(cx, s, i).train;
        dropouts all = dropouts_at(cx, s, i);
        for (int job = 1; job <= s->iterations.v[i].jobs; job++)
            printf("%d\t%d\t%d\t%d\t%s\t%.10g\t%.10g\t%s\t%g\t%s\n", i, job, train.seed,
                   herd_job_archive(s, i, job),
                   s->views > 1 ? herd_format(cx, "%d", view_of(s, i, job)) : "-",
                   s->iterations.v[i].job_rate, herd_schedule_shrink(s, i, NULL),
                   all.n ? herd_format(cx, "%.10g", all.v[0].proportion) : "-",
                   train.max_param_change, minibatch_at(cx, s, i));
        herd_ctx_free(cx);
    }
}
