#include <gradwire/gradwire.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "cli/info/facts.h"

static json_t *describe_driver(const char *name)
{
    char detail[1024] = "";
    bool ready = gw_driver_check(NULL, name, detail, sizeof detail) == 0;
    return json_pack("{ss sb so}", "name", name, "ready", ready, "detail",
                     fact_from_text(ready || detail[0] ? detail : gw_last_error()));
}

static json_t *describe_job(void)
{
    char detail[1024];
    bool ready = gw_job_check(NULL, detail, sizeof detail) == 0;
    return json_pack("{sb so}", "ready", ready, "detail", fact_from_text(detail));
}

/* Has "error" if gw_open() would refuse the value. */
static json_t *describe_setting(gw_config *scratch, const char *name)
{
    const char *origin = "";
    const char *value = gw_setting_value(NULL, name, &origin);
    json_t *setting = json_pack("{ss so ss ss}", "name", name, "value", fact_from_text(value),
                                "origin", origin, "help", gw_setting_help(name));
    if (scratch && *value && gw_config_set(scratch, name, value) < 0)
        json_object_set_new(setting, "error", fact_from_text(gw_last_error()));
    return setting;
}

/* GW_SIMD takes effect in gw_open(), so a job of this process alone shows what a real one gets. */
static const char *kernels_of_a_job(void)
{
    static const char *const alone[][2] = {
        {"GW_RANK", "0"}, {"GW_SIZE", "1"}, {"GW_DRIVER", "shm"}, {"GW_LANES", "1"}};
    if (strcmp(gw_setting_value(NULL, "GW_SIMD", NULL), "auto") == 0)
        return gw_simd_name();
    gw_config *config = NULL;
    gw_comm *comm = NULL;
    int error = gw_config_new(&config);
    for (size_t i = 0; i < sizeof alone / sizeof alone[0] && !error; i++)
        error = gw_config_set(config, alone[i][0], alone[i][1]);
    if (!error)
        error = gw_open(config, &comm);
    gw_config_free(config);
    gw_close(comm);
    return error ? NULL : gw_simd_name();
}

static json_t *describe_kernels(void)
{
    char failure[512];
    const char *name = kernels_of_a_job();
    snprintf(failure, sizeof failure, "none: %s", gw_last_error());
    return fact_from_text(name ? name : failure);
}

void facts_add_library(json_t *facts)
{
    json_t *drivers = json_array();
    for (size_t i = 0; gw_driver_name(i); i++)
        json_array_append_new(drivers, describe_driver(gw_driver_name(i)));

    json_t *codecs = json_array();
    for (size_t i = 0; gw_codec_name(i); i++)
        json_array_append_new(codecs, json_string(gw_codec_name(i)));

    json_t *settings = json_array();
    gw_config *scratch = NULL;
    gw_config_new(&scratch);
    for (size_t i = 0; gw_setting_name(i); i++)
        json_array_append_new(settings, describe_setting(scratch, gw_setting_name(i)));
    gw_config_free(scratch);

    json_object_set_new(facts, "version", json_string(gw_version()));
    json_object_set_new(facts, "kernels", describe_kernels());
    json_object_set_new(facts, "drivers", drivers);
    json_object_set_new(facts, "job", describe_job());
    json_object_set_new(facts, "codecs", codecs);
    json_object_set_new(facts, "settings", settings);
}
