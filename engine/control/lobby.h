/*
 * Accepted connections that are no rank's yet. Anybody can make one, so they may take only a part
 * of the process's descriptors, and the oldest gives way. A rank that is turned out dials again.
 */
#ifndef GW_ENGINE_CONTROL_LOBBY_H
#define GW_ENGINE_CONTROL_LOBBY_H

#include "engine/control/connection.h"

struct gw_lobby {
    struct gw_list *connections; /* with those of ranks, in the order of their making */
    int ranks;
    uint64_t full_until; /* until then callers wait in the kernel, and no listener is watched */
};

/*
 * Accept a burst, and perhaps free connections that have no rank. Returns 0, or -EMFILE, -ENFILE or
 * -ENOMEM if the lack is not the lobby's doing.
 */
int gw_lobby_admit(struct gw_lobby *lobby, int listener, const struct gw_key *key, uint32_t sign);

#endif
