/* The lines of an scp file: a key, then where its value is. */
#ifndef HERD_IO_SCP_H
#define HERD_IO_SCP_H

#include "io/in.h"

typedef struct {
    const char *key, *place;
} herd_script_line;

typedef HERD_LIST(herd_script_line) herd_script;

/* The next line that is not blank, owned by in->cx; {0} at the end and on failure. */
herd_script_line herd_read_script_line(herd_in *in);
/* All lines, sorted by key. A repeated key is a failure. */
herd_script herd_load_script(herd_ctx *cx, const char *rxfilename);
/* The key's place, or NULL. */
const char *herd_script_find(const herd_script *script, const char *key);

#endif
