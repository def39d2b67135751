#include "steps/train/job_runner.h"

#include "distributed/hand_over.h"
#include "egs/skip.h"
#include "io/cache.h"
#include "os/work_queue.h"
#include "steps/config/egs_dir.h"
#include "steps/train/task_log.h"

/* A job, or a stretch of its minibatches. */
typedef struct {
    int iteration, job;
    int from;  /* Unless it is 0, another worker has run the minibatches before this one. */
    int until; /* Unless it is 0, the job is handed over before this minibatch. */
    int to;    /* The rank that finishes the job. */
} part;

typedef HERD_LIST(part) parts;

/* A part whose examples are being read. */
typedef struct {
    herd_ctx *cx;
    part part;
    const char *egs;
    herd_loader *loader;
} reading;

typedef struct {
    int job;
    herd_snapshot *model;
} result;

struct herd_job_runner {
    herd_ctx *cx;
    const herd_schedule *schedule;
    herd_member *member;
    herd_dev *dev;
    herd_nnet *net;
    herd_work_queue *fetcher; /* Copies archives to this PC's cache. */
    herd_work_queue *log_writer;
    herd_hand_over *hand_over; /* NULL if jobs stay whole. */
    herd_state_image outgoing;

    herd_ctx *trainer_cx;
    herd_trainer *trainer;
    HERD_LIST(result) results; /* Of this iteration's jobs, and then spare ones. */
    reading next;
};

/* The trainer is made again after a divergence, which may have left NaNs anywhere in it. */
static void make_trainer(herd_job_runner *r) {
    if (r->trainer_cx)
        herd_ctx_free(r->trainer_cx);
    herd_ctx *cx = r->trainer_cx = herd_ctx_new(r->cx);
    herd_job_settings s = herd_job_settings_for(cx, r->schedule, 0, r->net);
    herd_objective *objective =
        herd_run_objective(cx, r->schedule->options, r->dev, &s.chain, false);
    r->trainer = herd_trainer_new(cx, r->dev, r->net, objective, &s.train);
}

herd_job_runner *herd_job_runner_new(herd_ctx *cx, const herd_schedule *schedule,
                                     herd_rank_info rank_info, herd_dev *dev, herd_nnet *net) {
    herd_job_runner *r = HERD_NEW(cx, herd_job_runner, 1);
    *r = (herd_job_runner){.cx = cx,
                           .schedule = schedule,
                           .member = rank_info.member,
                           .dev = dev,
                           .net = net,
                           .fetcher = herd_work_queue_new(cx),
                           .log_writer = herd_work_queue_new(cx),
                           .outgoing = {.dev = dev, .use = HERD_IMAGE_SAVING, .cx = cx}};
    if (!herd_error(cx))
        make_trainer(r);
    if (rank_info.size > 1 && strcmp(schedule->options->hand_overs, "never") != 0)
        r->hand_over = herd_hand_over_open(cx, rank_info);
    return herd_error(cx) ? NULL : r;
}

herd_engine *herd_job_runner_engine(const herd_job_runner *r) {
    return herd_trainer_engine(r->trainer);
}

herd_device_net *herd_job_runner_device_net(const herd_job_runner *r) {
    return herd_engine_device_net(herd_trainer_engine(r->trainer));
}

void herd_job_runner_describe(const herd_job_runner *r, herd_msg *ready) {
    herd_msg_put_number(ready, "reach",
                        r->hand_over ? herd_hand_over_reach(r->hand_over) : HERD_REACHES_NOBODY);
    herd_msg_put_number(ready, "state-bytes", (double)herd_trainer_state_size(r->trainer));
}

static parts parts_of(const herd_msg *order, const char *prefix, int iteration) {
    herd_ctx *cx = order->cx;
    const char *const keys[] = {"job", "from", "until", "to"};
    herd_ints fields[HERD_LEN(keys)];
    for (int i = 0; i < HERD_LEN(keys); i++)
        fields[i] = herd_msg_ints(cx, order, herd_format(cx, "%s%s", prefix, keys[i]));
    parts all = {0};
    for (int i = 0; i < fields->n; i++)
        *HERD_PUSH(cx, all) = (part){.iteration = iteration,
                                     .job = fields[0].v[i],
                                     .from = fields[1].v[i],
                                     .until = fields[2].v[i],
                                     .to = fields[3].v[i]};
    return all;
}

static void fetch(herd_ctx *own, void *path) {
    (void)own;
    herd_cache_fetch(path, NULL);
}

