/* What torchrun, mpirun and srun say of the job in the environment. See docs/launchers.md. */
#ifndef GW_ENGINE_CORE_LAUNCHER_H
#define GW_ENGINE_CORE_LAUNCHER_H

#include "drivers/ports.h"

enum {
    GW_HOST_MAX = 256,
    GW_PLACE_MAX = GW_HOST_MAX + 16, /* [host]:low-high */
    GW_RANKS_MAX = 65536,
};

/* The texts are values of settings, and "" where the launcher gives none. */
struct gw_launch {
    const char *launcher; /* NULL if none started this process */
    char rank[8], size[8];
    char job[160];
    char rendezvous[GW_PLACE_MAX];
    char trouble[GW_REASON_MAX]; /* a variable that makes no sense */
};

/* `wanted` is GW_LAUNCHER and `ports` is GW_PORT_RANGE. Reads only the environment. */
void gw_launch_find(const char *wanted, const char *ports, struct gw_launch *launch);

/* The few ports at which the job of this id meets, within GW_PORT_RANGE if that is set. */
struct gw_port_range gw_job_ports(const char *job, const char *ports);

/* Tells jobs apart before their keys are compared. Never 0. */
uint32_t gw_job_sign(const char *job);

/* MASTER_PORT, which belongs to PyTorch's store, or 0. */
uint16_t gw_store_port(void);

/* The first name of a list like "gpu[08-11,15],cpu3". False if that part is malformed. */
bool gw_first_node(const char *list, char host[GW_HOST_MAX]);

/* A value for GW_RENDEZVOUS. With a low port of 0 it is the host alone. */
void gw_place_format(char text[GW_PLACE_MAX], const char *host, struct gw_port_range ports);

/* False unless all of `text`, which may be NULL, is digits that spell at most `most`. */
bool gw_whole_number(const char *text, uint32_t most, uint32_t *number);

#endif
