/* usage: op-twins [--gpu[=PRECISION]] [--quick] [WORD]     runs the cases with WORD in their names
 */
#include "tests/ops/compare_ops.h"

#include <stdatomic.h>
#include <stdio.h>
#include <strings.h>

#include "os/thread_pool.h"
#include "program/executor.h"

enum { MOST_CASES = 512, MOST_THREADS = 16, LARGEST_FP16 = 65504 };

typedef struct {
    const char *name;
    void (*write)(twin *t);
} twin_case;

static twin_case cases[MOST_CASES];
static int case_count;
static atomic_bool covered[HERD_OP_COUNT];

void twin_enrol(const char *name, void (*write)(twin *t)) {
    cases[case_count++] = (twin_case){name, write};
}

/* The first few serve runs that are slow: under a sanitizer, or without a GPU. */
static const struct {
    int rows, cols;
} sizes[] = {{0, 5}, {1, 1}, {9, 7}, {39, 70}, {3, 0}, {64, 256}, {6, 4187}, {1203, 850}};
enum { QUICK_SIZES = 5 };

typedef struct {
    herd_dev *dev;
    herd_executor *executor;
    bool fuse;
} side;

static void ignore_results(void *arg, int64_t tag, const void *outbox) {
    (void)arg, (void)tag, (void)outbox;
}

static void run(const twin_case *c, twin *t, side on) {
    t->p = herd_program_new(t->cx, on.dev);
    t->p->spare_room = SIZE_MAX; /* Shared memory would add ops that clear padding. */
    c->write(t);
    herd_program_finish(t->p, on.fuse);
    HERD_EACH (op, t->p->ops)
        if (on.fuse)
            covered[op->id] = true;
    herd_loaded *loaded = herd_executor_load(on.executor, t->p);
    for (int step = 0; step < t->steps; step++) {
        void *inbox = herd_executor_begin(on.executor, loaded);
        if (!inbox)
            break;
        t->control.seed++;
        *(herd_control *)herd_program_host(t->p, inbox, t->p->control) = t->control;
        if (t->pre)
            herd_preconditioner_advance(t->pre, false);
        herd_executor_submit(on.executor, loaded, ignore_results, NULL, step);
    }
    herd_executor_drain(on.executor);
}

/* The largest difference, against the size of that element and of a typical one. */
static double difference(const double *expected, const double *found, int count, int *where) {
    double squares = 0, worst = 0;
    int numbers = 0;
    for (int i = 0; i < count; i++)
        if (isfinite(expected[i]) && expected[i] != 0) {
            squares += expected[i] * expected[i];
            numbers++;
        }
    double typical = fmax(numbers ? sqrt(squares / numbers) : 0, 0.1);
    for (int i = 0; i < count; i++) {
        if (expected[i] == found[i] || (isnan(expected[i]) && isnan(found[i])))
            continue;
        double error = fabs(found[i] - expected[i]) / (fabs(expected[i]) + typical);
        if (isnan(error) || error > worst) {
            worst = isnan(error) ? INFINITY : error;
            *where = i;
        }
    }
    return worst;
}

static const char *disagreement(twin *reference, twin *subject) {
    static const double tolerances[] = {[HERD_PRECISION_FP32] = 5e-5,
                                        [HERD_PRECISION_TF32] = 5e-3,
                                        [HERD_PRECISION_BF16] = 2e-2,
                                        [HERD_PRECISION_FP16] = 5e-3};
    if (subject->fused && subject->p->ops.n != subject->fused)
        return herd_format(subject->cx, "fusing left %d ops, not %d", subject->p->ops.n,
                           subject->fused);
    for (int k = 0; k < reference->operands.n; k++) {
        herd_view whole = reference->operands.v[k].whole;
        double *expected = twin_fetch(reference, whole);
        const float *known = reference->operands.v[k].known;
        for (int i = 0; known && i < whole.rows * whole.cols; i++)
            expected[i] = known[i];
        for (int i = 0;
             subject->operands.v[k].whole.type == HERD_F16 && i < whole.rows * whole.cols; i++)
            if (fabs(expected[i]) > LARGEST_FP16)
                expected[i] = copysign(INFINITY, expected[i]);
        const double *found = twin_fetch(subject, subject->operands.v[k].whole);
        int at = 0;
        if (difference(expected, found, whole.rows * whole.cols, &at) >
            subject->slack * tolerances[subject->p->dev->precision])
            return herd_format(subject->cx, "operand %d has %g at (%d, %d), not %g", k, found[at],
                               at / whole.cols, at % whole.cols, expected[at]);
    }
    return NULL;
}

static bool agrees(const twin_case *c, twin start, side cpu, side other) {
    static const char *const layouts[] = {"padded", "strided", "mixed"};
    twin reference = start, subject = start;
    run(c, &reference, cpu);
    run(c, &subject, other);
    const char *problem = herd_error(start.cx);
    problem = problem ? problem : disagreement(&reference, &subject);
    if (problem)
        printf("FAILED %s, %d by %d, %s: %s\n", c->name, start.rows, start.cols,
               layouts[start.layout], problem);
    return !problem;
}