static void fetch_ahead(const herd_job_runner *r, parts all) {
    HERD_EACH (p, all) {
        herd_ctx *own = herd_ctx_new(NULL);
        int archive = herd_job_archive(r->schedule, p->iteration, p->job);
        const char *number = herd_format(own, "%d", archive);
        herd_work_queue_add(r->fetcher, own, fetch,
                            (char *)herd_archive_path(own, r->schedule->options, number));
    }
}

static reading start_reading(const herd_job_runner *r, part p) {
    herd_ctx *cx = herd_ctx_new(r->cx);
    herd_filter *egs = herd_job_egs(herd_ctx_apart(cx), r->schedule, p.iteration, p.job);
    if (p.from)
        egs = herd_skip_filter(egs->cx, egs, p.from);
    return (reading){.cx = cx, .part = p, .egs = egs->name, .loader = herd_loader_open(cx, egs)};
}

/* Kaldi's drivers compare jobs by `output` alone, and keep every job of a network that lacks it. */
static double objective_of(const herd_job_result *job) {
    HERD_EACH (s, job->scores)
        if (!strcmp(s->name, "output"))
            return (s->objective + s->penalty) / s->weight;
    return 0;
}

/* The job's log so far travels with its state, so that one worker writes the whole file. */
static herd_job_result hand_over(herd_job_runner *r, herd_ctx *cx, part p, int log) {
    r->outgoing.used = 0;
    herd_job_result job = herd_trainer_save(r->trainer, &r->outgoing);
    const char *text = herd_task_log_text(cx, log);
    herd_image_text(&r->outgoing, cx, &text);
    if (!herd_error(cx))
        herd_hand_over_send(r->hand_over, p.to, r->outgoing.bytes, r->outgoing.used);
    return job;
}

/* Returns the frames that the job has had. */
static double take_over(herd_job_runner *r, herd_ctx *cx, herd_received state) {
    herd_state_image image = {
        .dev = r->dev, .use = HERD_IMAGE_RESTORING, .bytes = state.bytes, .size = state.size};
    herd_job_result job = herd_trainer_restore(r->trainer, &image);
    const char *text = NULL;
    herd_image_text(&image, cx, &text);
    if (text)
        herd_write_fully(herd_logging.fd, text, strlen(text));
    HERD_LOG("The job has moved here after %d minibatches, as %.1f MB in %.3f s. The times below "
             "are those of its second part.",
             (int)job.minibatches, (double)state.size / 1e6, state.seconds);
    return job.frames;
}

static herd_msg *answer_for(herd_ctx *cx, part p, const herd_job_result *job) {
    herd_msg *m = herd_msg_new(cx, "trained");
    herd_msg_put_number(m, "job", p.job);
    herd_msg_put_number(m, "objective", job->divergence ? 0 : objective_of(job));
    herd_msg_put_number(m, "frames", isfinite(job->frames) ? job->frames : 0);
    herd_msg_put_number(m, "minibatches", (double)job->minibatches);
    herd_msg_put_number(m, "startup", job->startup);
    herd_msg_put_number(m, "input", job->input);
    herd_msg_put_number(m, "compute", job->compute);
    herd_msg_put(m, "divergence", job->divergence ? job->divergence : "");
    return m;
}

static void keep_result(herd_job_runner *r, int job, const herd_snapshot *like) {
    int i = 0;
    while (i < r->results.n && r->results.v[i].job)
        i++;
    if (i == r->results.n)
        HERD_PUSH(r->cx, r->results)->model = herd_snapshot_like(r->cx, like);
    r->results.v[i].job = job;
    herd_snapshot_take(r->results.v[i].model, herd_job_runner_device_net(r));
}

/* After a failure it waits for the thread, since the process is about to end. */
static void write_log(const herd_job_runner *r, herd_ctx *cx, int log, herd_finished_task task) {
    enum { MOST_UNWRITTEN = 64 };
    task.failed = herd_error(cx) != NULL;
    if (task.failed)
        HERD_VLOG(HERD_LEVEL_ERROR, "%s", herd_error(cx));
    task.verb = "train";
    task.text = herd_task_log_text(cx, log);
    herd_task_log_write_later(r->log_writer, r->schedule->options, task);
    herd_work_queue_wait(r->log_writer, cx, task.failed ? 0 : MOST_UNWRITTEN);
}

