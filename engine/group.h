/* What every communicator has of its own, whether it is the job's or a group's. */
#ifndef GW_ENGINE_GROUP_H
#define GW_ENGINE_GROUP_H

#include "engine/core/comm.h"

void gw_group_init(gw_comm *comm, gw_comm *world);
/* After the lanes have started. -EEXIST if the context is taken. */
int gw_group_open(gw_comm *comm);
/* An open communicator without members yet. If *made is set, it must be freed even on failure. */
int gw_group_make(gw_comm *parent, uint32_t context, gw_comm **made);
/* The next member, by its rank in the world. */
void gw_group_seat(gw_comm *group, int rank, uint32_t incarnation);
/* End its traffic while the lanes go on. With `tell`, its members hear of it. */
void gw_group_leave(gw_comm *comm, bool tell);
/* After gw_group_leave, or after the lanes are closed. */
void gw_group_free(gw_comm *comm);
/* Both, for a group that no caller has got, or none. Sets *group to NULL. */
void gw_group_discard(gw_comm **group, bool tell);

#endif
