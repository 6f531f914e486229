/* Between link.c, which sets links up and ends them, and queue.c, which runs them. */
#ifndef GW_DRIVERS_DATAGRAM_INTERNAL_H
#define GW_DRIVERS_DATAGRAM_INTERNAL_H

#include "drivers/datagram/datagram.h"

enum {
    GW_DATAGRAM_SLOTS_MAX = 1 << 16, /* the rest of a connection id is random */
};

/* Tell the host why the link's connection has failed. */
void gw_datagram_report(struct gw_datagram_link *link);

/* Send the acknowledgement that the link owes, if the wire has room, and stop serving it. */
void gw_datagram_retire(struct gw_datagram_link *link);

#endif
