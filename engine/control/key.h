/* The job's key. */
#ifndef GW_ENGINE_CONTROL_KEY_H
#define GW_ENGINE_CONTROL_KEY_H

#include <gradwire/gradwire.h>

#include "proto/handshake.h"

#define GW_KEY_REMEDY                                                                              \
    "give every rank the same GW_KEY and GW_JOB, or the same file gradwire/key in its config "     \
    "folder"

/* From GW_KEY or the user's key file, which is made on first use; and from GW_JOB. */
int gw_key_load(const gw_config *settings, struct gw_key *key);
/* Say where the key would come from, and check a file that exists. Makes none. */
int gw_key_describe(const gw_config *settings, char *source, size_t capacity);

#endif
