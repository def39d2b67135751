/* The stage of examples in direct mode. It surveys the corpus while the other PCs fetch it, and
 * leaves an egs folder that has all of get_egs.sh's files but the examples. */
#include <signal.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cmd/cluster_status.h"
#include "corpus/features.h"
#include "corpus/survey.h"
#include "io/matrix.h"
#include "os/process.h"
#include "steps/train/prepare/preparation.h"
#include "steps/train/supervision_job.h"

enum { PROGRESS_SECONDS = 10 };

#define IN_EGS(name) herd_format(p->cx, "%s/%s", p->opt->egs_dir, name)

static void end_call(void *pid) {
    kill(*(pid_t *)pid, SIGTERM);
    herd_wait(*(pid_t *)pid);
}

/* Only Herd's runner can send a job to each PC. A worker fetches whatever its PC still lacks, so
 * nothing waits for these jobs, and their failure is none of the run's. */
static void fetch_on_other_pcs(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    const char *machines;
    if (!herd_cmd_is_runner(cx, p->opt->cmd, &machines))
        return;
    const herd_cluster_status *cluster = herd_cluster_status_get(cx, machines);
    bool needs_gpu = !strcmp(p->opt->device_options.use_gpu, "yes");
    HERD_EACH (pc, cluster->pcs) {
        if (!pc->listed || !pc->up || pc->local || (needs_gpu && !pc->cards.n))
            continue;
        const char *log =
            LOG_OF(herd_format(cx, "fetch_corpus.%d", (int)(pc - cluster->pcs.v) + 1));
        const char *call =
            herd_format(cx, "exec %s --pc %s --rerun false %s %s fetch-corpus %s", p->opt->cmd,
                        herd_shell_quote(cx, pc->name), herd_shell_quote(cx, log),
                        herd_shell_quote(cx, JOB_WORD(p->herd)),
                        herd_shell_quote(cx, JOB_WORD(IN_EGS("corpus.conf"))));
        pid_t pid = herd_shell_start(cx, call, "/dev/null");
        if (pid)
            herd_defer(cx, end_call, herd_memdup(cx, &pid, sizeof pid));
    }
}

/* A survey reads the labels, the i-vectors and then the features. */
typedef struct {
    pthread_mutex_t lock;
    int64_t done;
    int utterances, tables;
    double said;
} progress;

static void show_progress(void *arg, int utterances) {
    progress *g = arg;
    pthread_mutex_lock(&g->lock);
    g->done += utterances;
    if (herd_now() - g->said > PROGRESS_SECONDS && g->done < (int64_t)g->tables * g->utterances) {
        int table = (int)(g->done / g->utterances);
        g->said = herd_now();
        printf("Reading the %s: %.0f%%\n",
               table == 0              ? "labels"
               : table < g->tables - 1 ? "i-vectors"
                                       : "features",
               100.0 * (double)(g->done % g->utterances) / g->utterances);
    }
    pthread_mutex_unlock(&g->lock);
}

static void report_flaws(const herd_preparation *p, const herd_corpus *corpus,
                         const herd_survey *survey) {
    static const char *const causes[] = {
        [HERD_NO_FEATURES] = "missing or damaged features",
        [HERD_NO_IVECTORS] = "missing or damaged i-vectors",
        [HERD_NO_LABELS] = "missing or damaged labels",
        [HERD_MISMATCH] = "lengths or dimensions that disagree",
        [HERD_TOO_SHORT] = "too few frames for a chunk",
    };
    herd_text list = herd_text_new(p->cx);
    bool said[HERD_FLAW_TYPES] = {0};
    HERD_EACH (flaw, survey->flaws) {
        const char *key = corpus->data.feats.v[flaw->utterance].key;
        herd_text_printf(&list, "%s %s\n", key, flaw->why);
        if (!said[flaw->type])
            printf("Leaving out %d of %d utterances for %s, such as %s: %s\n",
                   survey->counts[flaw->type], corpus->data.feats.n, causes[flaw->type], key,
                   flaw->why);
        said[flaw->type] = true;
    }
    herd_put_file(p->cx, IN_EGS("skipped_uttlist"), list.v);
    if (survey->flaws.n && !herd_error(p->cx))
        printf("%s names them all\n", IN_EGS("skipped_uttlist"));
}

static void put_number(const herd_preparation *p, const char *name, int64_t number) {
    herd_put_file(p->cx, IN_EGS(name), herd_format(p->cx, "%lld\n", (long long)number));
}

static void put_list(const herd_preparation *p, const char *name, const herd_corpus *corpus,
                     herd_ints utterances) {
    herd_text list = herd_text_new(p->cx);
    HERD_EACH (utterance, utterances)
        herd_text_printf(&list, "%s\n", corpus->data.feats.v[*utterance].key);
    herd_put_file(p->cx, IN_EGS(name), list.v);
}

