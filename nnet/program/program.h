/* A program is a list of ops over fixed buffers: one step for one shape of minibatch.
 *
 * While it is written its buffers have stand-in addresses, which only herd_program_host may follow.
 * program/executor.h moves them into the arena that all programs share, and runs the list.
 *
 * Call herd_program_new, make buffers and emit ops in any order, and call herd_program_finish. */
#ifndef HERD_PROGRAM_PROGRAM_H
#define HERD_PROGRAM_PROGRAM_H

#include "ops/device.h"

typedef enum {
    HERD_SCRATCH, /* Lasts for one step. */
    HERD_INBOX,   /* Filled by the host before each step. */
    HERD_OUTBOX,  /* Read by the host after it. */
} herd_place;

typedef struct {
    herd_view view;
    herd_place place;
    size_t size, offset;   /* The offset is in the arena. */
    const void *constant;  /* What an inbox buffer always holds, if anything. */
    int first_op, last_op; /* See program/lifetimes.h; -1 if no op uses it. */
    bool derivative;       /* See program/loss_scale.h. */
} herd_buffer;

typedef struct {
    herd_mix mix;
    herd_view view;
} herd_stored_mix;

typedef struct {
    herd_ctx *cx;
    herd_dev *dev;
    HERD_LIST(herd_op) ops;
    HERD_LIST(herd_buffer) buffers;
    HERD_LIST(herd_stored_mix) stored;
    HERD_LIST(int) tables; /* The buffers that hold constants. */
    herd_view control;     /* A herd_control in the inbox. */
    const bool *when;      /* Given to each new op, as is the owner. */
    const char *owner;

    /* The writer may set these. The arena should fit in `room`, and may take up to `spare_room` so
     * that ops can run side by side. */
    size_t room, spare_room;
    herd_loss_scale *loss_scale;

    /* Set by herd_program_finish. The arena holds the inbox, the outbox and then scratch. */
    size_t inbox_size, outbox_size, arena_size;
    size_t live_peak;             /* The most scratch that is in use at once. */
    int recomputed;               /* The ops that were added to make it fit. */
    HERD_LIST(herd_view) padding; /* To be zeroed when the program takes over the arena. */
} herd_program;

herd_program *herd_program_new(herd_ctx *cx, herd_dev *dev);

/* HERD_EMIT(program, gather, .y = y, .x = x) appends an op. */
#define HERD_EMIT(program, name, ...) \
    herd_emit(program, HERD_OP_##name, &(herd_##name##_op){__VA_ARGS__})
void herd_emit(herd_program *p, herd_op_id id, const void *args);

/* A padded matrix of activations, or of the given type. Its first op must write all of it. */
herd_view herd_scratch(herd_program *p, int rows, int cols);
herd_view herd_scratch_of(herd_program *p, herd_type type, int rows, int cols);
/* A matrix without padding, in any place. */
herd_view herd_buffer_new(herd_program *p, herd_place place, herd_type type, int rows, int cols);
/* Another buffer of the same place and layout. */
herd_view herd_buffer_like(herd_program *p, herd_buffer other);
/* A row of constant integers. */
herd_view herd_int_constants(herd_program *p, const int *values, int count);
herd_rng_key herd_program_rng_key(const herd_program *p, uint32_t salt);

/* Drops ops whose results nobody reads, fuses others if asked, and lays out the buffers. */
void herd_program_finish(herd_program *p, bool fuse);

/* True only if two finished programs do the same with the same inbox. It compares the bytes of the
 * ops, so it may miss that they do. */
bool herd_same_program(const herd_program *a, const herd_program *b);

/* Where an inbox or outbox view lies in the host's copy of that box. */
void *herd_program_host(const herd_program *p, const void *box, herd_view view);
/* The buffer at a stand-in address, or NULL for other memory. */
herd_buffer *herd_program_buffer(const herd_program *p, const void *address);

#endif
