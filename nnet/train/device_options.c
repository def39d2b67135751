#include "train/device_options.h"

#include <pthread.h>
#include <unistd.h>

#include "base/log.h"
#include "os/gpu_lock.h"
#include "train/card_choice.h"

enum { TRIES_PER_WARNING = 60 };

herd_opt herd_device_flags(herd_ctx *cx, herd_device_options *device_options) {
    const herd_opt opts[] = {
        HERD_OPT("use-gpu", &device_options->use_gpu,
                 "yes, no, optional (the CPU if there is no GPU) or wait (for a card of its own)"),
        HERD_OPT("precision", &device_options->precision, HERD_PRECISION_HELP),
        HERD_OPT("max-memory", &device_options->max_memory, HERD_MAX_MEMORY_HELP),
        HERD_IGNORED("compiler.cache-capacity", int),
        HERD_IGNORED("compiler.use-shortcut", bool),
        HERD_IGNORED("computation.debug", bool),
        HERD_IGNORED("cuda-cache-memory", bool),
        HERD_IGNORED("cuda-memory-proportion", float),
        HERD_IGNORED("cuda-use-tensor-cores", bool),
        HERD_IGNORED("cuda-use-tf32-compute", bool),
        HERD_IGNORED("optimization.allocate-from-other", bool),
        HERD_IGNORED("optimization.allow-left-merge", bool),
        HERD_IGNORED("optimization.allow-right-merge", bool),
        HERD_IGNORED("optimization.backprop-in-place", bool),
        HERD_IGNORED("optimization.consolidate-model-update", bool),
        HERD_IGNORED("optimization.convert-addition", bool),
        HERD_IGNORED("optimization.extend-matrices", bool),
        HERD_IGNORED("optimization.initialize-undefined", bool),
        HERD_IGNORED("optimization.max-deriv-time", int),
        HERD_IGNORED("optimization.max-deriv-time-relative", int),
        HERD_IGNORED("optimization.memory-compression-level", int),
        HERD_IGNORED("optimization.min-deriv-time", int),
        HERD_IGNORED("optimization.move-sizing-commands", bool),
        HERD_IGNORED("optimization.optimize", bool),
        HERD_IGNORED("optimization.optimize-row-ops", bool),
        HERD_IGNORED("optimization.propagate-in-place", bool),
        HERD_IGNORED("optimization.remove-assignments", bool),
        HERD_IGNORED("optimization.snip-row-ops", bool),
        HERD_IGNORED("optimization.split-row-ops", bool),
    };
    return HERD_GROUP_OF(cx, opts);
}

/* The position of `value` among the choices, or 0 and a failure. */
static int choose(herd_ctx *cx, const char *option, const char *value, const char *const *choices,
                  const char *hint) {
    for (int i = 0; choices[i]; i++)
        if (!strcmp(value, choices[i]))
            return i;
    herd_fail(cx, "--%s is '%s', but must be %s", option, value, hint);
    return 0;
}

bool herd_device_wants_gpu(herd_ctx *cx, herd_device_options device_options) {
    return strcmp(device_options.use_gpu, "no") != 0 && herd_cuda_built() &&
           (strcmp(device_options.use_gpu, "optional") != 0 || herd_cards_find(cx).n > 0);
}

enum { NO, YES, OPTIONAL, WAIT };

static int use_of(herd_ctx *cx, herd_device_options device_options) {
    static const char *const uses[] = {"no", "yes", "optional", "wait", NULL};
    return choose(cx, "use-gpu", device_options.use_gpu, uses, "yes, no, optional or wait");
}

static int precision_of(herd_ctx *cx, herd_device_options device_options) {
    static const char *const precisions[] = {"", "fp32", "tf32", "bf16", "fp16", NULL};
    return choose(cx, "precision", device_options.precision, precisions,
                  "fp32, tf32, fp16 or bf16");
}

void herd_device_options_check(herd_ctx *cx, herd_device_options device_options) {
    use_of(cx, device_options);
    precision_of(cx, device_options);
    if (!(device_options.max_memory >= 0 && device_options.max_memory < 1e12))
        herd_fail(cx, "--max-memory is %g, but must be a number of MB, or 0",
                  device_options.max_memory);
}

static herd_dev *open_device(herd_ctx *cx, herd_device_options device_options) {
    int use = use_of(cx, device_options), precision = precision_of(cx, device_options);
    const char *why = "Herd was built without CUDA";
    for (int tries = 0; use != NO && herd_cuda_built() && !herd_error(cx); tries++) {
        herd_dev *dev = herd_open_best_card(cx, (herd_precision)precision, use == WAIT, &why);
        if (dev)
            return dev;
        if (use == OPTIONAL)
            break;
        if (use != WAIT || !strstr(why, HERD_GPU_BUSY)) {
            herd_fail(cx, "%s. To compute on the CPU, give --use-gpu=no", why);
            break;
        }
        if (tries % TRIES_PER_WARNING == 0)
            HERD_WARN("%s; trying again every second", why);
        sleep(1);
    }
    if (herd_error(cx))
        return NULL;
    if (use != NO)
        HERD_WARN("%s, so this runs on the CPU", why);
    return herd_cpu_open(cx);
}

herd_dev *herd_device_open(herd_ctx *cx, herd_device_options device_options) {
    herd_device_options_check(cx, device_options);
    herd_dev *dev = open_device(cx, device_options);
    if (dev)
        dev->limit = (size_t)((double)device_options.max_memory * (1 << 20));
    return dev;
}

typedef struct {
    herd_ctx *cx;
    const char *model;
    herd_nnet *net;
} reading;

static void *read_model(void *arg) {
    reading *r = arg;
    r->net = herd_nnet_load(r->cx, r->model);
    return NULL;
}

herd_dev *herd_device_open_with_model(herd_ctx *cx, herd_device_options device_options,
                                      const char *model, herd_nnet **net) {
    reading r = {herd_ctx_apart(cx), model, NULL};
    pthread_t thread;
    bool apart = pthread_create(&thread, NULL, read_model, &r) == 0;
    herd_dev *dev = herd_device_open(cx, device_options);
    if (apart)
        pthread_join(thread, NULL);
    else
        read_model(&r);
    if (herd_error(r.cx))
        herd_fail(cx, "%s", herd_error(r.cx));
    *net = r.net;
    r.net->cx = cx;
    return herd_error(cx) ? NULL : dev;
}
