#include "train/objective_log.h"

#include <inttypes.h>

herd_objective_log herd_objective_log_new(herd_ctx *cx, const herd_nnet *net, int interval) {
    return (herd_objective_log){.cx = cx,
                                .net = net,
                                .interval = interval,
                                .limited = HERD_NEW(cx, int64_t, net->components.n + 1)};
}

const char *herd_score_text(herd_ctx *cx, herd_score score) {
    double objective = score.objective / score.weight, penalty = score.penalty / score.weight;
    if (score.penalty == 0)
        return herd_format(cx, "%g", objective);
    return herd_format(cx, "%g + %g = %g", objective, penalty, objective + penalty);
}

static void log_phase(herd_ctx *cx, const herd_objective_log *j, const char *name,
                      const herd_interval_score *phase, int64_t next) {
    const char *which =
        phase->minibatches == j->interval
            ? "for minibatches"
            : herd_format(cx, "using %d minibatches in minibatch range", phase->minibatches);
    HERD_LOG("Average objective function for '%s' %s %" PRId64 "-%" PRId64 " is %s over %g frames.",
             name, which, phase->number * j->interval, next * j->interval - 1,
             herd_score_text(cx, phase->score), phase->score.weight);
}

static void note_score(herd_ctx *cx, herd_objective_log *j, int64_t minibatch, herd_score score) {
    if (!isfinite(score.objective + score.penalty + score.weight))
        herd_fail(cx,
                  "minibatch %" PRId64 ": the objective for '%s' is not finite. The examples hold "
                  "such values, or training has diverged and needs a lower learning rate",
                  minibatch, score.name);
    int i = herd_scores_add(j->cx, &j->totals, score);
    herd_interval_score *phase = i < j->phases.n ? &j->phases.v[i] : HERD_PUSH(j->cx, j->phases);
    int64_t number = minibatch / j->interval;
    if (number != phase->number) {
        if (phase->minibatches)
            log_phase(cx, j, score.name, phase, number);
        *phase = (herd_interval_score){.number = number};
    }
    phase->minibatches++;
    phase->score.objective += score.objective;
    phase->score.penalty += score.penalty;
    phase->score.weight += score.weight;
}

static void note_limits(herd_objective_log *j, int64_t minibatch, const float *limits) {
    int count = j->net->components.n;
    float norm = limits[count + 1];
    if (isnan(norm))
        herd_fail(j->cx, "minibatch %" PRId64 ": the change to the model is not finite", minibatch);
    else if (isinf(norm))
        HERD_WARN("minibatch %" PRId64 " is skipped: the change to the model is infinite",
                  minibatch);
    else if (limits[count] < 1)
        HERD_VLOG(1, "minibatch %" PRId64 ": the global max-change scaled the step by %g",
                  minibatch, limits[count]);
    for (int c = 0; c <= count && isfinite(norm); c++)
        j->limited[c] += limits[c] < 1;
    j->steps += norm != 0; /* It is 0 in a step that only accumulates. */
}

void herd_objective_log_note(herd_objective_log *j, int64_t minibatch, const char *suffix,
                             const herd_result *result) {
    herd_ctx *cx = herd_ctx_new(j->cx);
    HERD_EACH (each, result->scores) {
        herd_score score = *each;
        score.name = herd_format(cx, "%s%s", score.name, suffix);
        note_score(cx, j, minibatch, score);
    }
    note_limits(j, minibatch, result->limits);
    herd_ctx_free(cx);
}

/* Outputs are logged in order of name, as in Kaldi, because scripts take the last figure. */
static const herd_score *next_by_name(const herd_scores *scores, const herd_score *after) {
    const herd_score *next = NULL;
    HERD_EACH (score, *scores)
        if ((!after || strcmp(score->name, after->name) > 0) &&
            (!next || strcmp(score->name, next->name) < 0))
            next = score;
    return next;
}

void herd_objective_log_close(const herd_objective_log *j) {
    for (const herd_score *s = NULL; (s = next_by_name(&j->totals, s));) {
        HERD_LOG("Overall average objective function for '%s' is %s over %g frames.", s->name,
                 herd_score_text(j->cx, *s), s->weight);
        HERD_LOG("[this line is to be parsed by a script:] log-prob-per-frame=%g",
                 s->objective / s->weight);
    }
    int count = j->net->components.n;
    for (int c = 0; c <= count; c++) {
        if (!j->limited[c])
            continue;
        double percent = 100.0 * (double)j->limited[c] / (double)j->steps;
        if (c < count)
            HERD_LOG("For %s, per-component max-change was enforced %g %% of the time.",
                     j->net->components.v[c]->name, percent);
        else
            HERD_LOG("The global max-change was enforced %g %% of the time.", percent);
    }
}

void herd_objective_log_image(herd_objective_log *j, herd_state_image *image) {
    int count = j->totals.n;
    HERD_IMAGE_VALUE(image, count);
    for (int i = 0; i < count && !herd_error(image->dev->cx); i++) {
        herd_score *total = i < j->totals.n ? &j->totals.v[i] : HERD_PUSH(j->cx, j->totals);
        herd_interval_score *phase =
            i < j->phases.n ? &j->phases.v[i] : HERD_PUSH(j->cx, j->phases);
        HERD_IMAGE_VALUE(image, *total);
        HERD_IMAGE_VALUE(image, *phase);
        herd_image_text(image, j->cx, &total->name);
    }
    HERD_IMAGE_VALUE(image, j->steps);
    herd_image_host(image, j->limited, (j->net->components.n + 1) * sizeof *j->limited);
}
