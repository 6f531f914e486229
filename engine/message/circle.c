/* The messages of one communicator among the several that share the lane. */
#include <stdlib.h>

#include "engine/message/mailbox.h"

struct gw_circle *gw_circle_find(struct gw_mailbox *mailbox, uint32_t context)
{
    GW_LIST_EACH (at, &mailbox->circles)
        if (gw_circle_at(at)->context == context)
            return gw_circle_at(at);
    return NULL;
}

struct gw_circle *gw_circle_open(struct gw_mailbox *mailbox, const gw_comm *comm)
{
    size_t ranks = (size_t)comm->world->size;
    struct gw_circle *circle = calloc(1, sizeof *circle + ranks * sizeof circle->ranks[0]);
    if (!circle)
        return NULL;
    circle->comm = comm;
    circle->context = comm->context;
    circle->unreported = -1;
    gw_list_init(&circle->receives);
    gw_list_init(&circle->letters);
    gw_list_init(&circle->subscribers);
    gw_list_append(&mailbox->circles, &circle->in_mailbox);
    return circle;
}

void gw_circle_dismiss_subscribers(struct gw_circle *circle)
{
    for (struct gw_list *node; (node = gw_list_pop(&circle->subscribers));)
        GW_CONTAINER(node, struct gw_subscriber, in_circle)->comm = NULL;
}

void gw_circle_close(struct gw_mailbox *mailbox, struct gw_circle *circle)
{
    gw_circle_dismiss_subscribers(circle);
    GW_LIST_EACH (at, &circle->letters)
        gw_letter_abandon(GW_CONTAINER(at, struct gw_letter, in_circle));
    GW_LIST_EACH (at, &mailbox->borrowed)
        if (GW_CONTAINER(at, struct gw_letter, in_circle)->circle == circle)
            gw_letter_free(GW_CONTAINER(at, struct gw_letter, in_circle));
    gw_list_remove(&circle->in_mailbox);
    free(circle);
}

void gw_circle_survey(struct gw_circle *circle, const struct gw_lane *lane)
{
    if (circle->departures_seen == lane->departures && !circle->stale)
        return;
    circle->departures_seen = lane->departures;
    circle->stale = false;
    circle->gone_count = 0;
    circle->unreported = -1;
    for (int member = 0; member < circle->comm->size; member++) {
        int rank = gw_world_rank(circle->comm, member);
        struct gw_peer *peer = atomic_load_explicit(&lane->peers[rank], memory_order_relaxed);
        if (!peer || member == circle->comm->rank)
            continue;
        if (circle->comm->incarnations)
            peer = gw_peer_as_of(peer, circle->comm->incarnations[rank]);
        circle->gone_count += gw_circle_has_lost(circle, peer);
        if (peer->presence == GW_DEAD && !circle->ranks[rank].left &&
            !circle->ranks[rank].reported && circle->unreported < 0)
            circle->unreported = rank;
    }
}
