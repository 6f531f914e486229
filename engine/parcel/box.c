#include "engine/parcel/box.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/graph/topology.h"

enum {
    WINDOW_DEFAULT = 8,
    WINDOW_MAX = 4096,
};

static int check_options(const gw_box_options *options)
{
    bool known = options->size >= sizeof *options && options->size <= 4096;
    for (size_t at = sizeof *options; known && at < options->size; at++)
        known = ((const uint8_t *)options)[at] == 0;
    if (!known)
        return gw_fail(-EINVAL, "these options are not set up, or are those of a later release; "
                                "start from GW_BOX_OPTIONS");
    if (options->graph && (options->peers || options->peer_count > 0))
        return gw_fail(-EINVAL, "the options have both peers and a graph; give one of them");
    if (options->window > WINDOW_MAX)
        return gw_fail(-EINVAL, "the window is %u parcels; give at most %d", options->window,
                       WINDOW_MAX);
    return 0;
}

int gw_box_check_ranks(struct gw_box *box, const int *ranks, size_t count)
{
    if (!ranks && count > 0)
        return gw_fail(-EINVAL, "the list of %zu ranks is NULL", count);
    int error = 0;
    size_t good = 0;
    for (; good < count; good++) {
        int rank = ranks[good];
        error = gw_job_rank(box->subscriber.comm, rank);
        if (error >= 0)
            error = box->listed[rank]
                        ? gw_fail(-EINVAL, "rank %d is in the list twice; name each once", rank)
                        : 0;
        if (error)
            break;
        box->listed[rank] = true;
    }
    for (size_t i = 0; i < good; i++)
        box->listed[ranks[i]] = false;
    return error;
}

static int list_from_graph(struct gw_box *box, const gw_box_options *options, enum gw_side side)
{
    const gw_comm *comm = box->subscriber.comm;
    gw_topology *topology;
    int error = gw_topology_open(options->graph, comm->size, options->seed, &topology);
    if (error)
        return error;
    if (topology->changes)
        error = gw_fail(-EINVAL,
                        "the graph %s changes from round to round; open the box without it, and "
                        "pass each round's gw_topology_targets to gw_outbox_send_list",
                        topology->kind);
    else
        box->neighbour_count = topology->list(topology, 0, comm->rank, side, box->neighbours);
    gw_topology_close(topology);
    return error;
}

static int list_neighbours(struct gw_box *box, const gw_box_options *options, enum gw_side side)
{
    if (options->graph)
        return list_from_graph(box, options, side);
    int error = gw_box_check_ranks(box, options->peers, options->peer_count);
    if (error)
        return error;
    for (size_t i = 0; i < options->peer_count; i++)
        box->neighbours[box->neighbour_count++] = options->peers[i];
    const gw_comm *comm = box->subscriber.comm;
    for (int rank = 0; !options->peers && rank < comm->size; rank++)
        if (rank != comm->rank)
            box->neighbours[box->neighbour_count++] = rank;
    return 0;
}

static void subscribe(struct gw_lane *lane, void *argument)
{
    struct gw_subscriber *subscriber = argument;
    struct gw_circle *circle = gw_circle_find(gw_mailbox_of(lane), subscriber->comm->context);
    gw_list_append(&circle->subscribers, &subscriber->in_circle);
}

int gw_box_open(struct gw_box *box, gw_comm *comm, uint32_t tag, const gw_box_options *options,
                enum gw_side side)
{
    static const gw_box_options defaults = GW_BOX_OPTIONS;
    options = options ? options : &defaults;
    gw_list_init(&box->subscriber.in_circle);
    int error = gw_comm_check(comm);
    if (error || (error = check_options(options)))
        return error;
    if (tag == GW_ANY_TAG)
        return gw_fail(-EINVAL, "the tag 0xffffffff means any tag; give a box another");
    if (options->awaits_rejoin && comm != comm->world)
        return gw_fail(-EINVAL, "no rank rejoins a group; clear awaits_rejoin, or use the "
                                "communicator from gw_open");
    box->subscriber.comm = comm;
    box->tag = tag;
    box->options.window = options->window ? options->window : WINDOW_DEFAULT;
    box->options.awaits_rejoin = options->awaits_rejoin;
    box->neighbours = calloc((size_t)comm->size, sizeof *box->neighbours);
    box->listed = calloc((size_t)comm->size, sizeof *box->listed);
    if (!box->neighbours || !box->listed)
        return gw_fail_system(ENOMEM, "open a box");
    error = list_neighbours(box, options, side);
    if (!error)
        gw_progress_call(comm->lanes[0], subscribe, &box->subscriber);
    return error;
}

static void unsubscribe(struct gw_lane *lane, void *argument)
{
    struct gw_subscriber *subscriber = argument;
    if (lane->index == 0)
        gw_list_remove(&subscriber->in_circle);
}

void gw_box_close(struct gw_box *box)
{
    /* On every lane, since the one that finished a striped request may still be giving the news. */
    for (unsigned i = 0; gw_box_is_attached(box) && i < box->subscriber.comm->lane_count; i++)
        gw_progress_call(box->subscriber.comm->lanes[i], unsubscribe, &box->subscriber);
    free(box->neighbours);
    free(box->listed);
}

bool gw_box_is_attached(const struct gw_box *box)
{
    return box->subscriber.comm && box->subscriber.comm->fork_depth == gw_fork_depth;
}

int gw_box_check(const struct gw_box *box, double timeout, struct gw_timeout *limit)
{
    if (!box)
        return gw_fail(-EINVAL, "the box is NULL; open one with gw_inbox_open or gw_outbox_open");
    const gw_comm *comm = box->subscriber.comm;
    if (!comm)
        return gw_fail(-EBADF, "this box's communicator is closed; close boxes before gw_close");
    if (isnan(timeout))
        return gw_fail(-EINVAL, "the timeout is not a number; pass seconds, or GW_DEFAULT_TIMEOUT");
    *limit = (struct gw_timeout){.span = timeout < 0 ? comm->op_timeout : gw_nanoseconds(timeout)};
    limit->interruptible = limit->span > 0;
    return gw_comm_check(comm);
}

struct gw_vigil gw_box_vigil(const struct gw_box *box, const char *call, int peer)
{
    gw_comm *comm = box->subscriber.comm;
    return (struct gw_vigil){.comm = comm,
                             .deed = {.name = call,
                                      .number = box->tag,
                                      .peer = peer < 0 ? GW_ANY_PEER : gw_world_rank(comm, peer),
                                      .kind = GW_DEED_MESSAGE}};
}

int gw_box_interrupted(const struct gw_box *box, const char *call)
{
    return gw_fail(-EINTR, "%s with tag %u was interrupted", call, box->tag);
}

const char *gw_box_timeout_hint(const struct gw_box *box, const struct gw_timeout *limit)
{
    const gw_comm *comm = box->subscriber.comm;
    return limit->span == comm->op_timeout ? gw_timeout_hint(comm) : "";
}

int gw_box_cancel(gw_request **request)
{
    char earlier[GW_ERROR_TEXT_MAX];
    snprintf(earlier, sizeof earlier, "%s", gw_last_error());
    int result = gw_cancel(request, NULL);
    gw_set_last_error("%s", earlier);
    return result;
}
