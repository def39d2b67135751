/* The store of chain supervision: its name, and the jobs that make it. The name depends on all that
 * the supervision does and on nothing else, so other networks find the same store. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "corpus/corpus.h"
#include "corpus/supervision_store.h"
#include "io/fingerprint.h"
#include "os/process.h"
#include "steps/train/prepare/preparation.h"
#include "steps/train/supervision_job.h"

enum { STORE_FORMAT = 1, PROGRESS_SECONDS = 10 };

static const char *source_dir(const herd_preparation *p) {
    return p->opt->flat_start ? p->opt->tree_dir : p->opt->lat_dir;
}

static void add_files(herd_text *text, const char *name, herd_strings files, bool read) {
    herd_fingerprint print = herd_fingerprint_files(text->cx, files, read ? INT64_MAX : 0);
    herd_text_printf(text, "%s=%" PRIx64 "\n", name, read ? print.content : print.times);
}

static void add_file(herd_text *text, const char *folder, const char *name) {
    const char *path = herd_format(text->cx, "%s/%s", folder, name);
    add_files(text, name, (herd_strings){&path, 1, 1}, true);
}

/* Lists are known by their bytes, and the archives behind them by size and time. */
static void add_lists(herd_text *text, const char *name, herd_strings lists) {
    add_files(text, name, lists, true);
    add_files(text, herd_format(text->cx, "%s-archives", name), herd_files_of_scps(text->cx, lists),
              false);
}

static const char *settings_of(const herd_preparation *p, const herd_corpus_options *o) {
    const herd_chain_corpus_options *c = &o->chain;
    const char *source = source_dir(p);
    herd_text t = herd_text_new(p->cx);
    herd_text_printf(&t, "format=%d\ntype=%s\nparts=%d\nnormalize-egs=%d\n", STORE_FORMAT,
                     o->label_type, herd_read_num_jobs(p->cx, source), c->normalize);
    add_file(&t, p->opt->dir, "tree");
    add_file(&t, p->opt->dir, "0.trans_mdl");
    add_file(&t, p->opt->dir, "normalization.fst");
    if (p->opt->flat_start) {
        add_lists(&t, "graphs", herd_files_matching(p->cx, source, "fst.+([0-9]).scp"));
        return t.v;
    }
    add_file(&t, source, "final.mdl");
    add_files(&t, "lattices", herd_files_matching(p->cx, source, "lat.+([0-9]).gz"), false);
    if (*c->deriv_weights)
        add_lists(&t, "deriv-weights", herd_files_of_rxfilename(p->cx, c->deriv_weights));
    herd_text_printf(&t,
                     "frames-per-eg=%s\nframes-overlap-per-eg=%d\nframe-subsampling-factor=%d\n"
                     "alignment-subsampling-factor=%d\nleft-tolerance=%d\nright-tolerance=%d\n"
                     "constrained=%d\nlattice-lm-scale=%s\nlattice-prune-beam=%s\nacwt=%g\n",
                     o->num_frames, c->overlap, o->format.subsampling, c->alignment_subsampling,
                     c->left_tolerance, c->right_tolerance, c->constrained, c->lm_scale,
                     c->prune_beam, c->acoustic_scale);
    return t.v;
}

/* The nearest folder that exists decides, and it may be another user's. */
static bool can_write_folder(herd_ctx *cx, const char *folder) {
    char *path = herd_strdup(cx, folder);
    for (char *slash; !herd_exists(path) && (slash = strrchr(path, '/'));)
        *slash = '\0';
    return access(path, W_OK) == 0;
}

const char *herd_supervision_store(const herd_preparation *p, const herd_corpus_options *options) {
    const char *settings = settings_of(p, options), *tree_dir = p->opt->tree_dir;
    const char *name = herd_format(p->cx, "supervision/%016" PRIx64,
                                   herd_hash_bytes(0, settings, strlen(settings)));
    const char *shared = herd_format(p->cx, "%s/%s", tree_dir, name);
    bool usable = herd_store_is_finished(p->cx, shared) ||
                  (can_write_folder(p->cx, shared) && !strstr(tree_dir, "JOB"));
    return usable ? shared : herd_format(p->cx, "%s/%s", p->opt->egs_dir, name);
}

