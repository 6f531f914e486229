/* The two ends of a control connection choose the driver for their links. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "engine/control/state.h"

static void drop_link(struct gw_control *control, int rank, const char *why)
{
    char reason[GW_RECORD_PAYLOAD_MAX];
    snprintf(reason, sizeof reason, "cannot be reached: %s", why);
    struct gw_member *member = &control->members[rank];
    member->link_settled = true;
    gw_roll_note(control->comm, rank, (struct gw_life){member->incarnation, GW_RANK_UNREACHABLE},
                 reason);
    gw_lanes_lose(control, rank, GW_DEAD, reason);
}

void gw_link_sever(struct gw_control *control, int rank, const char *reason)
{
    struct gw_member *member = &control->members[rank];
    if (member->standing != GW_MEMBER_PRESENT)
        return;
    if (member->connection)
        gw_connection_send(member->connection, gw_record_with_text(GW_RECORD_SEVER, 0, 0, reason));
    drop_link(control, rank, reason);
}

/* The subject of a LINK record, whose payload says why verbs is not on offer. */
enum {
    HAS_RDMA_DEVICE = 1
};

static bool has_rdma_device(void)
{
    glob_t found;
    if (glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &found) != 0)
        return false;
    globfree(&found);
    return true;
}

/* The answer stands, so that a rank does not search its devices again for each peer. */
static bool can_use_verbs(struct gw_control *control)
{
    struct gw_reason why;
    if (!control->no_verbs.text[0] &&
        gw_devices_open(&control->comm->devices, GW_DRIVER_VERBS, &why) != 0)
        control->no_verbs = why;
    return !control->no_verbs.text[0];
}

/* Only auto falls back. If there is nothing to offer, `why` says why. */
static unsigned drivers_on_offer(struct gw_control *control, const struct gw_connection *connection,
                                 struct gw_reason *why)
{
    const gw_comm *comm = control->comm;
    unsigned theirs = control->meeting.cards[connection->rank].drivers;
    unsigned drivers = comm->drivers & gw_drivers_partners(theirs) & ~(1U << GW_DRIVER_SHM);
    gw_explain(why, 0, "GW_DRIVER is %s on rank %d and %s on rank %d; give both the same",
               gw_drivers_text(comm->drivers).text, comm->rank, gw_drivers_text(theirs).text,
               connection->rank);
    if (connection->local)
        return 1U << GW_DRIVER_SHM;
    if (comm->drivers == 1U << GW_DRIVER_SHM && theirs == comm->drivers)
        gw_explain(why, 0,
                   "shm needs both ranks on one host, and of one user; unset GW_DRIVER, or add a "
                   "driver for the network, as in shm,tcp");
    if (!gw_drivers_have(drivers, GW_DRIVER_VERBS) || can_use_verbs(control))
        return drivers;
    gw_explain(why, 0, "rank %d asks for verbs, and rank %d cannot use it: %.320s",
               connection->rank, comm->rank, control->no_verbs.text);
    return drivers & ~(1U << GW_DRIVER_VERBS);
}

void gw_link_want(struct gw_control *control, int rank)
{
    struct gw_member *member = &control->members[rank];
    member->link_wanted = true;
    gw_dial_want(control, rank);
    if (!member->connection || member->link_offered || member->link_settled)
        return;
    struct gw_reason why;
    member->link_offered = true;
    member->drivers = drivers_on_offer(control, member->connection, &why);
    if (!member->drivers) {
        gw_link_sever(control, rank, why.text);
        return;
    }
    bool fell_back = control->no_verbs.text[0];
    gw_connection_send(member->connection,
                       gw_record_with_text(GW_RECORD_LINK,
                                           fell_back && has_rdma_device() ? HAS_RDMA_DEVICE : 0,
                                           member->drivers, control->no_verbs.text));
}

static bool is_first_on_host(const struct gw_control *control)
{
    const struct gw_card *cards = control->meeting.cards, *own = &cards[control->comm->rank];
    for (const struct gw_card *card = cards; card < own; card++)
        if (memcmp(card->address, own->address, sizeof own->address) == 0)
            return false;
    return true;
}

/* A rank warns once. Where there is no RDMA at all, one rank speaks for its host. */
static void warn_of_tcp(struct gw_control *control, int rank, const struct gw_record *offer)
{
    int own = control->comm->rank;
    bool they_can = gw_drivers_have(offer->value, GW_DRIVER_VERBS);
    bool we_can = !control->no_verbs.text[0];
    if (control->warned_of_tcp)
        return;
    control->warned_of_tcp = true;
    if (!we_can && !they_can && offer->subject != HAS_RDMA_DEVICE && !has_rdma_device()) {
        gw_log(is_first_on_host(control) ? GW_LOG_WARN : GW_LOG_INFO,
               "rank %d: this host has no RDMA device, so it reaches other hosts by tcp; "
               "GW_DRIVER=shm,tcp asks for that without this warning",
               own);
        return;
    }
    char theirs[GW_REASON_MAX];
    gw_log(GW_LOG_WARN,
           "rank %d: falling back to tcp for rank %d, which is slower, since rank %d cannot use "
           "verbs: %s",
           own, rank, we_can ? rank : own,
           we_can ? gw_record_text(offer, theirs, sizeof theirs) : control->no_verbs.text);
}

static void take_offer(struct gw_control *control, struct gw_connection *connection,
                       const struct gw_record *offer)
{
    int rank = connection->rank;
    struct gw_member *member = &control->members[rank];
    gw_link_want(control, rank);
    if (member->link_settled)
        return;
    member->link_settled = true;
    unsigned usable = member->drivers & gw_drivers_partners(offer->value);
    enum gw_driver_id driver = usable ? __builtin_ctz(usable) : GW_DRIVERS;
    struct gw_reason why;
    if (!usable)
        drivers_on_offer(control, connection, &why);
    if (!usable || gw_devices_open(&control->comm->devices, driver, &why)) {
        gw_link_sever(control, rank, why.text);
        return;
    }
    if (driver == GW_DRIVER_TCP && control->comm->drivers == GW_DRIVERS_AUTO &&
        control->meeting.cards[rank].drivers == GW_DRIVERS_AUTO)
        warn_of_tcp(control, rank, offer);
    gw_log(GW_LOG_INFO, "rank %d: linking to rank %d by %s", control->comm->rank, rank,
           gw_driver_id_name(driver));
    gw_lanes_connect(control, connection, driver);
}

void gw_link_receive(struct gw_control *control, struct gw_connection *connection)
{
    struct gw_memo *memo = &connection->incoming;
    const struct gw_record *record = &memo->record;
    char text[GW_REASON_MAX];
    memo->rank = connection->rank;
    if (record->kind == GW_RECORD_LINK)
        take_offer(control, connection, record);
    else if (record->kind == GW_RECORD_SEVER)
        drop_link(control, connection->rank, gw_record_text(record, text, sizeof text));
    else if (record->subject >= control->comm->lane_count || record->bytes > GW_NOTE_MAX)
        gw_link_sever(control, connection->rank, "a driver's note was malformed");
    else
        gw_lane_pass_note(control, record->subject, memo);
}
