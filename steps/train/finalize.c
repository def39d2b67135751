#include "steps/train/finalize.h"

#include "egs/sizes.h"
#include "infer/posteriors.h"
#include "io/matrix.h"
#include "steps/config/egs_dir.h"
#include "steps/config/files.h"
#include "steps/train/task_log.h"
#include "train/combine.h"

/* A frame-level acoustic model is not final until it has its priors. */
static const char *last_name(herd_ctx *cx, const herd_schedule *s) {
    const herd_recipe *r = s->recipe;
    if (r->raw || r->driver == HERD_CHAIN)
        return "final";
    return r->combine ? "combined" : herd_format(cx, "%d", s->iterations.n);
}

static void combine(herd_ctx *cx, const herd_schedule *s, herd_dev *dev) {
    const herd_recipe *r = s->recipe;
    herd_task_log(cx, r, "combine", "combine", herd_format(cx, "%d models", s->to_combine.n));
    int largest = herd_minibatch_size(herd_parse_sizes(cx, r->minibatch), 1, INT32_MAX);
    herd_combination c = {.examples = herd_small_set(cx, r, "combine", largest),
                          .max_evaluations = r->evaluations,
                          .dropout_test_mode = true};
    HERD_EACH (iteration, s->to_combine) {
        const char *path = herd_model_path(cx, r, *iteration);
        if (herd_exists(path) || !c.models.n)
            *HERD_PUSH(cx, c.models) = path;
        else
            HERD_WARN("%s is missing, so it is left out.", path);
    }
    c.batches = herd_batches_load(cx, c.examples);
    herd_chain_settings chain = herd_job_settings_at(cx, s, 0).chain;
    chain.xent = 0;
    herd_am am = herd_am_load_any(cx, c.models.v[0]);
    am.net = herd_combine(cx, dev, am.net, herd_recipe_objective(cx, r, dev, &chain, false), &c);
    herd_recipe_save(cx, r, &am, herd_model_named(cx, r, last_name(cx, s)));
}

void herd_write_last_model(herd_ctx *parent, const herd_schedule *s, herd_dev *dev,
                           herd_scribe *scribe) {
    const herd_recipe *r = s->recipe;
    herd_ctx *cx = herd_ctx_new(parent);
    const char *name = last_name(parent, s);
    if (r->combine)
        combine(cx, s, dev);
    else if (!strcmp(name, "final"))
        herd_symlink(cx, strrchr(herd_model_path(cx, r, s->iterations.n), '/') + 1,
                     herd_model_named(cx, r, name));
    herd_ctx_free(cx);
    herd_scribe_score(scribe, name);
    herd_scribe_drain(scribe);
}

bool herd_has_priors(const herd_recipe *r) {
    return r->driver != HERD_CHAIN && (!r->raw || r->average_posteriors);
}

int herd_prior_archive(const herd_recipe *r, int job) {
    return r->prior_jobs > r->archives ? 1 : job;
}

herd_dvec herd_sum_posteriors(herd_ctx *cx, const herd_schedule *s, herd_dev *dev, int job) {
    const herd_recipe *r = s->recipe;
    const char *archive = herd_format(cx, "%d", herd_prior_archive(r, job));
    herd_feed *feed = herd_feed_open(
        cx, herd_format(cx,
                        "ark:%s | nnet3-subset-egs --srand=%d --n=%d ark:- ark:- | "
                        "nnet3-merge-egs --minibatch-size=1:128 ark:- ark:- |",
                        herd_read_archive(cx, r, archive, ""), job, r->prior_subset));
    return herd_posterior_sums(cx, dev,
                               herd_nnet_load(cx, herd_model_named(cx, r, last_name(cx, s))), feed);
}

void herd_write_priors(herd_ctx *parent, const herd_schedule *s, herd_vec sums) {
    const herd_recipe *r = s->recipe;
    herd_ctx *cx = herd_ctx_new(parent);
    const char *name = last_name(cx, s);
    herd_out *out = herd_out_open(cx, herd_format(cx, "%s/post.%s.vec", r->dir, name), true);
    herd_write_vec(out, sums);
    herd_out_close(out);
    if (!r->raw) {
        herd_task_log(cx, r, "adjust_priors.final", "am-adjust-priors", name);
        herd_am am = herd_am_load(cx, herd_model_named(cx, r, name));
        if (!herd_error(cx))
            herd_am_set_priors(cx, &am, sums);
        herd_am_save(cx, &am, herd_model_named(cx, r, "final"), true);
    }
    herd_ctx_free(cx);
}
