/* A file that lists the job's machines: decentralizepy's address JSON, or DGL's ip_config. */
#ifndef GW_ENGINE_CONTROL_ROSTER_H
#define GW_ENGINE_CONTROL_ROSTER_H

#include <gradwire/gradwire.h>

#include "engine/core/launcher.h"

struct gw_machine {
    char host[GW_HOST_MAX];
    uint16_t port;  /* or 0 */
    uint32_t ranks; /* or 0 in every machine, if the file does not say */
};

struct gw_roster {
    struct gw_machine *machines; /* by id; the caller frees them, after a failure too */
    uint32_t count;
    uint16_t usual_port; /* of the program whose format it is */
};

/* These set gw_last_error(). */

int gw_roster_read(const char *path, struct gw_roster *roster);

/* Fill in what resolved settings lack of size, rank, rendezvous and address from GW_MEMBERS. */
int gw_roster_apply(gw_config *settings, uint64_t deadline);
/* Only the size and the rendezvous, for a process that is no rank. */
int gw_roster_apply_outside(gw_config *settings);

#endif
