#include "engine/core/farewell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct farewell {
    struct gw_list node;
    struct gw_header header;
    char text[GW_REASON_MAX];
    int untold_count;
    int untold[]; /* ranks of the world */
};

void gw_farewell_tell(struct gw_lane *lane, const gw_comm *comm, struct gw_header header,
                      const char *text)
{
    struct farewell *farewell = malloc(sizeof *farewell + (size_t)comm->size * sizeof(int));
    if (farewell) {
        *farewell = (struct farewell){.header = header};
        snprintf(farewell->text, sizeof farewell->text, "%s", text);
    }
    for (int member = 0; member < comm->size; member++) {
        int rank = gw_world_rank(comm, member);
        struct gw_peer *peer = atomic_load_explicit(&lane->peers[rank], memory_order_relaxed);
        if (member == comm->rank || (peer && peer->presence != GW_PRESENT))
            continue;
        if (peer && peer->wanted)
            gw_peer_send(peer, &header, text, strlen(text), NULL);
        else if (farewell)
            farewell->untold[farewell->untold_count++] = rank;
    }
    if (farewell && farewell->untold_count > 0)
        gw_list_append(&lane->farewells, &farewell->node);
    else
        free(farewell);
}

void gw_farewell_begin(struct gw_lane *lane, const gw_comm *comm, uint32_t collectives)
{
    struct gw_header header = {
        .kind = GW_FRAME_LEAVE, .channel = comm->context, .sequence = collectives};
    gw_farewell_tell(lane, comm, header, "");
}

void gw_farewells_send(struct gw_peer *newly_linked)
{
    GW_LIST_EACH (at, &newly_linked->lane->farewells) {
        struct farewell *farewell = GW_CONTAINER(at, struct farewell, node);
        for (int i = 0; i < farewell->untold_count; i++) {
            if (farewell->untold[i] != newly_linked->rank)
                continue;
            gw_peer_send(newly_linked, &farewell->header, farewell->text, strlen(farewell->text),
                         NULL);
            farewell->untold[i] = farewell->untold[--farewell->untold_count];
            break;
        }
        if (farewell->untold_count == 0) {
            gw_list_remove(at);
            free(farewell);
        }
    }
}

void gw_farewells_free(struct gw_lane *lane)
{
    for (struct gw_list *node; (node = gw_list_pop(&lane->farewells));)
        free(GW_CONTAINER(node, struct farewell, node));
}
