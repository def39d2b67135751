/* Averaging through NCCL: a sum inside each PC, an all-reduce among one rank from each, and a
 * broadcast inside each again. The library is loaded on first use and needs no header here. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "distributed/average.h"

enum { SUM = 0, FLOAT32 = 7, FLOAT64 = 8, ID_BYTES = 128 };
static const double slowest_bytes_per_second = 2e6;

typedef struct {
    unsigned char bytes[ID_BYTES];
} unique_id;

/* NCCL 2's interface. Calls return 0 for success. */
static struct {
    int (*GetVersion)(int *version);
    const char *(*GetErrorString)(int status);
    int (*GetUniqueId)(unique_id *id);
    int (*CommInitRank)(void **comm, int size, unique_id id, int rank);
    int (*AllReduce)(const void *from, void *to, size_t n, int type, int op, void *comm, void *s);
    int (*Reduce)(const void *from, void *to, size_t n, int type, int op, int root, void *comm,
                  void *s);
    int (*Broadcast)(const void *from, void *to, size_t n, int type, int root, void *comm, void *s);
} nccl;

/* Communicators are never destroyed, since that can hang. They end with the process. */
typedef struct {
    herd_averager base;
    herd_dev *dev;
    void *inside, *between; /* NULL where this rank has no partner. */
    int pcs;
    double *stats; /* On the device. */
} ranks;

const char *herd_nccl_load(herd_ctx *cx) {
    void *library = dlopen("libnccl.so.2", RTLD_LAZY);
#define FIND(name) (nccl.name = (__typeof__(nccl.name))dlsym(library, "nccl" #name))
    if (library && FIND(GetVersion) && FIND(GetErrorString) && FIND(GetUniqueId) &&
        FIND(CommInitRank) && FIND(AllReduce) && FIND(Reduce) && FIND(Broadcast))
        return NULL;
#undef FIND
    return herd_format(cx, "NCCL is missing: %s", dlerror());
}

static void check(ranks *r, int status, const char *doing) {
    if (status)
        herd_fail(r->base.cx, "NCCL: %s: %s; NCCL_DEBUG=WARN makes it log more", doing,
                  nccl.GetErrorString(status));
}

