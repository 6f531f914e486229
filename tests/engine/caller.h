/* A blocking client of a control socket, which may or may not have the key. */
#ifndef GW_TESTS_ENGINE_CALLER_H
#define GW_TESTS_ENGINE_CALLER_H

#include "engine/control/state.h"

struct caller {
    int fd;
    struct gw_session session;
    struct gw_record heard;
};

/* Where a rank of this process listens. */
union gw_address listener_of(const gw_comm *comm, enum gw_listener listener);

/* Connect, as soon as somebody listens, and take the challenge. */
struct caller caller_dial(const union gw_address *address, const struct gw_key *key);
/* These return false once the other end has hung up. Hearing asserts that no descriptor comes. */
bool caller_write(struct caller *caller, const struct gw_record *record);
bool caller_say(struct caller *caller, struct gw_record record);
bool caller_hear(struct caller *caller);

#endif
