#include "proto/datagram/greeting.h"

#include <string.h>

#include "proto/datagram/packet.h"

const char *gw_dg_read_greeting(const void *data, size_t bytes, unsigned step,
                                struct gw_dg_greeting *greeting)
{
    if (bytes != sizeof *greeting)
        return "has the wrong length";
    memcpy(greeting, data, sizeof *greeting);
    if (greeting->magic != GW_DG_MAGIC)
        return "is of another protocol";
    if (greeting->step != step || step > GW_DG_READY)
        return "is out of order";
    if (greeting->address.port == 0)
        return "names no port";
    if (step >= GW_DG_PATH &&
        (greeting->packet_bytes < GW_DG_PACKET_MIN || greeting->packet_bytes > GW_DG_PACKET_MAX))
        return "names an impossible packet size";
    return NULL;
}
