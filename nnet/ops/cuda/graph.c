/* Records a step as a CUDA graph whose edges are exactly those of its herd_order. */
#include "ops/cuda/gpu.h"

typedef HERD_LIST(cudaGraphNode_t) nodes;

static void follow(herd_gpu *gpu, nodes earlier) {
#if CUDART_VERSION >= 13000
    cudaError_t status = cudaStreamUpdateCaptureDependencies(
        gpu->stream, earlier.v, NULL, earlier.n, cudaStreamSetCaptureDependencies);
#else
    cudaError_t status = cudaStreamUpdateCaptureDependencies(gpu->stream, earlier.v, earlier.n,
                                                             cudaStreamSetCaptureDependencies);
#endif
    herd_cuda_check(gpu, status, "ordering a step");
}

static void add_node(herd_ctx *cx, nodes *list, cudaGraphNode_t node) {
    HERD_EACH (old, *list)
        if (*old == node)
            return;
    *HERD_PUSH(cx, *list) = node;
}

/* What the next launch would wait for: an op's last kernels or, if it had none, its ancestors'. */
static nodes latest(herd_ctx *cx, herd_gpu *gpu) {
    enum cudaStreamCaptureStatus capturing;
    const cudaGraphNode_t *found = NULL;
    size_t count = 0;
#if CUDART_VERSION >= 13000
    const cudaGraphEdgeData *edges;
    cudaError_t status =
        cudaStreamGetCaptureInfo(gpu->stream, &capturing, NULL, NULL, &found, &edges, &count);
#elif CUDART_VERSION >= 12030
    const cudaGraphEdgeData *edges;
    cudaError_t status =
        cudaStreamGetCaptureInfo_v3(gpu->stream, &capturing, NULL, NULL, &found, &edges, &count);
#else
    cudaError_t status =
        cudaStreamGetCaptureInfo(gpu->stream, &capturing, NULL, NULL, &found, &count);
#endif
    nodes list = {0};
    if (herd_cuda_check(gpu, status, "recording a step"))
        for (size_t i = 0; i < count; i++)
            add_node(cx, &list, found[i]);
    return list;
}

static void capture_ops(herd_gpu *gpu, const herd_order *listed) {
    herd_ctx *cx = herd_ctx_new(gpu->dev.cx);
    const herd_order regrouped = herd_cuda_regroup(cx, gpu, listed), *order = &regrouped;
    nodes *ends = HERD_NEW(cx, nodes, order->count), earlier = {0};
    gpu->order = order;
    gpu->lacks_workspace = false;
    gpu->first_serial = gpu->serial + 1;
    for (int op = 0, count; op < order->count && !herd_error(cx); op += count) {
        count = herd_cuda_batch_length(gpu, order, op);
        earlier.n = 0;
        for (int member = op; member < op + count; member++)
            HERD_EACH (early, order->waits_for[member])
                HERD_EACH (node, ends[*early])
                    add_node(cx, &earlier, *node);
        follow(gpu, earlier);
        herd_cuda_run_batch(gpu, &order->ops[op], count);
        ends[op] = latest(cx, gpu);
        for (int member = op + 1; member < op + count; member++)
            ends[member] = ends[op];
    }
    gpu->order = NULL;
    herd_ctx_free(cx);
}

/* A lack of memory gives NULL, and is no failure, since the ops can run without a graph. */
static cudaGraphExec_t instantiate(herd_gpu *gpu, cudaGraph_t graph) {
    cudaGraphExec_t ready = NULL;
    cudaError_t status = cudaGraphInstantiateWithFlags(&ready, graph, 0);
    if (status == cudaErrorMemoryAllocation)
        cudaGetLastError();
    else
        herd_cuda_check(gpu, status, "preparing a step");
    return status == cudaSuccess ? ready : NULL;
}

void *herd_cuda_record(herd_dev *dev, const herd_order *order) {
    herd_gpu *gpu = (herd_gpu *)dev;
    cudaGraph_t graph = NULL;
    cudaGraphExec_t ready = NULL;
    pthread_mutex_lock(&herd_cuda_recording);
    /* The relaxed mode lets workspaces be allocated on the way. */
    if (herd_cuda_enter(gpu) &&
        herd_cuda_check(gpu, cudaStreamBeginCapture(gpu->stream, cudaStreamCaptureModeRelaxed),
                        "recording a step")) {
        capture_ops(gpu, order);
        herd_cuda_check(gpu, cudaStreamEndCapture(gpu->stream, &graph), "recording a step");
    }
    pthread_mutex_unlock(&herd_cuda_recording);
    if (!herd_error(dev->cx) && !gpu->lacks_workspace)
        ready = instantiate(gpu, graph);
    if (graph) {
        cudaGraphGetNodes(graph, NULL, &dev->kernels);
        cudaGraphDestroy(graph);
    }
    return ready;
}

void herd_cuda_replay(herd_dev *dev, void *graph) {
    herd_gpu *gpu = (herd_gpu *)dev;
    if (herd_cuda_enter(gpu))
        herd_cuda_check(gpu, cudaGraphLaunch(graph, gpu->stream), "starting a step");
}

void herd_cuda_forget(herd_dev *dev, void *graph) {
    (void)dev;
    cudaGraphExecDestroy(graph);
}
