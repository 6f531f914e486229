/* Choosing among this host's network interfaces. */
#ifndef GW_ENGINE_CONTROL_INTERFACE_H
#define GW_ENGINE_CONTROL_INTERFACE_H

#include "engine/control/address.h"

/*
 * The best address of a running interface that `list`, a value of GW_INTERFACE, allows. Among
 * equals `routed` wins, and then its family; it may be NULL. Sets gw_last_error().
 */
int gw_interface_choose(const char *list, const union gw_address *routed, union gw_address *chosen);

/* Where to listen for peers that may come by any interface: in `family`, or both if need be. */
union gw_address gw_interface_wildcard(int family);

#endif
