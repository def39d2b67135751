#include "cmd/archive_affinity.h"

#include <string.h>

/* FNV-1a. */
static uint64_t mix(uint64_t hash, const char *bytes, size_t count) {
    while (count--)
        hash = (hash ^ (unsigned char)*bytes++) * 0x100000001b3;
    return hash;
}

uint64_t herd_archive_key(const char *dir, const char *command) {
    for (const char *at = command; (at = strstr(at, "egs.")); at++) {
        const char *number = at + 4, *end = number + strspn(number, "0123456789");
        if (end == number || (strncmp(end, ".ark", 4) && strncmp(end, ".scp", 4)))
            continue;
        while (at > command && !strchr(" \t\n\"':=<>|", at[-1]))
            at--;
        uint64_t hash = 0xcbf29ce484222325;
        if (*at != '/')
            hash = mix(mix(hash, dir, strlen(dir)), "/", 1);
        return mix(hash, at, end - at) | 1;
    }
    return 0;
}
