/* What gw_open() would find, without waiting for a name or meeting any rank. */
#include <stdio.h>
#include <string.h>

#include "engine/control/key.h"
#include "engine/control/rendezvous.h"
#include "engine/control/roster.h"
#include "engine/core/config.h"
#include "engine/core/placement.h"

enum {
    NO_WAITING = 0 /* as a deadline */
};

/* What was settled before a fault in the file counts too. gw_job_check() reports the fault. */
static void ask_members(const gw_config *config, const char *name, char value[GW_PLACE_MAX])
{
    char earlier[GW_ERROR_TEXT_MAX];
    snprintf(earlier, sizeof earlier, "%s", gw_last_error());
    gw_config *settings = NULL;
    if (gw_config_resolve(config, &settings) == 0)
        gw_roster_apply(settings, NO_WAITING);
    snprintf(value, GW_PLACE_MAX, "%s", settings ? gw_config_text(settings, name) : "");
    gw_config_free(settings);
    gw_set_last_error("%s", earlier);
}

const char *gw_setting_value(const gw_config *config, const char *name, const char **origin)
{
    static const char *const from_members[] = {"GW_RANK", "GW_SIZE", "GW_RENDEZVOUS", "GW_ADDRESS"};
    static _Thread_local char kept[sizeof from_members / sizeof from_members[0]][GW_PLACE_MAX];
    const char *unwanted;
    origin = origin ? origin : &unwanted;
    bool listed = *gw_config_peek(config, "GW_MEMBERS", &unwanted);
    const char *value = gw_config_peek(config, name, origin);
    for (size_t i = 0; listed && value && !*value && i < sizeof kept / sizeof kept[0]; i++) {
        if (strcmp(name, from_members[i]) != 0)
            continue;
        ask_members(config, name, kept[i]);
        value = kept[i];
        *origin = *value ? "members" : *origin;
    }
    return value;
}

static int check_pinning(const gw_comm *comm)
{
    struct gw_placement_request request = {
        .pin = gw_config_text(comm->settings, "GW_PIN"),
        .lanes = (unsigned)gw_config_number(comm->settings, "GW_LANES"),
        .rank = comm->rank,
    };
    gw_mask_get(&request.mask);
    return gw_placement_check(request);
}

static int describe_meeting(const gw_comm *comm, char text[GW_ERROR_TEXT_MAX])
{
    char key[GW_REASON_MAX];
    int error = gw_key_describe(comm->settings, key, sizeof key);
    if (error)
        return error;
    if (comm->settings->allgather) {
        snprintf(text, GW_ERROR_TEXT_MAX,
                 "rank %d of %d; meets through the program's all-gather; the key is in %s",
                 comm->rank, comm->size, key);
        return 0;
    }
    struct gw_meeting meeting = {.comm = comm, .deadline = NO_WAITING};
    union gw_address own;
    if ((error = gw_meeting_locate(&meeting, &own)))
        return error;
    char address[GW_ADDRESS_TEXT_MAX], place[GW_PLACE_TEXT_MAX];
    snprintf(text, GW_ERROR_TEXT_MAX, "rank %d of %d at %s; meets at %s; the key is in %s",
             comm->rank, comm->size,
             gw_address_is_wildcard(&own) ? "the address by which each peer reaches rank 0"
                                          : gw_address_host_text(&own, address),
             gw_place_text(&meeting.place, place), key);
    return 0;
}

int gw_job_check(const gw_config *config, char *detail, size_t capacity)
{
    gw_comm comm = {0};
    char text[GW_ERROR_TEXT_MAX] = "a job of one rank";
    int error = gw_config_resolve(config, &comm.settings);
    if (!error)
        error = gw_roster_apply(comm.settings, NO_WAITING);
    if (!error)
        error = gw_config_place(comm.settings, &comm.rank, &comm.size);
    if (!error)
        error = check_pinning(&comm);
    if (!error)
        error = gw_meeting_count(&(struct gw_meeting){.comm = &comm});
    if (!error && comm.size > 1)
        error = describe_meeting(&comm, text);
    gw_config_free(comm.settings);
    gw_make_printable(text);
    if (detail && capacity > 0)
        snprintf(detail, capacity, "%s", error ? gw_last_error() : text);
    return error;
}
