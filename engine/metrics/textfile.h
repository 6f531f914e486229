/* GW_METRICS_FILE. It has a thread of its own, so that a slow disk holds up no heartbeat. */
#ifndef GW_ENGINE_METRICS_TEXTFILE_H
#define GW_ENGINE_METRICS_TEXTFILE_H

#include "engine/core/comm.h"

/* Both are called while the lanes run, and each writes the file. Without the setting, nothing. */
int gw_textfile_start(gw_comm *world);
void gw_textfile_stop(gw_comm *world);

#endif
