/* Preloaded into User-Mode Linux by scripts/nfs-lan.
 *
 * Linux accepts a traced process's vector registers only as a whole XSAVE area. UML 6.1 keeps its
 * first 2,696 bytes, which is all of it unless the CPU has AMX. Guests cannot turn AMX on, so the
 * rest is zero. */
#include <dlfcn.h>
#include <elf.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/uio.h>

static long (*next_ptrace)(enum __ptrace_request, ...);

/* This runs early, and the area below is static, because UML's stacks are small. */
__attribute__((constructor)) static void find_ptrace(void) {
    *(void **)&next_ptrace = dlsym(RTLD_NEXT, "ptrace");
}

long ptrace(enum __ptrace_request request, ...) {
    static char area[1 << 16]; /* Linux takes as much of it as the CPU has. */
    struct iovec whole = {area, sizeof area};
    va_list args;
    va_start(args, request);
    pid_t pid = va_arg(args, pid_t);
    void *address = va_arg(args, void *), *data = va_arg(args, void *);
    va_end(args);
    if (request == PTRACE_SETREGSET && (long)address == NT_X86_XSTATE) {
        const struct iovec *kept = data;
        memcpy(area, kept->iov_base, kept->iov_len);
        data = &whole;
    }
    return next_ptrace(request, pid, address, data);
}
