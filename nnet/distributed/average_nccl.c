/* Averaging through NCCL: a sum inside each PC, an all-reduce among one rank from each, and a
 * broadcast inside each again. The library is loaded on first use and needs no header here. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include "distributed/average.h"

enum { SUM = 0, FLOAT32 = 7, FLOAT64 = 8, BFLOAT16 = 9, ID_BYTES = 128 };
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
    void *inside, *between; /* Within this PC and among the PCs; NULL without a partner there. */
    int pcs;
    double *stats; /* On the device. */
    bool failed;   /* The context's failure is NCCL's. */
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
    r->failed |= status && !herd_error(r->base.cx);
    if (status)
        herd_fail(r->base.cx, "NCCL: %s: %s; NCCL_DEBUG=WARN makes it log more", doing,
                  nccl.GetErrorString(status));
}

/* The name of the network interface that has this IPv4 address, or NULL. */
static const char *interface_of(herd_ctx *cx, const char *address) {
    struct ifaddrs *all;
    struct in_addr wanted;
    const char *name = NULL;
    if (inet_pton(AF_INET, address, &wanted) != 1 || getifaddrs(&all) != 0)
        return NULL;
    for (const struct ifaddrs *each = all; each && !name; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
            ((struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr == wanted.s_addr)
            name = herd_strdup(cx, each->ifa_name);
    freeifaddrs(all);
    return name;
}

/* The runner copies the user's NCCL_SOCKET_IFNAME to every PC, but their interfaces may have other
 * names. The variable lists prefixes, or whole names after `=`, or what to avoid after `^`. */
static bool users_interface_exists(herd_ctx *cx) {
    const char *list = getenv("NCCL_SOCKET_IFNAME");
    struct ifaddrs *all;
    if (!list || *list == '^' || getifaddrs(&all) != 0)
        return list != NULL;
    bool exact = *list == '=', found = false;
    herd_strings names = herd_split(cx, list + exact, ",");
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        HERD_EACH (name, names)
            found |= **name && each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
                     !strncmp(each->ifa_name, *name, strlen(*name) + exact);
    freeifaddrs(all);
    return found;
}

void herd_nccl_configure(herd_ctx *cx, herd_rank_info rank_info) {
    enum { DEFAULT, FORCE };
    const herd_process_hooks *process = herd_member_options_of(rank_info.member)->process;
    /* A ring of plain blocks sends the fewest bytes. */
    process->set_variable("NCCL_ALGO", "Ring", DEFAULT);
    process->set_variable("NCCL_PROTO", "Simple", DEFAULT);
    if (rank_info.transport == HERD_BY_NCCL_WITHOUT_P2P)
        process->set_variable("NCCL_P2P_DISABLE", "1", FORCE);
    const char *interface = interface_of(cx, rank_info.address);
    if (interface)
        process->set_variable("NCCL_SOCKET_IFNAME", herd_format(cx, "=%s", interface),
                              users_interface_exists(cx) ? DEFAULT : FORCE);
    /* NCCL is told which ranks share a PC, since host names may be equal. It refuses two ranks on
     * one card, so those are each given a host of their own. */
    int host = rank_info.cards_shared ? rank_info.rank : rank_info.pcs.v[rank_info.rank];
    process->set_variable("NCCL_HOSTID", herd_format(cx, "herd-%d", host), FORCE);
}

static int position(herd_ints group, int rank) {
    for (int i = 0; i < group.n; i++)
        if (group.v[i] == rank)
            return i;
    return -1;
}

/* Makes the communicator of some ranks. Every rank calls this, each with its own list. The result
 * is NULL for a rank that is alone in the list or not in it. */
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

/* Ranks that share a card are taken two at a time as a PC, so that one card can check every step of
 * an average. */
static bool on_same_pc(const herd_rank_info *info, int a, int b) {
    return info->pcs.v[a] == info->pcs.v[b] && (!info->cards_shared || a / 2 == b / 2);
}

static void connect_all(herd_ctx *cx, ranks *r) {
    const herd_rank_info *info = &r->base.rank_info;
    herd_ints neighbours = {0}, leaders = {0};
    for (int rank = 0; rank < info->size; rank++) {
        int first = 0;
        while (!on_same_pc(info, first, rank))
            first++;
        if (first == rank)
            *HERD_PUSH(cx, leaders) = rank;
        if (on_same_pc(info, rank, info->rank))
            *HERD_PUSH(cx, neighbours) = rank;
    }
    r->pcs = leaders.n;
    r->inside = connect_group(cx, r, neighbours);
    r->between = connect_group(cx, r, leaders);
}

static bool has_two_levels(const ranks *r) {
    return r->inside && r->pcs > 1;
}

/* Leaves the PC's sum with its first rank. */
static void sum_inside_pc(ranks *r, void *data, size_t count, int type) {
    if (count && has_two_levels(r) && !herd_error(r->base.cx))
        check(r, nccl.Reduce(data, data, count, type, SUM, 0, r->inside, r->dev->stream),
              "summing");
}

/* Follows sum_inside_pc, and gives the whole sum to every rank. */
static void finish_sum(ranks *r, void *data, size_t count, int type) {
    void *stream = r->dev->stream, *level = r->pcs == 1 ? r->inside : r->between;
    if (!count || herd_error(r->base.cx))
        return;
    if (level)
        check(r, nccl.AllReduce(data, data, count, type, SUM, level, stream), "summing");
    if (has_two_levels(r))
        check(r, nccl.Broadcast(data, data, count, type, 0, r->inside, stream), "broadcasting");
}

static void exchange(ranks *r, herd_snapshot *sum, bool packing) {
    size_t size = sum->stats.n * sizeof(double), floats = herd_snapshot_floats(sum);
    r->dev->copy(r->dev, r->stats, sum->stats.v, size);
    sum_inside_pc(r, sum->params.v, floats, FLOAT32);
    if (packing) {
        herd_snapshot_pack(sum, r->base.packed);
        finish_sum(r, r->base.packed.v, floats, BFLOAT16);
        herd_snapshot_unpack(sum, r->base.packed);
    } else {
        finish_sum(r, sum->params.v, floats, FLOAT32);
    }
    sum_inside_pc(r, r->stats, sum->stats.n, FLOAT64);
    finish_sum(r, r->stats, sum->stats.n, FLOAT64);
    r->dev->copy(r->dev, sum->stats.v, r->stats, size);
}

static void set_deadline(herd_rank_info rank_info, const herd_snapshot *s, const char *why) {
    double bytes = (double)(herd_snapshot_floats(s) * sizeof(float));
    double patience = herd_member_options_of(rank_info.member)->patience;
    herd_member_deadline(rank_info.member, 2 * patience + bytes / slowest_bytes_per_second,
                         HERD_TRANSPORT_FAILED, why);
}

/* Any other failure is the card's or the PC's, and is left to the caller. */
static void quit_if_failed(const ranks *r) {
    if (r->failed)
        herd_member_quit(r->base.rank_info.member, HERD_TRANSPORT_FAILED, herd_error(r->base.cx));
}

static void average(herd_averager *averager, const herd_contribution *contributions, int count,
                    const herd_snapshot *base, herd_snapshot *mean) {
    herd_ctx *cx = herd_ctx_new(averager->cx);
    herd_sum_own_contributions(averager, contributions, count, base, mean);
    /* Every rank arrives first, so that the deadline measures NCCL alone. */
    herd_member_gather(averager->rank_info.member, cx, "");
    set_deadline(averager->rank_info, mean, "NCCL did not finish an average in time");
    exchange((ranks *)averager, mean, base != NULL);
    quit_if_failed((ranks *)averager);
    herd_member_deadline(averager->rank_info.member, 0, NULL, NULL);
    herd_ctx_free(cx);
}

static void self_test(herd_ctx *cx, ranks *r, herd_snapshot *trial) {
    size_t count = herd_snapshot_floats(trial);
    float *sums = herd_try_alloc(cx, count, sizeof(float)), size = (float)r->base.rank_info.size;
    herd_snapshot_fill(trial, (float)r->base.rank_info.rank + 1);
    exchange(r, trial, false);
    if (sums)
        r->dev->copy(r->dev, sums, trial->params.v, count * sizeof(float));
    for (size_t i = 0; i < count && !herd_error(cx); i++)
        if ((r->failed = sums[i] != size * (size + 1) / 2))
            herd_fail(cx, "NCCL gave a wrong sum in its self-test");
}

herd_averager *herd_average_nccl_open(herd_ctx *cx, herd_rank_info rank_info,
                                      const herd_snapshot *like) {
    ranks *r = HERD_NEW(cx, ranks, 1);
    *r = (ranks){.base = {.cx = cx, .rank_info = rank_info, .description = "", .average = average},
                 .dev = like->dev};
    r->stats = herd_dev_alloc(cx, r->dev, like->stats.n * sizeof(double));
    herd_ctx *scratch = herd_ctx_new(cx);
    herd_snapshot *trial = herd_snapshot_like(scratch, like);
    if (herd_error(cx))
        return &r->base;
    set_deadline(rank_info, like, "NCCL did not finish its self-test in time");
    connect_all(scratch, r);
    self_test(scratch, r, trial);
    quit_if_failed(r);
    if (!herd_error(cx))
        herd_member_gather(rank_info.member, scratch, "");
    herd_member_deadline(rank_info.member, 0, NULL, NULL);
    herd_ctx_free(scratch);

    int version = 0;
    bool p2p = rank_info.transport != HERD_BY_NCCL_WITHOUT_P2P;
    nccl.GetVersion(&version);
    r->base.description = herd_format(
        cx, "NCCL %d.%d.%d%s (%d ranks in %d group%s)", version / 10000, version / 100 % 100,
        version % 100, p2p ? "" : " without P2P", rank_info.size, r->pcs, r->pcs > 1 ? "s" : "");
    return &r->base;
}
