/* What the stages of preparation share. prepare.c calls them in the order of this file. */
#ifndef HERD_STEPS_TRAIN_PREPARE_PREPARATION_H
#define HERD_STEPS_TRAIN_PREPARE_PREPARATION_H

#include "corpus/options.h"
#include "steps/config/options.h"
#include "steps/config/shell_paths.h"
#include "steps/config/shell_utils.h"

typedef struct {
    herd_ctx *cx;
    herd_train_options *opt;
    const char *herd;    /* This program. */
    const char *ali_dir; /* --ali-dir or --tree-dir, or "". */
    int ali_parts;       /* Its num_jobs. */
    const char *final_config;
    const char *init_config; /* NULL if the run estimates no LDA transform. */
} herd_preparation;

herd_preparation herd_preparation_new(herd_ctx *cx, herd_train_options *opt, const char *herd);

/* For functions that have a herd_preparation `p`: a file of the run, one of its logs, a file beside
 * the alignments, and a word for a job of --cmd. */
#define IN_DIR(name) herd_format(p->cx, "%s/%s", p->opt->dir, name)
#define LOG_OF(name) herd_format(p->cx, "%s/log/%s.log", p->opt->dir, name)
#define IN_ALI_DIR(name) herd_format(p->cx, "%s/%s", p->ali_dir, name)
#define JOB_WORD(word) herd_job_word(p->cx, word)

/* The number in folder/num_jobs. */
int herd_read_num_jobs(herd_ctx *cx, const char *folder);
/* The rspecifier of all the alignments. */
const char *herd_alignments_rspecifier(const herd_preparation *p);
/* A number that xconfig_to_configs.py left in configs/vars. */
int herd_config_variable(const herd_preparation *p, const char *name);
/* Copies folder/name, if it exists, into the run's folder. */
void herd_copy_into_run(const herd_preparation *p, const char *folder, const char *name);

/* check.c: fails unless the data, its labels and the network fit each other. */
void herd_check_data(const herd_preparation *p);

/* denominator.c */
void herd_make_phone_lm(const herd_preparation *p);
void herd_make_denominator(const herd_preparation *p);

/* reference_network.c: the run's network, with stand-ins for what preparation will estimate. */
herd_nnet *herd_reference_network(const herd_preparation *p);

/* mode.c */

/* Whether the run's own examples are to be cut directly. If not, it says why in one line. */
bool herd_choose_direct_mode(const herd_preparation *p);
/* Once the folder of examples is inspected: fails if --egs.mode asks for the other kind. */
void herd_check_egs_mode(const herd_preparation *p, bool just_chosen);
/* The options of the run's corpus. The first leaves out those that depend on the network. */
herd_corpus_options herd_data_options_of(const herd_preparation *p);
herd_corpus_options herd_corpus_options_of(const herd_preparation *p);

/* room.c */

void herd_say_room_for_corpus(const herd_preparation *p, const struct herd_corpus *corpus);
/* The rough size of a store of supervision, as in "40 MB". */
const char *herd_room_for_supervision(const herd_preparation *p);
void herd_say_room_for_archives(const herd_preparation *p);

/* supervision.c, for a chain run in direct mode that has its denominator. */

/* The store that suits these options, whether or not it is made yet. */
const char *herd_supervision_store(const herd_preparation *p, const herd_corpus_options *options);

typedef struct {
    const char *store;
    int parts;
    pid_t call; /* Of --cmd; 0 if there is nothing to make. */
} herd_supervision_jobs;

/* Starts the jobs that make options->labels. `options_file` holds the same options. */
herd_supervision_jobs herd_start_supervision(const herd_preparation *p,
                                             const herd_corpus_options *options,
                                             const char *options_file);
void herd_await_supervision(const herd_preparation *p, const herd_supervision_jobs *jobs);
/* For a trial: makes a denominator in a temporary folder, on this PC, and returns a store that has
 * at least the utterances of `corpus`. It sets the run's .chain.graph. */
const char *herd_trial_supervision(const herd_preparation *run, const struct herd_corpus *corpus);

/* corpus.c: surveys the corpus, describes it in the folder of examples, and sets opt->corpus. */
void herd_make_corpus(const herd_preparation *p);

/* archives.c */

/* The frames that an example has on each side; the last two are -1 where they are not special. */
typedef struct {
    int left, right, left_initial, right_final;
} herd_egs_context;

herd_egs_context herd_egs_context_of(const herd_preparation *p);
/* The sizes of the chunks, as --frames-per-eg takes them. */
const char *herd_egs_width(const herd_preparation *p);
/* Runs the driver's get_egs.sh. */
void herd_make_archives(const herd_preparation *p);
/* Inspects the folder of examples, checks it against the run, and copies what decoding needs. */
void herd_adopt_archives(const herd_preparation *p);

/* lda.c */
void herd_estimate_lda(const herd_preparation *p);

/* first_model.c */

#define HERD_PRIOR_SCALES "presoftmax_prior_scale.vec"

/* Whether the config names the file HERD_PRIOR_SCALES, which herd_count_pdfs makes. */
bool herd_needs_pdf_counts(const herd_preparation *p);
void herd_count_pdfs(const herd_preparation *p);
void herd_make_first_model(const herd_preparation *p);

#endif
