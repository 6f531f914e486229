#include "engine/control/lobby.h"

#include <errno.h>
#include <sys/resource.h>

#include "engine/core/system.h"

enum {
    ACCEPTS_PER_TURN = 64,
    SPARE_PLACES = 256, /* beside one for each rank, since all may come at once */
    SHARE_OF_FILES = 4,
};

/* Enough to answer a challenge. Without it a quick flood would turn out every rank in time. */
#define LEAST_STAY (20 * GW_MILLISECOND)

static size_t places(const struct gw_lobby *lobby)
{
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    return gw_min(SPARE_PLACES + (size_t)lobby->ranks, gw_max(files.rlim_cur / SHARE_OF_FILES, 1));
}

static size_t count_waiting(const struct gw_lobby *lobby)
{
    size_t count = 0;
    GW_LIST_EACH (at, lobby->connections)
        count += gw_connection_at(at)->rank < 0;
    return count;
}

/* The oldest stranger, or else the oldest that has proved the key and waits for its answer. */
static struct gw_connection *first_to_go(const struct gw_lobby *lobby)
{
    struct gw_connection *proven = NULL;
    GW_LIST_EACH (at, lobby->connections) {
        struct gw_connection *connection = gw_connection_at(at);
        if (connection->rank < 0 && connection->session.stage != GW_PROVEN)
            return connection;
        if (connection->rank < 0 && !proven)
            proven = connection;
    }
    return proven;
}

static bool make_room(struct gw_lobby *lobby)
{
    struct gw_connection *connection = first_to_go(lobby);
    lobby->full_until = connection ? connection->last_heard + LEAST_STAY : 0;
    if (!connection || gw_now() < lobby->full_until)
        return false;
    gw_connection_free(connection);
    return true;
}

static bool has_caller(int listener)
{
    return poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 0) > 0;
}

int gw_lobby_admit(struct gw_lobby *lobby, int listener, const struct gw_key *key, uint32_t sign)
{
    size_t room = places(lobby), waiting = count_waiting(lobby);
    for (unsigned i = 0; i < ACCEPTS_PER_TURN && has_caller(listener); i++) {
        if (waiting >= room && !make_room(lobby))
            return 0;
        waiting -= waiting >= room;
        int error = gw_connection_accept(lobby->connections, listener, key, sign);
        waiting += error == 0;
        if (error != -EMFILE && error != -ENFILE && error != -ENOMEM)
            continue;
        if (waiting == 0)
            return error;
        room = waiting;
    }
    return 0;
}
