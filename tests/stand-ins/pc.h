/* The pretend PC that the stand-ins share with scripts/pretend-nvidia-smi: the folder
 * $PRETEND_GPUS. tests/stand-ins/README.md lists its files. */
#ifndef HERD_TESTS_STAND_INS_PC_H
#define HERD_TESTS_STAND_INS_PC_H

#include <stdbool.h>
#include <stddef.h>

enum { PRETEND_MAX_CARDS = 16, PRETEND_WHOLE_PC = -1 };

/* The number in the file CARD/NAME, or else in NAME, or else `usual`. It is read at every call, so
 * a test can change it while a program runs. */
double pretend_setting(int card, const char *name, double usual);
/* Adds a line to the file `events`, after this process's id. */
void pretend_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The PC's number for the card that CUDA calls `ordinal`, or -1 if so many are not visible. */
int pretend_card(int ordinal);

/* A card's memory is counted across all living processes. */
size_t pretend_total_memory(int card);
size_t pretend_free_memory(int card);
/* False if there is no room. */
bool pretend_take_memory(int card, size_t size);
void pretend_return_memory(int card, size_t size);

/* With `time-only`, sleeps for as long as a large copy would take over PCIe, and returns true. */
bool pretend_bus_transfer(int card, size_t size);

#endif
