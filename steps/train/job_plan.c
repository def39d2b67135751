#include "steps/train/job_plan.h"

#include <sys/stat.h>

#include "steps/config/egs_dir.h"

/* A job is split between minibatches, so one with fewer than this stays whole. */
enum { FEWEST_MINIBATCHES = 8 };
/* A job's fixed costs make a smaller part of it look slower than it is. */
#define SMALLEST_TIMED_PART 0.25
/* How far each iteration moves a link's time for a byte back towards that of 1 Gb. */
#define LINK_RECOVERY 0.02

static herd_worker_stats *stats_of(const herd_job_planner *p, int rank) {
    return p->group->v[rank]->data;
}

herd_job_planner herd_job_planner_new(herd_ctx *cx, const herd_schedule *schedule,
                                      const herd_workers *group) {
    struct stat first;
    bool found = stat(herd_archive_path(cx, schedule->options, "1"), &first) == 0;
    return (herd_job_planner){.schedule = schedule,
                              .group = group,
                              .archive_bytes = found ? (double)first.st_size : 0,
                              .link_speed = HERD_LINK_SPEED};
}

/* Seconds for each frame, or INFINITY before any worker has been timed. */
static double fastest_pace(const herd_job_planner *p) {
    double fastest = INFINITY;
    for (int rank = 0; rank < p->group->n; rank++)
        if (stats_of(p, rank)->seconds_per_frame > 0)
            fastest = fmin(fastest, stats_of(p, rank)->seconds_per_frame);
    return p->job_frames > 0 ? fastest : INFINITY;
}

static bool always_hands_over(const herd_job_planner *p) {
    return !strcmp(p->schedule->options->hand_overs, "always");
}

/* A worker that has not been timed counts as one of the fastest. With --hand-overs=always so do
 * all, since there are speeds at which whole jobs fit best. */
static herd_worker_speed *speeds_of(herd_ctx *cx, const herd_job_planner *p) {
    herd_worker_speed *speeds = HERD_NEW(cx, herd_worker_speed, p->group->n);
    double fastest = fastest_pace(p);
    for (int rank = 0; rank < p->group->n; rank++) {
        const herd_worker_stats *w = stats_of(p, rank);
        bool own = w->seconds_per_frame > 0 && !always_hands_over(p);
        double pace = own ? w->seconds_per_frame : fastest;
        speeds[rank] =
            (herd_worker_speed){w->host_cache, isfinite(fastest) ? pace * p->job_frames : 1};
    }
    return speeds;
}

/* The time of fetching an archive, shared among the `rereads` times that it is still to be read. */
static double fetch_seconds(const herd_job_planner *p, double rereads) {
    bool remote = false;
    HERD_EACH (w, *p->group)
        remote |= (*w)->remote;
    bool counts = remote && isfinite(fastest_pace(p));
    return counts ? p->archive_bytes / HERD_LINK_SPEED / fmax(rereads, 1) : 0;
}

static herd_hand_over_costs costs_of(const herd_job_planner *p, int iteration) {
    const herd_schedule *s = p->schedule;
    herd_reach reach = HERD_REACHES_ALL;
    int fewest_held = s->options->archives;
    for (int rank = 0; rank < p->group->n; rank++) {
        reach = HERD_MIN(reach, stats_of(p, rank)->reach);
        if (p->group->v[rank]->remote)
            fewest_held = HERD_MIN(fewest_held, stats_of(p, rank)->host_cache->held);
    }
    bool always = always_hands_over(p);
    herd_hand_over_costs costs = {0};
    if (!always) {
        costs = herd_estimate_hand_over(stats_of(p, 0)->state_bytes, p->link_speed);
        costs.missing = 1 - (double)fewest_held / s->options->archives;
    }
    costs.fetch = fetch_seconds(p, (double)(s->planned - s->iterations.v[iteration].done) /
                                       s->options->archives);
    if (reach < HERD_REACHES_ALL)
        costs.between = INFINITY;
    if (reach < HERD_REACHES_OWN_PC || !isfinite(fastest_pace(p)) ||
        p->job_minibatches < (always ? 1 : FEWEST_MINIBATCHES))
        costs.inside = INFINITY;
    return costs;
}

