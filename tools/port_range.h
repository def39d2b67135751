/* Keeps the TCP ports on which NCCL listens within a range, for firewalls. NCCL has no setting for
 * that: it binds to port 0 and takes what the kernel picks. So this program defines bind(2) itself,
 * and the libraries that it loads call that definition. */
#ifndef HERD_TOOLS_PORT_RANGE_H
#define HERD_TOOLS_PORT_RANGE_H

#include "distributed/rendezvous.h"

/* From now on, a socket of this process that is bound to port 0 gets a free port of the range. Call
 * it before any thread starts. */
void herd_confine_ports(herd_port_range ports);

#endif