/* The trials of one precision, which threads share out. A trial is a case, a size and a layout. */
typedef struct {
    bool gpu;
    herd_precision precision;
    HERD_LIST(const twin_case *) cases;
    int trials;
    atomic_int next, failures;
    struct {
        herd_ctx *cx;
        side cpu, other;
    } threads[MOST_THREADS];
} sweep;

/* Each thread has devices of its own, and all share the card's one context. */
static void open_devices(sweep *s, int thread) {
    herd_ctx *cx = s->threads[thread].cx = herd_ctx_new(NULL);
    herd_dev *cpu = herd_cpu_open(cx),
             *dev = s->gpu && cpu ? herd_gpu_open(cx, HERD_ANY_CARD, s->precision) : cpu;
    if (!dev)
        return;
    dev->precision = dev->training_precision;
    s->threads[thread].cpu =
        (side){cpu, herd_executor_new(cx, cpu, HERD_RUN_IN_ORDER, SIZE_MAX), false};
    s->threads[thread].other = (side){
        dev, herd_executor_new(cx, dev, s->gpu ? HERD_RUN_RECORDED : HERD_RUN_SHUFFLED, SIZE_MAX),
        true};
}

/* The largest sizes come first, so that the threads end together. */
static void run_trials(void *arg, int thread) {
    sweep *s = arg;
    herd_ctx *cx = s->threads[thread].cx;
    for (int trial; !herd_error(cx) && (trial = s->trials - ++s->next) >= 0;) {
        int k = trial / s->cases.n;
        twin start = {.cx = herd_ctx_new(cx),
                      .other = s->threads[thread].other.dev,
                      .rows = sizes[k / TWIN_LAYOUTS].rows,
                      .cols = sizes[k / TWIN_LAYOUTS].cols,
                      .layout = k % TWIN_LAYOUTS,
                      .coarse = herd_dev_type(s->threads[thread].other.dev) != HERD_F32,
                      .rng = herd_rng_new(k),
                      .control = {k, HERD_DRAW_RANDOM, 0.5F, 1, 2, 0.5F, 0.25F, 0.8F, true},
                      .steps = 2, /* The second is recorded. */
                      .slack = 1};
        s->failures += !agrees(s->cases.v[trial % s->cases.n], start, s->threads[thread].cpu,
                               s->threads[thread].other);
        herd_ctx_free(start.cx);
    }
}

static int try_cases(bool gpu, herd_precision precision, int size_count, const char *word) {
    sweep s = {.gpu = gpu, .precision = precision};
    int threads = HERD_MIN(herd_cpu_count(), MOST_THREADS);
    for (int i = 0; i < threads; i++)
        open_devices(&s, i);
    herd_ctx *cx = s.threads[0].cx;
    for (const twin_case *c = cases; c < cases + case_count; c++)
        if (strstr(c->name, word))
            *HERD_PUSH(cx, s.cases) = c;
    s.trials = s.cases.n * size_count * TWIN_LAYOUTS;
    if (!herd_error(cx)) {
        herd_parallel_for(threads, run_trials, &s, threads);
        printf("op twins on the %s in %s: %d cases, %d failures\n", s.threads[0].other.dev->name,
               herd_precision_name(precision), s.cases.n, s.failures);
    } else if (precision != HERD_PRECISION_FP32) {
        printf("skipped: %s\n", herd_error(cx));
    } else {
        s.failures = printf("FAILED: %s\n", herd_error(cx)) > 0;
    }
    for (int i = 0; i < threads; i++)
        herd_ctx_free(s.threads[i].cx);
    return s.failures;
}

int main(int argc, char **argv) {
    bool gpu = false, quick = false;
    const char *word = "", *only = "";
    for (int i = 1; i < argc; i++)
        if (!strncmp(argv[i], "--gpu", 5)) {
            gpu = true;
            only = argv[i] + 5 + (argv[i][5] == '=');
        } else if (!strcmp(argv[i], "--quick")) {
            quick = true;
        } else {
            word = argv[i];
        }
    setvbuf(stdout, NULL, _IOLBF, 0);
    int size_count = quick ? QUICK_SIZES : HERD_LEN(sizes);
    int failures = 0;
    herd_precision last = gpu ? HERD_PRECISION_FP16 : HERD_PRECISION_FP32;
    for (herd_precision precision = HERD_PRECISION_FP32; precision <= last; precision++)
        if (!*only || !strcasecmp(only, herd_precision_name(precision)))
            failures += try_cases(gpu, precision, size_count, word);
    if (!gpu)
        puts(
            "skipped: the comparison of each op with its CUDA twin, which `make test-gpu` runs. On "
            "the CPU only known values, fusion and the order of ops are checked");
    for (int id = 0; gpu && !failures && !*word && id < HERD_OP_COUNT; id++)
        if (!covered[id])
            failures += printf("FAILED: no case has the op %s\n", herd_op_table[id].name) > 0;
    return failures > 0;
}
