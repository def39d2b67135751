#include "steps/doctor/card_check.h"

#include <math.h>

#include "distributed/local.h"
#include "egs/pipeline.h"
#include "model/config.h"
#include "steps/config/shell_utils.h"
#include "train/frame_objective.h"
#include "train/trainer.h"

enum { CLASSES = 4, EXAMPLES = 256 };
/* Seconds. The driver may first have to compile Herd's kernels for a newer card. */
enum { PATIENCE = 20, DEADLINE = 120 };

/* It starts at zero, where every class has the same probability. */
static const char network[] =
    "input-node name=input dim=4\n"
    "component name=affine type=NaturalGradientAffineComponent input-dim=4 output-dim=4 "
    "param-stddev=0 bias-stddev=0 learning-rate=0.02\n"
    "component name=softmax type=LogSoftmaxComponent dim=4\n"
    "component-node name=affine component=affine input=input\n"
    "component-node name=softmax component=softmax input=affine\n"
    "output-node name=output input=softmax\n";

/* Each example's input is its class. Returns the rspecifier of the minibatches. */
static const char *write_examples(herd_ctx *cx, const char *path) {
    herd_text text = herd_text_new(cx);
    for (int i = 0; i < EXAMPLES; i++) {
        int c = i % CLASSES;
        herd_text_printf(&text,
                         "%d <Nnet3Eg> <NumIo> 2 <NnetIo> input <I1V> 1 <I1> 0 0 0 [ %d %d %d %d ] "
                         "</NnetIo> <NnetIo> output <I1V> 1 <I1> 0 0 0 rows=1 dim=%d [ %d 1 ] "
                         "</NnetIo> </Nnet3Eg>\n",
                         i, c == 0, c == 1, c == 2, c == 3, CLASSES, c);
    }
    herd_put_file(cx, path, text.v);
    return herd_format(cx, "ark:nnet3-merge-egs --minibatch-size=32 %s ark:- |",
                       herd_shell_quote(cx, herd_format(cx, "ark:%s", path)));
}

static void train_on_card(herd_ctx *cx, herd_rank_info rank_info, void *arg) {
    (void)arg;
    herd_logging.fd = -1;
    herd_member_deadline(rank_info.member, DEADLINE, HERD_WORKER_FAILED, "the card hangs");
    herd_dev *dev = herd_gpu_open(cx, HERD_ANY_CARD, HERD_PRECISION_DEFAULT);
    herd_nnet *net = herd_nnet_new(cx);
    herd_rng rng = herd_rng_new(0);
    herd_nnet_configure(net, network, "the doctor's network", &rng);
    herd_loader *loader = herd_loader_open_rspecifier(
        cx, write_examples(cx, herd_format(cx, "%segs", rank_info.prefix)));
    if (herd_error(cx))
        return;
    herd_train_settings settings = herd_train_defaults();
    herd_trainer *trainer =
        herd_trainer_new(cx, dev, net, herd_frame_objective(cx, false), &settings);
    if (herd_error(cx))
        return;
    herd_job_result job = herd_trainer_run(trainer, &settings, loader, herd_now());
    double objective = job.scores.n ? job.scores.v->objective / job.scores.v->weight : NAN;
    if (!(objective > 0.95 * -log(CLASSES) && objective < 0))
        herd_fail(cx, "the card computes wrongly: a trivial task ends at the objective %g",
                  objective);
}

const char *herd_check_card(herd_ctx *cx, const char *card, const herd_process_hooks *process) {
    herd_ctx *attempt = herd_ctx_apart(cx);
    herd_local_group alone = {
        .size = 1, .cards = {.v = &card, .n = 1}, .patience = PATIENCE, .process = process};
    herd_local_run(attempt, alone, train_on_card, NULL);
    const char *failure = herd_error(attempt), *cause = failure ? strstr(failure, ": ") : NULL;
    return cause ? cause + 2 : failure; /* Without the worker's name. */
}