/* What steps/nnet2/get_ivector_id.sh gives: the stored identity, or the extractor's MD5 sum. */
static const char *ivector_id(const herd_preparation *p) {
    const char *folder = p->opt->ivector_dir,
               *extractor = herd_format(p->cx, "%s/final.ie", folder);
    const char *id = herd_first_line(p->cx, folder, "final.ie.id");
    if (*id || !herd_exists(extractor))
        return id;
    char *sum = herd_output_of(
        p->cx, herd_format(p->cx, "md5sum <%s", herd_shell_quote(p->cx, extractor)), NULL);
    return herd_strndup(p->cx, sum, strcspn(sum, " "));
}

/* Decoding takes the presence of online_cmvn as a switch, so an earlier run's must not stay. */
static void describe_features(const herd_preparation *p, const herd_corpus_options *o) {
    herd_ctx *cx = p->cx;
    herd_put_file(cx, IN_EGS("cmvn_opts"), herd_format(cx, "%s\n", o->cmvn_opts));
    herd_remove_file(IN_EGS("info/final.ie.id"));
    if (*o->ivector_dir) {
        const char *id = ivector_id(p);
        herd_put_file(cx, IN_EGS("info/final.ie.id"), herd_format(cx, "%s%s", id, *id ? "\n" : ""));
    }
    if (!o->online_cmvn) {
        herd_remove_file(IN_EGS("online_cmvn"));
        herd_remove_file(IN_DIR("online_cmvn"));
        return;
    }
    herd_out *out = herd_out_open(cx, IN_EGS("global_cmvn.stats"), false);
    herd_write_dmat(out, herd_global_cmvn_stats(cx, o->data_dir));
    herd_out_close(out);
    herd_put_file(cx, IN_EGS("online_cmvn"), "");
}

static void describe_corpus(const herd_preparation *p, const herd_corpus *corpus, int64_t frames) {
    const herd_corpus_options *o = &corpus->options;
    const herd_corpus_index *index = &corpus->index;
    describe_features(p, o);
    put_list(p, "valid_uttlist", corpus, index->valid);
    put_list(p, "train_subset_uttlist", corpus, index->train_subset);
    if (herd_is_chain_corpus(o))
        put_number(p, "info/num_pdfs", index->classes);
    put_number(p, "info/feat_dim", index->feature_dim);
    put_number(p, "info/ivector_dim", index->ivector_dim);
    put_number(p, "info/num_frames", frames);
    put_number(p, "info/num_archives", index->archives);
    put_number(p, "info/egs_per_archive", frames / herd_usual_chunk_frames(o) / index->archives);
    put_number(p, "info/left_context", o->format.left);
    put_number(p, "info/right_context", o->format.right);
    put_number(p, "info/left_context_initial", o->format.left_initial);
    put_number(p, "info/right_context_final", o->format.right_final);
    herd_put_file(p->cx, IN_EGS("info/frames_per_eg"), herd_format(p->cx, "%s\n", o->num_frames));
}

/* This PC fetches the features while the jobs make the supervision. */
static void add_supervision(const herd_preparation *p, herd_corpus *corpus) {
    herd_supervision_jobs jobs = herd_start_supervision(p, &corpus->options, IN_EGS("corpus.conf"));
    if (jobs.call)
        herd_corpus_fetch(corpus);
    herd_await_supervision(p, &jobs);
    herd_corpus_open_labels(p->cx, corpus);
}

void herd_make_corpus(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    herd_corpus_options options = herd_corpus_options_of(p);
    bool chain = herd_is_chain_corpus(&options);
    if (chain) {
        herd_check_supervision_options(cx, &options);
        options.labels = herd_supervision_store(p, &options);
    }
    herd_make_folder(cx, IN_EGS("info"));
    herd_corpus_remove_saved(cx, p->opt->egs_dir);
    herd_corpus_options_save(cx, &options, IN_EGS("corpus.conf"));
    herd_corpus *corpus = herd_corpus_open_inputs(cx, &options);
    if (!chain)
        herd_corpus_open_labels(cx, corpus);
    if (herd_error(cx))
        return;
    herd_say_room_for_corpus(p, corpus);
    fetch_on_other_pcs(p);
    if (chain)
        add_supervision(p, corpus);
    progress shown = {.lock = PTHREAD_MUTEX_INITIALIZER,
                      .utterances = corpus->data.feats.n,
                      .tables = HERD_CORPUS_TABLES - !corpus->tables[HERD_IVECTORS],
                      .said = herd_now()};
    herd_survey survey =
        herd_corpus_survey(cx, corpus, (herd_fetch_progress){show_progress, &shown});
    report_flaws(p, corpus, &survey);
    herd_survey_check(cx, corpus, &survey);
    if (herd_error(cx))
        return;
    describe_corpus(p, corpus, survey.all_frames);
    herd_corpus_save(cx, corpus, p->opt->egs_dir);
    p->opt->corpus = corpus;
    if (!herd_error(cx))
        printf("Examples are cut directly from %lld frames in %d utterances, of which %d are held "
               "out\n",
               (long long)survey.usable_frames, corpus->data.feats.n - survey.flaws.n,
               corpus->index.valid.n);
}