static void choose_interface(const char *address) {
    struct ifaddrs *all;
    struct in_addr wanted;
    if (inet_pton(AF_INET, address, &wanted) != 1 || getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
            ((struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr == wanted.s_addr) {
            char exactly[64] = "=";
            setenv("NCCL_SOCKET_IFNAME", strncat(exactly, each->ifa_name, sizeof exactly - 2), 0);
        }
    freeifaddrs(all);
}

/* NCCL refuses two ranks on one card unless it takes them to be on different hosts. Such ranks are
 * paired into make-believe PCs, so that one card can check every step of an average. */
static herd_strings name_pcs(herd_ctx *cx, herd_rank_info rank_info) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    const char *card = getenv("CUDA_VISIBLE_DEVICES"), *pc = host;
    const char *place = herd_format(cx, "%s %s", host, card ? card : "");
    herd_strings places = herd_member_gather(rank_info.member, cx, place);
    bool shared = false;
    for (int a = 0; a < places.n; a++)
        for (int b = 0; b < a; b++)
            shared |= !strcmp(places.v[a], places.v[b]);
    if (shared) {
        setenv("NCCL_HOSTID", herd_format(cx, "%s-%d", host, rank_info.rank), 1);
        pc = herd_format(cx, "%s %d", host, rank_info.rank / 2);
    }
    return herd_member_gather(rank_info.member, cx, pc);
}

static int position(herd_ints group, int rank) {
    for (int i = 0; i < group.n; i++)
        if (group.v[i] == rank)
            return i;
    return -1;
}

/* All ranks call it, each with its own group. NULL for one that is alone or not in the group. */
static void *connect_group(herd_ctx *cx, ranks *r, herd_ints group) {
    int place = group.n > 1 ? position(group, r->base.rank_info.rank) : -1;
    unique_id id = {{0}};
    if (place == 0)
        check(r, nccl.GetUniqueId(&id), "starting");
    if (herd_error(cx))
        return NULL;
    herd_text hex = herd_text_new(cx);
    for (int i = 0; i < ID_BYTES; i++)
        herd_text_printf(&hex, "%02x", id.bytes[i]);
    herd_strings ids = herd_member_gather(r->base.rank_info.member, cx, hex.v);
    if (place < 0)
        return NULL;
    for (size_t i = 0; i < ID_BYTES; i++)
        id.bytes[i] = strtoul(herd_strndup(cx, ids.v[group.v[0]] + 2 * i, 2), NULL, 16);
    void *comm = NULL;
    check(r, nccl.CommInitRank(&comm, group.n, id, place), "connecting");
    return comm;
}

static void connect_all(herd_ctx *cx, ranks *r) {
    herd_strings pcs = name_pcs(cx, r->base.rank_info);
    herd_ints neighbours = {0}, leaders = {0};
    for (int rank = 0; rank < pcs.n; rank++) {
        int first = 0;
        while (strcmp(pcs.v[first], pcs.v[rank]) != 0)
            first++;
        if (first == rank)
            *HERD_PUSH(cx, leaders) = rank;
        if (!strcmp(pcs.v[rank], pcs.v[r->base.rank_info.rank]))
            *HERD_PUSH(cx, neighbours) = rank;
    }
    r->pcs = leaders.n;
    r->inside = connect_group(cx, r, neighbours);
    r->between = connect_group(cx, r, leaders);
}

static void add_up(ranks *r, void *data, size_t count, int type) {
    void *stream = r->dev->stream, *level = r->pcs == 1 ? r->inside : r->between;
    bool two_levels = r->inside && r->pcs > 1;
    if (!count || herd_error(r->base.cx))
        return;
    if (two_levels)
        check(r, nccl.Reduce(data, data, count, type, SUM, 0, r->inside, stream), "summing");
    if (level)
        check(r, nccl.AllReduce(data, data, count, type, SUM, level, stream), "summing");
    if (two_levels)
        check(r, nccl.Broadcast(data, data, count, type, 0, r->inside, stream), "broadcasting");
}

static void exchange(ranks *r, herd_snapshot *sum) {
    size_t size = sum->stats.n * sizeof(double);
    r->dev->copy(r->dev, r->stats, sum->stats.v, size);
    add_up(r, sum->params.v, herd_snapshot_floats(sum), FLOAT32);
    add_up(r, r->stats, sum->stats.n, FLOAT64);
    r->dev->copy(r->dev, sum->stats.v, r->stats, size);
}

static void set_deadline(herd_rank_info rank_info, const herd_snapshot *s, const char *type,
                         const char *why) {
    double bytes = (double)(herd_snapshot_floats(s) * sizeof(float));
    herd_member_deadline(
        rank_info.member,
        2 * herd_member_patience(rank_info.member) + bytes / slowest_bytes_per_second, type, why);
}

static void average(herd_averager *averager, const herd_contribution *contributions, int count,
                    herd_snapshot *mean) {
    herd_ctx *cx = herd_ctx_new(averager->cx);
    herd_sum_own_contributions(averager, contributions, count, mean);
    herd_member_gather(averager->rank_info.member, cx,
                       ""); /* So that the deadline is NCCL's alone. */
    set_deadline(averager->rank_info, mean, "failed", "NCCL did not finish an average in time");
    exchange((ranks *)averager, mean);
    herd_member_deadline(averager->rank_info.member, 0, NULL, NULL);
    herd_ctx_free(cx);
}

static void test(herd_ctx *cx, ranks *r, herd_snapshot *trial) {
    size_t count = herd_snapshot_floats(trial);
    float *sums = herd_try_alloc(cx, count, sizeof(float)), size = (float)r->base.rank_info.size;
    herd_snapshot_fill(trial, (float)r->base.rank_info.rank + 1);
    exchange(r, trial);
    if (sums)
        r->dev->copy(r->dev, sums, trial->params.v, count * sizeof(float));
    for (size_t i = 0; i < count && !herd_error(cx); i++)
        if (sums[i] != size * (size + 1) / 2)
            herd_fail(cx, "NCCL gave a wrong sum in its self-test");
}

herd_averager *herd_average_nccl_open(herd_ctx *cx, herd_rank_info rank_info,
                                      const herd_snapshot *like) {
    ranks *r = HERD_NEW(cx, ranks, 1);
    *r = (ranks){{cx, rank_info, "", average}, .dev = like->dev};
    r->stats = herd_dev_alloc(cx, r->dev, like->stats.n * sizeof(double));
    herd_ctx *scratch = herd_ctx_new(cx);
    herd_snapshot *trial = herd_snapshot_like(scratch, like);
    if (herd_error(cx))
        return &r->base;
    /* A ring of plain blocks sends the fewest bytes. */
    setenv("NCCL_ALGO", "Ring", 0);
    setenv("NCCL_PROTO", "Simple", 0);
    bool p2p = rank_info.transport != HERD_BY_NCCL_WITHOUT_P2P;
    if (!p2p)
        setenv("NCCL_P2P_DISABLE", "1", 1);
    choose_interface(rank_info.address);

    set_deadline(rank_info, like, HERD_UNABLE, "NCCL did not finish its self-test in time");
    connect_all(scratch, r);
    test(scratch, r, trial);
    if (herd_error(cx))
        herd_member_quit(rank_info.member, HERD_UNABLE, herd_error(cx));
    herd_member_gather(rank_info.member, scratch, "");
    herd_member_deadline(rank_info.member, 0, NULL, NULL);
    herd_ctx_free(scratch);

    int version = 0;
    nccl.GetVersion(&version);
    r->base.description = herd_format(
        cx, "NCCL %d.%d.%d%s (%d ranks in %d group%s)", version / 10000, version / 100 % 100,
        version % 100, p2p ? "" : " without P2P", rank_info.size, r->pcs, r->pcs > 1 ? "s" : "");
    return &r->base;
}
