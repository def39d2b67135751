#include "tests/stand-ins/pc.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_PROCESSES = 256 };

/* A row of the file `usage`, which every process maps. */
typedef struct {
    atomic_int pid;
    atomic_size_t bytes[PRETEND_MAX_CARDS];
} user;

static user *users, *self;

static int open_file(int card, const char *name, int flags) {
    const char *folder = getenv("PRETEND_GPUS");
    folder = folder ? folder : "/var/tmp/pretend-gpus";
    char path[PATH_MAX];
    if (card == PRETEND_WHOLE_PC)
        snprintf(path, sizeof path, "%s/%s", folder, name);
    else
        snprintf(path, sizeof path, "%s/%d/%s", folder, card, name);
    return open(path, flags | O_CLOEXEC, 0666);
}

double pretend_setting(int card, const char *name, double usual) {
    int fd = open_file(card, name, O_RDONLY);
    if (fd < 0)
        return card == PRETEND_WHOLE_PC ? usual : pretend_setting(PRETEND_WHOLE_PC, name, usual);
    char text[64] = "";
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    return length > 0 ? strtod(text, NULL) : usual;
}

void pretend_note(const char *format, ...) {
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    int fd = open_file(PRETEND_WHOLE_PC, "events", O_WRONLY | O_APPEND | O_CREAT);
    dprintf(fd, "%d %s\n", getpid(), text);
    close(fd);
}

int pretend_card(int ordinal) {
    int count = (int)pretend_setting(PRETEND_WHOLE_PC, "count", 0), card = ordinal;
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (int i = 0; list && i <= ordinal; i++) {
        char *end;
        card = (int)strtol(list, &end, 10);
        if (end == list || card < 0 || card >= count)
            return -1;
        list = end + (*end == ',');
    }
    return card < count ? card : -1;
}

static bool is_alive(int pid) {
    return pid && (kill(pid, 0) == 0 || errno == EPERM);
}

static void take_row(void) {
    int fd = open_file(PRETEND_WHOLE_PC, "usage", O_RDWR | O_CREAT);
    size_t size = MAX_PROCESSES * sizeof *users;
    if (ftruncate(fd, (off_t)size) != 0)
        abort();
    users = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    for (self = users;; self++) {
        int old = self->pid;
        if (!is_alive(old) && atomic_compare_exchange_strong(&self->pid, &old, getpid()))
            break;
    }
    for (int card = 0; card < PRETEND_MAX_CARDS; card++)
        self->bytes[card] = 0;
}

static size_t used_memory(int card) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, take_row);
    size_t used = 0;
    for (const user *u = users; u < users + MAX_PROCESSES && u->pid; u++)
        used += u->bytes[card] && is_alive(u->pid) ? u->bytes[card] : 0;
    return used;
}

size_t pretend_total_memory(int card) {
    return (size_t)(pretend_setting(card, "memory", 8192) * 0x1p20);
}

size_t pretend_free_memory(int card) {
    size_t total = pretend_total_memory(card), used = used_memory(card);
    return total > used ? total - used : 0;
}

bool pretend_take_memory(int card, size_t size) {
    if (pretend_free_memory(card) < size)
        return false;
    self->bytes[card] += size;
    return true;
}

void pretend_return_memory(int card, size_t size) {
    self->bytes[card] -= size;
}

bool pretend_bus_transfer(int card, size_t size) {
    enum { LARGE = 1 << 18, BYTES_PER_MICROSECOND = 4000 };
    if (size < LARGE || !pretend_setting(card, "time-only", 0))
        return false;
    usleep(size / BYTES_PER_MICROSECOND);
    return true;
}
