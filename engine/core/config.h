/* The values of the settings. */
#ifndef GW_ENGINE_CORE_CONFIG_H
#define GW_ENGINE_CORE_CONFIG_H

#include <gradwire/gradwire.h>
#include <stdbool.h>

struct gw_config {
    gw_allgather_fn *allgather;
    void *allgather_context;
    const char *launcher; /* in a resolved config: the one whose word counts, or NULL */
    char *values[];       /* by row of gw_settings; NULL when unset */
};

/* Copy `config`, which may be NULL, with every setting looked up and checked. */
int gw_config_resolve(const gw_config *config, gw_config **resolved);

/* As gw_setting_value(), less what GW_MEMBERS adds. `origin` is not NULL. */
const char *gw_config_peek(const gw_config *config, const char *name, const char **origin);

/* These read a resolved config. */
const char *gw_config_text(const gw_config *config, const char *name);
double gw_config_number(const gw_config *config, const char *name);
bool gw_config_is(const gw_config *config, const char *name, const char *value);
/* Fails, with gw_last_error(), unless the two make sense together. */
int gw_config_place(const gw_config *config, int *rank, int *size);

#endif
