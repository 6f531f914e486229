/* What a communicator's lanes need in order to have stores. */
#ifndef GW_ENGINE_STORE_SERVICE_H
#define GW_ENGINE_STORE_SERVICE_H

#include "engine/core/lane.h"

extern const struct gw_service gw_store_service;

#endif