herd_job_plan herd_plan_jobs(herd_ctx *cx, const herd_job_planner *p, int iteration) {
    const herd_schedule *s = p->schedule;
    if (iteration >= s->iterations.n || !p->group->n)
        return (herd_job_plan){0};
    int jobs = s->iterations.v[iteration].jobs, *archives = HERD_NEW(cx, int, jobs);
    for (int job = 1; job <= jobs; job++)
        archives[job - 1] = herd_job_archive(s, iteration, job);
    herd_job_route *routes =
        herd_route_jobs(cx, speeds_of(cx, p), p->group->n, archives, jobs, costs_of(p, iteration));
    return (herd_job_plan){routes, jobs, p->job_minibatches};
}

int *herd_plan_whole_jobs(herd_ctx *cx, const herd_job_planner *p, herd_ints archives) {
    return herd_assign_jobs(cx, speeds_of(cx, p), p->group->n, archives.v, archives.n,
                            fetch_seconds(p, 1));
}

int herd_put_parts(herd_msg *order, const char *prefix, herd_job_plan plan, int rank) {
    enum { BEGINNING, WHOLE, REST };
    int count = 0;
    for (int kind = BEGINNING; kind <= REST; kind++)
        HERD_EACH (route, plan) {
            if ((route->first == rank) != (kind != REST) ||
                (route->last == rank) != (kind != BEGINNING))
                continue;
            double split = fmax(round(route->share * plan.job_minibatches), 1);
            const char *const keys[] = {"job", "from", "until", "to"};
            const double values[] = {(double)(route - plan.v + 1), kind == REST ? split : 0,
                                     kind == BEGINNING ? split : 0, route->last};
            for (int i = 0; i < HERD_LEN(keys); i++)
                herd_msg_put_number(order, herd_format(order->cx, "%s%s", prefix, keys[i]),
                                    values[i]);
            count++;
        }
    return count;
}

/* Only hand-overs measure the links, and a slow link gets none. So without the recovery, one bad
 * moment would keep jobs inside their PCs for the rest of the run. */
static void note_link(herd_job_planner *p, bool new_iteration, double seconds_per_byte) {
    double estimate = 1 / p->link_speed;
    if (new_iteration && p->link_speed < HERD_LINK_SPEED)
        estimate += LINK_RECOVERY * (1 / HERD_LINK_SPEED - estimate);
    p->link_speed = 1 / (seconds_per_byte > 0 ? (estimate + seconds_per_byte) / 2 : estimate);
}

/* Planning slows a worker's first job, so a faster pace replaces the old one outright. A small part
 * can show only that, and it may be all that a worker gets which was slow for a while. */
static void note_pace(herd_worker_stats *stats, double pace, bool small) {
    double old = stats->seconds_per_frame;
    if (small)
        stats->seconds_per_frame = fmin(pace, old);
    else
        stats->seconds_per_frame = old > 0 ? fmin(pace, (pace + old) / 2) : pace;
}

void herd_job_planner_note(herd_job_planner *p, int iteration, herd_job_plan plan, int rank,
                           const herd_msg *trained) {
    unsigned job = HERD_MIN((unsigned)herd_msg_int(trained, "job") - 1, (unsigned)plan.n - 1);
    herd_job_route route = plan.v[job];
    herd_worker_stats *stats = stats_of(p, rank);
    bool crossed = p->group->v[route.first]->pc != p->group->v[route.last]->pc;
    note_link(p, job == 0 && rank == route.last,
              crossed ? herd_msg_number(trained, "transfer") / stats->state_bytes : 0);
    double frames = herd_msg_number(trained, "frames");
    if (!(frames > 0) || *herd_msg_text(trained, "divergence"))
        return;
    if (route.first == route.last) {
        p->job_frames = frames;
        /* The first iteration's minibatches have half the size. */
        p->job_minibatches = herd_msg_number(trained, "minibatches") / (iteration ? 1 : 2);
    }
    note_pace(stats, herd_msg_number(trained, "compute") / frames,
              frames < SMALLEST_TIMED_PART * p->job_frames);
}
