/* herd serve: the way in to the runner's own processes. */
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "cmd/daemon.h"
#include "cmd/protocol.h"
#include "tools/programs.h"

void herd_main_serve(herd_ctx *cx, char **argv) {
    const char *role = argv[1] ? argv[1] : "";
    if (!strcmp(role, "broker")) {
        prctl(PR_SET_NAME, HERD_BROKER_NAME);
        herd_serve_broker(cx);
    } else if (!strcmp(role, "link") && argv[2] && argv[3]) {
        prctl(PR_SET_NAME, "herd-link");
        herd_serve_ssh_relay(cx, argv[2], argv[3]);
    } else if (!strcmp(role, "agent") || !strcmp(role, "remote-agent")) {
        prctl(PR_SET_NAME, "herd-agent");
        herd_serve_agent(cx, *role == 'r');
    } else {
        fputs("Usage: herd serve broker|link|agent|remote-agent\n"
              "herd run starts these processes; they have no use by hand.\n",
              stderr);
        herd_set_status(cx, strcmp(role, "--help") ? 1 : 0);
    }
}