static int count_parts(herd_ctx *cx, const herd_supervision_jobs *jobs) {
    int count = 0;
    for (int part = 1; part <= jobs->parts; part++)
        count += herd_store_has_part(cx, jobs->store, part);
    return count;
}

herd_supervision_jobs herd_start_supervision(const herd_preparation *p,
                                             const herd_corpus_options *options,
                                             const char *options_file) {
    herd_ctx *cx = p->cx;
    const char *store = options->labels;
    herd_supervision_jobs jobs = {.store = store, .parts = herd_read_num_jobs(cx, source_dir(p))};
    if (herd_error(cx))
        return jobs;
    if (herd_store_is_finished(cx, store) && count_parts(cx, &jobs) == jobs.parts) {
        printf("Using the supervision in %s\n", store);
        return jobs;
    }
    printf("Making supervision in %d jobs. It will take roughly %s in %s, where other "
           "networks will find it\n",
           jobs.parts, herd_room_for_supervision(p), store);
    herd_make_folder(cx, store);
    herd_put_file(cx, herd_format(cx, "%s/settings", store), settings_of(p, options));
    const char *words[] = {p->herd,     "make-supervision", options_file,
                           p->opt->dir, source_dir(p),      "JOB"};
    herd_text call = herd_text_new(cx);
    herd_text_printf(&call, "exec %s JOB=1:%d %s", *p->opt->egs_cmd ? p->opt->egs_cmd : p->opt->cmd,
                     jobs.parts, herd_shell_quote(cx, LOG_OF("make_supervision.JOB")));
    for (int i = 0; i < HERD_LEN(words); i++)
        herd_text_printf(&call, " %s", herd_shell_quote(cx, JOB_WORD(words[i])));
    jobs.call = herd_shell_start(cx, call.v, NULL);
    return jobs;
}

void herd_await_supervision(const herd_preparation *p, const herd_supervision_jobs *jobs) {
    if (!jobs->call)
        return;
    int shown = -1;
    for (double said = herd_now(); !herd_error(p->cx) && waitpid(jobs->call, NULL, WNOHANG) == 0;
         usleep(20000))
        if (herd_now() - said > PROGRESS_SECONDS) {
            int done = count_parts(p->cx, jobs);
            if (done != shown)
                printf("Making supervision: %d of %d jobs are done\n", done, jobs->parts);
            shown = done;
            said = herd_now();
        }
    for (int part = 1; part <= jobs->parts && !herd_error(p->cx); part++)
        if (!herd_store_has_part(p->cx, jobs->store, part))
            herd_fail(p->cx, "part %d of the supervision was not made; see %s", part,
                      LOG_OF(herd_format(p->cx, "make_supervision.%d", part)));
    herd_store_finish(p->cx, jobs->store, jobs->parts);
}

const char *herd_trial_supervision(const herd_preparation *run, const herd_corpus *corpus) {
    herd_train_options opt = *run->opt;
    herd_preparation trial = *run, *p = &trial;
    trial.opt = &opt;
    opt.dir = opt.egs_dir = herd_temporary_folder(p->cx);
    opt.cmd = "run.pl";
    if (!opt.flat_start)
        herd_make_phone_lm(p);
    herd_make_denominator(p);
    run->opt->chain.graph = IN_DIR("den.fst");
    const char *store = herd_supervision_store(p, &corpus->options);
    if (herd_error(p->cx) || herd_store_is_finished(p->cx, store))
        return store;
    herd_supervision_job job = {.options = corpus->options,
                                .chain_dir = opt.dir,
                                .source_dir = source_dir(p),
                                .last_key = corpus->data.feats.v[corpus->data.feats.n - 1].key};
    job.options.labels = opt.dir;
    int parts = herd_read_num_jobs(p->cx, job.source_dir);
    for (bool enough = false; !enough && job.part < parts;) {
        job.part++;
        enough = herd_run_supervision_job(p->cx, &job);
    }
    herd_store_finish(p->cx, opt.dir, job.part);
    return opt.dir;
}
