#include "engine/core/config.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/ports.h"
#include "engine/core/error.h"
#include "engine/core/launcher.h"
#include "engine/core/settings.h"
#include "engine/core/system.h"

static const struct gw_setting *find(const char *name)
{
    for (size_t i = 0; name && i < gw_setting_count; i++)
        if (strcmp(gw_settings[i].name, name) == 0)
            return &gw_settings[i];
    return NULL;
}

/* NaN unless all of the text is a number. The program's locale may spell numbers otherwise. */
static double parse_number(const char *text)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return NAN;
    char *end;
    double number = strtod_l(text, &end, plain);
    freelocale(plain);
    return end == text || *end ? NAN : number;
}

static bool is_among(const char *choices, const char *value)
{
    for (const char *at = choices;; at++) {
        size_t length = strcspn(at, "|");
        if (length == strlen(value) && memcmp(at, value, length) == 0)
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

static int check(const struct gw_setting *setting, const char *value)
{
    if (!*value || setting->kind == GW_SETTING_TEXT || setting->kind == GW_SETTING_SECRET)
        return 0;
    if (setting->kind == GW_SETTING_CHOICE) {
        if (is_among(setting->choices, value))
            return 0;
        return gw_fail(-EINVAL, "%s is \"%.80s\"; set it to one of %s", setting->name, value,
                       setting->choices);
    }
    if (setting->kind == GW_SETTING_PORTS) {
        if (gw_port_range_parse(value, &(struct gw_port_range){0}))
            return 0;
        return gw_fail(-EINVAL, "%s is \"%.80s\"; set it to low-high, with ports from 1 to 65535",
                       setting->name, value);
    }
    bool whole = setting->kind == GW_SETTING_INTEGER;
    double number = parse_number(value);
    if (number >= setting->least && number <= setting->most && (!whole || number == floor(number)))
        return 0;
    return gw_fail(-EINVAL, "%s is \"%.80s\"; set it to %s from %.10g to %.10g", setting->name,
                   value, whole ? "a whole number" : "a number of seconds", setting->least,
                   setting->most);
}

static const char *look_up(const gw_config *config, const struct gw_setting *setting,
                           const char **origin)
{
    const char *value = config ? config->values[setting - gw_settings] : NULL;
    *origin = "config";
    if (!value) {
        value = getenv(setting->name);
        *origin = "environment";
    }
    if (!value || !*value) {
        value = setting->fallback;
        *origin = "default";
    }
    return value;
}

static const char *given(const gw_config *config, const char *name)
{
    const char *origin;
    return look_up(config, find(name), &origin);
}

/* A job that the settings describe in full, or with another size, is not the launcher's. */
static void ask_launcher(const gw_config *config, struct gw_launch *launch)
{
    const char *size = given(config, "GW_SIZE");
    bool listed = *given(config, "GW_MEMBERS");
    bool can_meet = listed || *given(config, "GW_RENDEZVOUS") || (config && config->allgather);
    bool complete = *given(config, "GW_RANK") && (*size || listed) && can_meet;
    gw_launch_find(complete || parse_number(size) == 1 ? "none" : given(config, "GW_LAUNCHER"),
                   given(config, "GW_PORT_RANGE"), launch);
    if (launch->launcher && *size && parse_number(size) != parse_number(launch->size))
        *launch = (struct gw_launch){0};
    if (listed)
        launch->rendezvous[0] = '\0';
}

/* NULL if the launcher has nothing to say of this setting. */
static const char *said_by(const struct gw_launch *launch, const char *name)
{
    const char *value = strcmp(name, "GW_RANK") == 0         ? launch->rank
                        : strcmp(name, "GW_SIZE") == 0       ? launch->size
                        : strcmp(name, "GW_JOB") == 0        ? launch->job
                        : strcmp(name, "GW_RENDEZVOUS") == 0 ? launch->rendezvous
                                                             : "";
    return *value ? value : NULL;
}

static void forget(char *value)
{
    if (value)
        sodium_memzero(value, strlen(value));
    free(value);
}

int gw_config_new(gw_config **config)
{
    if (!config)
        return gw_fail(-EINVAL, "gw_config_new needs a place for the config, not NULL");
    *config = calloc(1, sizeof **config + gw_setting_count * sizeof(char *));
    return *config ? 0 : gw_fail_system(ENOMEM, "make a config");
}

void gw_config_free(gw_config *config)
{
    for (size_t i = 0; config && i < gw_setting_count; i++)
        forget(config->values[i]);
    free(config);
}

int gw_config_set(gw_config *config, const char *name, const char *value)
{
    const struct gw_setting *setting = find(name);
    if (!config)
        return gw_fail(-EINVAL, "the config is NULL; make one with gw_config_new");
    if (!setting)
        return gw_fail(-EINVAL, "there is no setting \"%.80s\"; `gradwire info` lists them",
                       name ? name : "(null)");
    int error = value ? check(setting, value) : 0;
    if (error)
        return error;
    char *copy = value ? strdup(value) : NULL;
    if (value && !copy)
        return gw_fail_system(ENOMEM, "store a setting");
    forget(config->values[setting - gw_settings]);
    config->values[setting - gw_settings] = copy;
    return 0;
}

int gw_config_set_allgather(gw_config *config, gw_allgather_fn *allgather, void *context)
{
    if (!config)
        return gw_fail(-EINVAL, "the config is NULL; make one with gw_config_new");
    config->allgather = allgather;
    config->allgather_context = context;
    return 0;
}

int gw_config_resolve(const gw_config *config, gw_config **resolved)
{
    struct gw_launch launch;
    ask_launcher(config, &launch);
    int error = gw_config_new(resolved);
    for (size_t i = 0; !error && i < gw_setting_count; i++) {
        const char *name = gw_settings[i].name, *value = given(config, name);
        const char *said = *value ? NULL : said_by(&launch, name);
        error = gw_config_set(*resolved, name, said ? said : value);
    }
    if (!error && *launch.trouble)
        error = gw_fail(-EINVAL, "%s", launch.trouble);
    if (*resolved)
        (*resolved)->launcher = launch.launcher;
    if (!error && config)
        error = gw_config_set_allgather(*resolved, config->allgather, config->allgather_context);
    if (error) {
        gw_config_free(*resolved);
        *resolved = NULL;
    }
    return error;
}

const char *gw_config_text(const gw_config *config, const char *name)
{
    const struct gw_setting *setting = find(name);
    return setting ? config->values[setting - gw_settings] : "";
}

double gw_config_number(const gw_config *config, const char *name)
{
    return parse_number(gw_config_text(config, name));
}

bool gw_config_is(const gw_config *config, const char *name, const char *value)
{
    return strcmp(gw_config_text(config, name), value) == 0;
}

int gw_config_place(const gw_config *config, int *rank, int *size)
{
    bool has_rank = *gw_config_text(config, "GW_RANK");
    bool has_size = *gw_config_text(config, "GW_SIZE");
    *rank = has_rank ? (int)gw_config_number(config, "GW_RANK") : 0;
    *size = has_size ? (int)gw_config_number(config, "GW_SIZE") : 1;
    if ((has_rank && !has_size) || (!has_rank && *size > 1))
        return gw_fail(-EINVAL, "%s is not set; set both GW_RANK and GW_SIZE, or neither",
                       has_rank ? "GW_SIZE" : "GW_RANK");
    if (*rank >= *size)
        return gw_fail(-EINVAL, "GW_RANK is %d and GW_SIZE is %d; number the ranks from 0 to %d",
                       *rank, *size, *size - 1);
    return 0;
}

const char *gw_setting_name(size_t index)
{
    return index < gw_setting_count ? gw_settings[index].name : NULL;
}

const char *gw_setting_help(const char *name)
{
    const struct gw_setting *setting = find(name);
    return setting ? setting->help : NULL;
}

/* Such a value is in neither the config nor the environment, and the caller may keep it. */
static const char *keep_from_launcher(const gw_config *config, const char *name,
                                      const char **origin)
{
    static _Thread_local struct gw_launch kept;
    struct gw_launch launch;
    ask_launcher(config, &launch);
    const char *said = said_by(&launch, name);
    if (!said)
        return "";
    *origin = launch.launcher;
    return memcpy((char *)&kept + (said - (const char *)&launch), said, strlen(said) + 1);
}

const char *gw_config_peek(const gw_config *config, const char *name, const char **origin)
{
    const struct gw_setting *setting = find(name);
    if (!setting)
        return NULL;
    const char *value = look_up(config, setting, origin);
    if (!*value)
        return keep_from_launcher(config, name, origin);
    return setting->kind == GW_SETTING_SECRET ? "(hidden)" : value;
}