static void run_part(herd_job_runner *r, reading in, const herd_snapshot *start, double shrink) {
    const herd_schedule *s = r->schedule;
    part p = in.part;
    herd_received state = p.from ? herd_hand_over_receive(r->hand_over) : (herd_received){0};
    double started = herd_now();
    herd_ctx *cx = herd_ctx_new(r->cx);
    const char *model = herd_model_path(cx, s->options, p.iteration);
    const char *name = herd_format(cx, "train.%d.%d", p.iteration, p.job);
    const char *subject = herd_format(cx, "%s at rate %g and scale %g, on \"%s\"", model,
                                      s->iterations.v[p.iteration].job_rate, shrink, in.egs);
    /* A GPU's job is over in seconds, and should not spend any of them waiting for the share. */
    bool in_memory = p.until || r->dev->card != HERD_NO_CARD;
    int log = in_memory ? herd_task_log_in_memory(cx, s->options, "train") : -1;
    if (!in_memory)
        herd_task_log(cx, s->options, name, "train", subject);
    herd_schedule_tune(s, p.iteration, r->net);
    herd_device_net_upload_settings(herd_job_runner_device_net(r));
    if (!p.from)
        herd_snapshot_put(start, herd_job_runner_device_net(r), (float)shrink);
    herd_engine_name_sources(herd_trainer_engine(r->trainer), model, in.egs);
    herd_job_settings settings = herd_job_settings_at(cx, s, p.iteration);
    herd_trainer_begin(r->trainer, &settings.train, started);
    double earlier_frames = p.from ? take_over(r, cx, state) : 0;
    const herd_batch *batch;
    for (int done = 0;
         (!p.until || done < p.until) && (batch = herd_trainer_next(r->trainer, in.loader)); done++)
        herd_trainer_step(r->trainer, batch);

    herd_job_result job = p.until ? hand_over(r, cx, p, log) : herd_trainer_end(r->trainer);
    if (job.divergence)
        HERD_VLOG(HERD_LEVEL_ERROR, "%s", job.divergence);
    else if (job.frames == 0 && !p.until)
        herd_fail(cx, "%s: there are no examples, or too few for a minibatch", in.egs);
    job.frames -= earlier_frames;
    job.minibatches -= HERD_MIN(p.from, job.minibatches);
    herd_log_job_speed(&job);
    if (!p.until)
        keep_result(r, p.job, start);
    if (in_memory && (!p.until || herd_error(cx)))
        write_log(r, cx, log,
                  (herd_finished_task){
                      .name = name, .subject = subject, .seconds = herd_now() - started});
    herd_msg *m = answer_for(in.cx, p, &job);
    herd_msg_put_number(m, "transfer", state.seconds);
    herd_ctx_free(cx);
    if (!herd_error(r->cx))
        herd_member_send(r->member, m);
    if (job.divergence)
        make_trainer(r);
}

/* The driver plans afresh if it has paused for a change of workers that then did not come. */
static void drop_unless_next(herd_job_runner *r, parts own) {
    if (r->next.cx && (!own.n || memcmp(&r->next.part, own.v, sizeof *own.v) != 0)) {
        herd_ctx_free(r->next.cx);
        r->next = (reading){0};
    }
}

/* The examples of each part are read during the one before. */
void herd_job_runner_train(herd_job_runner *r, const herd_msg *order, const herd_snapshot *start,
                           double shrink) {
    int iteration = herd_msg_int(order, "iteration");
    parts own = parts_of(order, "", iteration), ahead = parts_of(order, "next-", iteration + 1);
    drop_unless_next(r, own);
    fetch_ahead(r, own);
    fetch_ahead(r, ahead);
    HERD_EACH (old, r->results)
        old->job = 0;
    for (int i = 0; i < own.n && !herd_error(r->cx); i++) {
        reading now = r->next.cx ? r->next : start_reading(r, own.v[i]);
        r->next = i + 1 < own.n ? start_reading(r, own.v[i + 1])
                  : ahead.n     ? start_reading(r, ahead.v[0])
                                : (reading){0};
        run_part(r, now, start, shrink);
        herd_ctx_free(now.cx);
    }
}

void herd_job_runner_drain(const herd_job_runner *r) {
    herd_work_queue_wait(r->log_writer, r->cx, 0);
}

const herd_snapshot *herd_job_runner_result(const herd_job_runner *r, int job) {
    HERD_EACH (own, r->results)
        if (own->job == job)
            return own->model;
    return NULL;
}
