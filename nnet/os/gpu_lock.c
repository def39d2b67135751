#include "os/gpu_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "os/channel.h"
#include "os/process.h"

typedef HERD_LIST(herd_strings) table;

/* The rows of an nvidia-smi query that have at least `columns` cells. */
static table query(herd_ctx *cx, const char *what, int columns) {
    table rows = {0};
    const char *script = herd_format(
        cx, "timeout -s KILL 20 nvidia-smi --query-%s --format=csv,noheader,nounits 2>/dev/null",
        what);
    herd_strings lines = herd_split(cx, herd_output_of(cx, script, NULL), "\n");
    HERD_EACH (line, lines) {
        herd_strings cells = herd_split(cx, *line, ",");
        HERD_EACH (cell, cells)
            *cell = herd_trim((char *)*cell);
        if (cells.n >= columns)
            *HERD_PUSH(cx, rows) = cells;
    }
    return rows;
}

/* Programs that only draw are not listed as computing at all. These open a compute context too. */
static bool is_desktop(const char *program) {
    static const char *const names[] = {
        "Xorg",    "Xwayland", "gnome-", "kwin",   "plasmashell", "nautilus",
        "firefox", "chrom",    "snapd-", "mutter", "xdg-desktop", "nvidia-cuda-mps-server",
    };
    const char *name = program;
    for (const char *at = program; *at && *at != ' '; at++)
        if (*at == '/')
            name = at + 1;
    for (int i = 0; i < HERD_LEN(names); i++)
        if (!strncmp(name, names[i], strlen(names[i])))
            return true;
    return false;
}

void herd_cards_update(herd_cards cards) {
    if (!cards.n)
        return;
    herd_ctx *cx = herd_ctx_new(NULL);
    table programs = query(cx, "compute-apps=gpu_uuid,process_name", 2);
    HERD_EACH (card, cards) {
        card->busy = false;
        HERD_EACH (row, programs)
            card->busy |= !strcmp(row->v[0], card->uuid) && !is_desktop(row->v[1]);
    }
    herd_ctx_free(cx);
}

herd_cards herd_cards_find(herd_ctx *cx) {
    herd_cards cards = {0};
    table rows = query(cx, "gpu=index,uuid,memory.total,name", 4);
    HERD_EACH (row, rows) {
        int index;
        double mebibytes = 0;
        herd_parse_double(row->v[2], &mebibytes);
        if (herd_parse_int(row->v[0], &index))
            *HERD_PUSH(cx, cards) = (herd_card){.id = row->v[0],
                                                .uuid = row->v[1],
                                                .name = row->v[3],
                                                .memory = mebibytes * 0x1p20};
    }
    herd_cards_update(cards);
    return cards;
}

bool herd_card_is(const herd_card *card, const char *word) {
    return !strcmp(card->id, word) ||
           (!strncmp(word, "GPU-", 4) && !strncmp(card->uuid, word, strlen(word)));
}

static const char *lock_path(herd_ctx *cx, const herd_card *card) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    char *name =
        *card->uuid ? herd_strdup(cx, card->uuid) : herd_format(cx, "%s-gpu-%s", host, card->id);
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '-';
    const char *folder = getenv("HERD_LOCK_DIR");
    return herd_format(cx, "%s/herd-%s.lock", folder && *folder ? folder : "/tmp", name);
}

/* Linux refuses O_CREAT on another user's file in /tmp, so making and opening are separate. */
static int open_lock(const char *path, int flags) {
    int fd = open(path, flags | O_RDONLY | O_CREAT | O_EXCL, 0444);
    if (fd >= 0)
        fchmod(fd, 0444);
    else if (errno == EEXIST)
        fd = open(path, flags | O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    return fd;
}

int herd_card_waiters_open(herd_ctx *cx) {
    int fd = open_lock(lock_path(cx, &(herd_card){.id = "waiters", .uuid = ""}), O_CLOEXEC);
    if (fd >= 0)
        herd_close_with(cx, fd);
    return fd;
}

bool herd_card_waiters_update(int fd, bool waiting) {
    struct flock own = {.l_type = waiting ? F_RDLCK : F_UNLCK}, other = {.l_type = F_WRLCK};
    fcntl(fd, F_OFD_SETLK, &own);
    return fcntl(fd, F_OFD_GETLK, &other) == 0 && other.l_type != F_UNLCK;
}

bool herd_card_hold(herd_ctx *cx, const herd_card *card) {
    const char *path = lock_path(cx, card);
    int fd = open_lock(path, 0);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0) {
        herd_close_with(cx, fd);
        return true;
    }
    if (errno != EWOULDBLOCK)
        herd_fail(cx, "cannot lock GPU %s: %s: %m", card->id, path);
    if (fd >= 0)
        close(fd);
    return false;
}

herd_cards herd_cards_visible(herd_ctx *cx) {
    herd_cards found = herd_cards_find(cx), visible = {0};
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list)
        return found;
    herd_strings words = herd_split(cx, list, ",");
    HERD_EACH (word, words) {
        herd_card named = {.id = herd_trim((char *)*word), .uuid = "", .name = ""};
        if (!*named.id || *named.id == '-') /* CUDA stops at the first entry that is no card. */
            break;
        HERD_EACH (card, found)
            if (herd_card_is(card, named.id))
                named = *card;
        *HERD_PUSH(cx, visible) = named;
    }
    return visible;
}

herd_strings herd_cards_claim(herd_ctx *cx, int count) {
    const char *granted = getenv(HERD_GRANTED_GPUS), *visible = getenv("CUDA_VISIBLE_DEVICES");
    herd_strings held = {0};
    int most = 0;
    if (granted && herd_parse_int(granted, &most)) {
        held = visible && *visible ? herd_split(cx, visible, ",") : held;
        held.n = HERD_MAX(HERD_MIN(held.n, HERD_MIN(most, count)), 0);
        return held;
    }
    herd_cards cards = herd_cards_visible(cx);
    for (int busy = 0; busy < 2; busy++)
        HERD_EACH (card, cards)
            if (held.n < count && card->busy == busy && herd_card_hold(cx, card))
                *HERD_PUSH(cx, held) = card->id;
    return held;
}

void herd_card_make_visible(const char *id, int (*set_variable)(const char *, const char *, int)) {
    set_variable("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    set_variable("CUDA_VISIBLE_DEVICES", id, 1);
    set_variable(HERD_GRANTED_GPUS, "1", 1);
}
