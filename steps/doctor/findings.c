#include "steps/doctor/findings.h"

#include <stdio.h>

void herd_finding(herd_findings *f, herd_verdict verdict, const char *topic, const char *format,
                  ...) {
    static const char *const names[] = {"ok", "note", "FAULT"};
    va_list args;
    va_start(args, format);
    printf("  %-6s%s: %s\n", names[verdict], topic, herd_vformat(f->cx, format, args));
    va_end(args);
    f->faults += verdict == HERD_FAULT;
}

void herd_suggest_fix(const char *text) {
    printf("        Fix: %s\n", text);
}
