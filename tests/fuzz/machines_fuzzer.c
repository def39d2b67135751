/* The machines file. Nothing is looked up or logged in to. */
#include "cmd/machines.h"
#include "tests/fuzz/fuzz.h"

void fuzz(herd_ctx *cx, fuzz_input input) {
    herd_host_specs machines = herd_machines_parse(cx, input.bytes);
    HERD_EACH (m, machines)
        herd_show_memory(cx, m->memory);
}
