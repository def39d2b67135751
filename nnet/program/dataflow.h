/* Who writes and who reads each part of a program's scratch, kept true while fusions edit the list.
 * Ops are named by their positions, which do not change until herd_dataflow_finish; -1 is no op.
 * Call herd_dataflow_new, then query and edit in any order, and then call herd_dataflow_finish. */
#ifndef HERD_PROGRAM_DATAFLOW_H
#define HERD_PROGRAM_DATAFLOW_H

#include "program/program.h"

typedef struct herd_dataflow herd_dataflow;

herd_dataflow *herd_dataflow_new(herd_program *p);
/* Closes the gaps in the list, and frees the dataflow. */
void herd_dataflow_finish(herd_dataflow *dataflow);

const herd_program *herd_dataflow_program(const herd_dataflow *dataflow);
/* The op's arguments, if it is there, of this kind and unconditional. Otherwise NULL. */
const void *herd_dataflow_args(const herd_dataflow *dataflow, int at, herd_op_id id);
/* The op whose result `reader` finds in a view of scratch, if it wrote exactly that view. */
int herd_dataflow_source(const herd_dataflow *dataflow, int reader, herd_view view);
/* The last op before `reader` that writes any of a view of scratch. */
int herd_dataflow_writer(const herd_dataflow *dataflow, int reader, herd_view view);
/* How many ops after `writer` touch any of a view of scratch. */
int herd_dataflow_readers(const herd_dataflow *dataflow, int writer, herd_view view);
/* Whether the op could run just before `later` instead: no op between them conflicts with it. */
bool herd_dataflow_can_delay(const herd_dataflow *dataflow, int at, int later);

/* Puts a new op at a position, on behalf of the owner of the op at `like`. */
void herd_dataflow_replace(herd_dataflow *dataflow, int at, herd_op_id id, const void *args,
                           int like);
void herd_dataflow_remove(herd_dataflow *dataflow, int at);

#endif
