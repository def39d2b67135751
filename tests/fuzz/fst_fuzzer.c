/* Denominator graphs, in each of OpenFst's forms. */
#include "fst/fst.h"
#include "tests/fuzz/fuzz.h"

void fuzz(herd_ctx *cx, fuzz_input input) {
    herd_fst fst = herd_load_fst(cx, input.path);
    if (herd_error(cx))
        return;
    herd_fst_properties(cx, &fst);
    herd_write_fst(herd_out_memory(cx, true), &fst);
    herd_write_fst(herd_out_memory(cx, false), &fst);
}
