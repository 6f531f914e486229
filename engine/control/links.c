#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/control/state.h"
#include "engine/core/progress.h"

/* News on its way to a lane, which frees it. */
struct news {
    struct gw_task task;
    void (*tell)(struct gw_peer *peer, struct news *news);
    struct gw_parcel parcel;
    enum gw_presence presence;
    enum gw_driver_id driver;
    struct gw_link_config link;
    const struct gw_control_hooks *hooks;
};

static void run_news(struct gw_lane *lane, struct gw_task *task)
{
    struct news *news = GW_CONTAINER(task, struct news, task);
    struct gw_peer *peer = gw_peer_of(lane, news->parcel.rank);
    if (peer)
        news->tell(peer, news);
    gw_parcel_close_fds(&news->parcel);
    free(news);
}

static bool post(struct gw_control *control, unsigned lane, const struct news *news)
{
    struct news *copy = malloc(sizeof *copy);
    if (!copy) {
        gw_log(GW_LOG_ERROR, "rank %d ran out of memory, so calls about rank %d may time out",
               control->comm->rank, news->parcel.rank);
        return false;
    }
    *copy = *news;
    copy->task.run = run_news;
    gw_progress_post(control->comm->lanes[lane], &copy->task);
    return true;
}

static void post_to_all(struct gw_control *control, const struct news *news)
{
    for (unsigned lane = 0; lane < control->comm->lane_count; lane++)
        post(control, lane, news);
}

static void tell_loss(struct gw_peer *peer, struct news *news)
{
    char reason[GW_RECORD_PAYLOAD_MAX + 1];
    gw_peer_lose(peer, news->presence, gw_record_text(&news->parcel.record, reason, sizeof reason));
}

void gw_lanes_lose(struct gw_control *control, int rank, enum gw_presence presence,
                   const char *reason)
{
    struct gw_record text = gw_record_with_text(GW_RECORD_DEAD, 0, 0, reason);
    post_to_all(control, &(struct news){.tell = tell_loss,
                                        .parcel = {.rank = rank, .record = text},
                                        .presence = presence});
}

static void tell_abort(struct gw_peer *self, struct news *news)
{
    const struct gw_record *record = &news->parcel.record;
    struct gw_abort abort = gw_abort_in(record);
    news->hooks->abort(self->lane, abort.context, record->subject, -(int)(record->value % 4096),
                       abort.text);
}

void gw_lanes_abort(struct gw_control *control, const struct gw_record *record)
{
    post_to_all(control, &(struct news){.tell = tell_abort,
                                        .parcel = {.rank = control->comm->rank, .record = *record},
                                        .hooks = control->hooks});
}

static void tell_after_death(struct gw_peer *self, struct news *news)
{
    news->hooks->after_death(self->lane);
}

void gw_lanes_after_death(struct gw_control *control)
{
    post_to_all(control, &(struct news){.tell = tell_after_death,
                                        .parcel = {.rank = control->comm->rank},
                                        .hooks = control->hooks});
}

/* ---- Choosing a driver ---- */

static void drop_link(struct gw_control *control, int rank, const char *why)
{
    char reason[GW_RECORD_PAYLOAD_MAX];
    snprintf(reason, sizeof reason, "cannot be reached: %s", why);
    control->members[rank].link_settled = true;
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

/* A named driver never falls back. Why another is not on offer goes into `why`. */
static unsigned drivers_on_offer(struct gw_control *control, const struct gw_connection *connection,
                                 struct gw_reason *why)
{
    gw_comm *comm = control->comm;
    gw_explain(why, 0, "GW_DRIVER is %s on rank %d and %s on rank %d; give both the same",
               gw_driver_id_name(comm->driver), comm->rank,
               gw_driver_id_name(control->meeting.cards[connection->rank].driver),
               connection->rank);
    if (connection->local)
        return 1U << GW_DRIVER_SHM;
    if (comm->driver == GW_DRIVER_SHM) {
        gw_explain(why, 0, "shm needs both ranks on one host; set GW_DRIVER to verbs, dpdk or udp");
        return 0;
    }
    if (comm->driver != GW_DRIVER_AUTO)
        return 1U << comm->driver;
    struct gw_reason verbs;
    if (gw_devices_open(&comm->devices, GW_DRIVER_VERBS, &verbs) == 0)
        return 1U << GW_DRIVER_VERBS;
    gw_explain(why, 0, "rank %d cannot use verbs (%.250s); or set GW_DRIVER=udp on all ranks",
               comm->rank, verbs.text);
    return 0;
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
    if (member->drivers)
        gw_connection_send(member->connection,
                           gw_record_make(GW_RECORD_LINK, 0, member->drivers, NULL, 0));
    else
        gw_link_sever(control, rank, why.text);
}

static void tell_connect(struct gw_peer *peer, struct news *news)
{
    gw_peer_connect(peer, news->driver, &news->link);
}

static void connect_lanes(struct gw_control *control, const struct gw_connection *connection,
                          enum gw_driver_id driver)
{
    struct news news = {
        .tell = tell_connect, .parcel = {.rank = connection->rank}, .driver = driver};
    socklen_t length = sizeof news.link.local_address;
    getsockname(connection->fd, (struct sockaddr *)&news.link.local_address, &length);
    length = sizeof news.link.peer_address;
    getpeername(connection->fd, (struct sockaddr *)&news.link.peer_address, &length);
    gw_log(GW_LOG_INFO, "rank %d: linking to rank %d by %s", control->comm->rank, connection->rank,
           gw_driver_id_name(driver));
    post_to_all(control, &news);
}

static void take_offer(struct gw_control *control, struct gw_connection *connection,
                       unsigned theirs)
{
    struct gw_member *member = &control->members[connection->rank];
    gw_link_want(control, connection->rank);
    if (member->link_settled)
        return;
    member->link_settled = true;
    unsigned driver = 0;
    while (driver < GW_DRIVERS &&
           !((member->drivers >> driver & 1) && (gw_driver_partners(driver) & theirs)))
        driver++;
    struct gw_reason why;
    if (driver == GW_DRIVERS)
        drivers_on_offer(control, connection, &why);
    if (driver == GW_DRIVERS || gw_devices_open(&control->comm->devices, driver, &why))
        gw_link_sever(control, connection->rank, why.text);
    else
        connect_lanes(control, connection, driver);
}

static void tell_note(struct gw_peer *peer, struct news *news)
{
    const struct gw_parcel *parcel = &news->parcel;
    if (parcel->fds_lost)
        gw_peer_break(peer, "rank %d has too many open files; raise the limit (ulimit -n)",
                      peer->lane->comm->rank);
    else
        gw_peer_hear(peer, &(struct gw_note){parcel->record.payload, parcel->record.bytes,
                                             parcel->fds, parcel->fd_count});
}

void gw_link_receive(struct gw_control *control, struct gw_connection *connection)
{
    struct gw_parcel *parcel = &connection->incoming;
    const struct gw_record *record = &parcel->record;
    char text[GW_REASON_MAX];
    parcel->rank = connection->rank;
    if (record->kind == GW_RECORD_LINK)
        take_offer(control, connection, record->value);
    else if (record->kind == GW_RECORD_SEVER)
        drop_link(control, connection->rank, gw_record_text(record, text, sizeof text));
    else if (record->subject >= control->comm->lane_count || record->bytes > GW_NOTE_MAX)
        gw_link_sever(control, connection->rank, "a driver's note was malformed");
    else if (post(control, record->subject, &(struct news){.tell = tell_note, .parcel = *parcel}))
        parcel->fd_count = 0;
}
