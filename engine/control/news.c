/* What the control thread tells the lanes. Each piece of news is a task that the lane runs. */
#include <stdlib.h>

#include "engine/control/state.h"
#include "engine/core/progress.h"

/* News on its way to a lane, which frees it. */
struct news {
    struct gw_task task;
    void (*tell)(struct gw_peer *peer, struct news *news);
    struct gw_memo memo;
    enum gw_presence presence;
    enum gw_driver_id driver;
    uint32_t incarnation;
    struct gw_link_config link;
    const struct gw_control_hooks *hooks;
};

static void run_news(struct gw_lane *lane, struct gw_task *task)
{
    struct news *news = GW_CONTAINER(task, struct news, task);
    struct gw_peer *peer = gw_peer_of(lane, news->memo.rank);
    if (peer)
        news->tell(peer, news);
    gw_memo_close_fds(&news->memo);
    free(news);
}

static bool post(struct gw_control *control, unsigned lane, const struct news *news)
{
    struct news *copy = malloc(sizeof *copy);
    if (!copy) {
        gw_log(GW_LOG_ERROR, "rank %d ran out of memory, so calls about rank %d may time out",
               control->comm->rank, news->memo.rank);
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
    gw_peer_lose(peer, news->presence, gw_record_text(&news->memo.record, reason, sizeof reason));
}

void gw_lanes_lose(struct gw_control *control, int rank, enum gw_presence presence,
                   const char *reason)
{
    struct gw_record text = gw_record_with_text(GW_RECORD_DEAD, 0, 0, reason);
    post_to_all(control, &(struct news){.tell = tell_loss,
                                        .memo = {.rank = rank, .record = text},
                                        .presence = presence});
}

static void tell_return(struct gw_peer *earlier, struct news *news)
{
    gw_peer_return(earlier, news->incarnation);
}

void gw_lanes_return(struct gw_control *control, int rank)
{
    post_to_all(control, &(struct news){.tell = tell_return,
                                        .memo = {.rank = rank},
                                        .incarnation = control->members[rank].incarnation});
}

static void tell_abort(struct gw_peer *self, struct news *news)
{
    const struct gw_record *record = &news->memo.record;
    struct gw_abort abort = gw_abort_in(record);
    news->hooks->abort(self->lane, abort.context, record->subject, -(int)(record->value % 4096),
                       abort.text);
}

void gw_lanes_abort(struct gw_control *control, const struct gw_record *record)
{
    post_to_all(control, &(struct news){.tell = tell_abort,
                                        .memo = {.rank = control->comm->rank, .record = *record},
                                        .hooks = control->hooks});
}

static void tell_after_death(struct gw_peer *self, struct news *news)
{
    news->hooks->after_death(self->lane);
}

void gw_lanes_after_death(struct gw_control *control)
{
    post_to_all(control, &(struct news){.tell = tell_after_death,
                                        .memo = {.rank = control->comm->rank},
                                        .hooks = control->hooks});
}

static void tell_connect(struct gw_peer *peer, struct news *news)
{
    gw_peer_connect(peer, news->driver, &news->link);
}

void gw_lanes_connect(struct gw_control *control, const struct gw_connection *connection,
                      enum gw_driver_id driver)
{
    struct news news = {.tell = tell_connect, .memo = {.rank = connection->rank}, .driver = driver};
    socklen_t length = sizeof news.link.local_address;
    getsockname(connection->fd, (struct sockaddr *)&news.link.local_address, &length);
    length = sizeof news.link.peer_address;
    getpeername(connection->fd, (struct sockaddr *)&news.link.peer_address, &length);
    post_to_all(control, &news);
}

static void tell_note(struct gw_peer *peer, struct news *news)
{
    const struct gw_memo *memo = &news->memo;
    if (memo->fds_lost)
        gw_peer_break(peer, "rank %d has too many open files; raise the limit (ulimit -n)",
                      peer->lane->comm->rank);
    else
        gw_peer_hear(peer, &(struct gw_note){memo->record.payload, memo->record.bytes, memo->fds,
                                             memo->fd_count});
}

void gw_lane_pass_note(struct gw_control *control, unsigned lane, struct gw_memo *memo)
{
    if (post(control, lane, &(struct news){.tell = tell_note, .memo = *memo}))
        memo->fd_count = 0;
}
