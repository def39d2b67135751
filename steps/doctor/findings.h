/* The lines that herd doctor prints: a verdict on each topic, and a fix under each fault. */
#ifndef HERD_STEPS_DOCTOR_FINDINGS_H
#define HERD_STEPS_DOCTOR_FINDINGS_H

#include "base/ctx.h"

typedef enum { HERD_OK, HERD_NOTE, HERD_FAULT } herd_verdict;

typedef struct {
    herd_ctx *cx;
    int faults;
} herd_findings;

/* Prints one line, and counts it if it is a fault. Follow each fault with herd_suggest_fix. */
void herd_finding(herd_findings *f, herd_verdict verdict, const char *topic, const char *format,
                  ...) HERD_PRINTF(4, 5);
void herd_suggest_fix(const char *text);

#endif
