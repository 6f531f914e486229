/* GW_TIMELINE. The lanes must be running. */
#ifndef GW_ENGINE_CORE_TIMELINE_H
#define GW_ENGINE_CORE_TIMELINE_H

#include "engine/core/comm.h"

/* Fails if the folder cannot be written, so that this is not found out after the job. */
int gw_timeline_open(gw_comm *world);
/* Write this rank's file, if there is to be one. A failure is only logged. Any thread. */
void gw_timeline_save(gw_comm *world);

#endif
