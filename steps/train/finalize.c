#include "steps/train/finalize.h"

#include "egs/sizes.h"
#include "infer/posteriors.h"
#include "io/matrix.h"
#include "steps/config/egs_dir.h"
#include "steps/config/shell_utils.h"
#include "steps/train/task_log.h"
#include "train/combine.h"

/* The name of the model that ends the training. A frame-level acoustic model is not final until it
 * has its priors. */
static const char *last_name(herd_ctx *cx, const herd_schedule *s) {
    const herd_train_options *opt = s->options;
    if (opt->raw || opt->driver == HERD_CHAIN)
        return "final";
    return opt->combine ? "combined" : herd_format(cx, "%d", s->iterations.n);
}

static void combine(herd_ctx *cx, const herd_schedule *s, herd_dev *dev) {
    const herd_train_options *opt = s->options;
    herd_task_log(cx, opt, "combine", "combine", herd_format(cx, "%d models", s->to_combine.n));
    const char *sizes = opt->flat_start ? "64" : opt->minibatch; /* As in train_e2e.py. */
    int largest = herd_minibatch_size(herd_parse_sizes(cx, sizes), 1, INT32_MAX);
    herd_filter *egs = herd_diagnostic_egs(cx, opt, "combine", largest);
    herd_combination c = {
        .examples = egs->name, .max_evaluations = opt->evaluations, .dropout_test_mode = true};
    HERD_EACH (iteration, s->to_combine) {
        const char *path = herd_model_path(cx, opt, *iteration);
        if (herd_exists(path) || !c.models.n)
            *HERD_PUSH(cx, c.models) = path;
        else
            HERD_WARN("%s is missing, so it is left out.", path);
    }
    const char *moving = herd_outer_buffer_path(cx, opt, HERD_MOVING_AVERAGE, s->iterations.n);
    c.moving_average = opt->moving_average > 0 && herd_exists(moving) ? moving : NULL;
    c.batches = herd_batches_load(egs);
    herd_chain_settings chain = herd_job_settings_at(cx, s, 0).chain;
    chain.xent = 0;
    herd_am am = herd_am_load_any(cx, c.models.v[0]);
    am.net = herd_combine(cx, dev, am.net, herd_run_objective(cx, opt, dev, &chain, false), &c);
    herd_save_run_model(cx, opt, &am, herd_model_named(cx, opt, last_name(cx, s)));
}

void herd_write_last_model(herd_ctx *parent, const herd_schedule *s, herd_dev *dev,
                           herd_checkpointer *checkpointer) {
    const herd_train_options *opt = s->options;
    herd_ctx *cx = herd_ctx_new(parent);
    const char *name = last_name(parent, s);
    if (opt->combine)
        combine(cx, s, dev);
    else if (!strcmp(name, "final"))
        herd_symlink(cx, strrchr(herd_model_path(cx, opt, s->iterations.n), '/') + 1,
                     herd_model_named(cx, opt, name));
    herd_ctx_free(cx);
    herd_checkpointer_score(checkpointer, name);
    herd_checkpointer_drain(checkpointer);
}

bool herd_has_priors(const herd_train_options *opt) {
    return opt->driver != HERD_CHAIN && (!opt->raw || opt->average_posteriors);
}

herd_dvec herd_sum_posteriors(herd_ctx *cx, const herd_schedule *s, herd_dev *dev, int job) {
    const herd_train_options *opt = s->options;
    herd_loader *loader = herd_loader_open(cx, herd_prior_egs(herd_ctx_apart(cx), opt, job));
    return herd_posterior_sums(
        cx, dev, herd_nnet_load(cx, herd_model_named(cx, opt, last_name(cx, s))), loader);
}

void herd_write_priors(herd_ctx *parent, const herd_schedule *s, herd_vec sums) {
    const herd_train_options *opt = s->options;
    herd_ctx *cx = herd_ctx_new(parent);
    const char *name = last_name(cx, s);
    herd_out *out = herd_out_open(cx, herd_format(cx, "%s/post.%s.vec", opt->dir, name), true);
    herd_write_vec(out, sums);
    herd_out_close(out);
    if (!opt->raw) {
        herd_task_log(cx, opt, "adjust_priors.final", "am-adjust-priors", name);
        herd_am am = herd_am_load(cx, herd_model_named(cx, opt, name));
        if (!herd_error(cx))
            herd_am_set_priors(cx, &am, sums);
        herd_am_save(cx, &am, herd_model_named(cx, opt, "final"), true);
    }
    herd_ctx_free(cx);
}
