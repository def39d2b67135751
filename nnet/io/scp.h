/* The lines of an scp file: a key, then where its value is. */
#ifndef HERD_IO_SCP_H
#define HERD_IO_SCP_H

#include "io/in.h"

typedef struct {
    const char *key, *place;
} herd_scp_line;

typedef HERD_LIST(herd_scp_line) herd_scp;

/* The next line that is not blank, owned by in->cx; {0} at the end and on failure. */
herd_scp_line herd_read_scp_line(herd_in *in);
/* All lines, sorted by key. A repeated key is a failure. */
herd_scp herd_load_scp(herd_ctx *cx, const char *rxfilename);
/* The key's place, or NULL. */
const char *herd_scp_find(const herd_scp *scp, const char *key);

#endif
