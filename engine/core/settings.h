/* The one table of settings. Values come from the config, the environment, a launcher, or here. */
#ifndef GW_ENGINE_CORE_SETTINGS_H
#define GW_ENGINE_CORE_SETTINGS_H

#include <stddef.h>

enum gw_setting_kind {
    GW_SETTING_TEXT,
    GW_SETTING_SECRET,
    GW_SETTING_INTEGER,
    GW_SETTING_SECONDS,
    GW_SETTING_CHOICE,
    GW_SETTING_PORTS,
};

struct gw_setting {
    const char *name;
    const char *fallback; /* "" for no value */
    const char *help;
    enum gw_setting_kind kind;
    double least, most;  /* of a number */
    const char *choices; /* separated by '|' */
};

extern const struct gw_setting gw_settings[];
extern const size_t gw_setting_count;

#endif
