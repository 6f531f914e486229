#include "trainer/federated/clients.h"

#include <stdlib.h>

#include "trainer/data/client_map.h"

static void sort_by_owner(struct clients *clients, const uint32_t *owners, size_t count)
{
    for (size_t i = 0; i < count; i++)
        clients->starts[owners[i]]++;
    for (size_t client = 0; client < clients->count; client++)
        clients->starts[client + 1] += clients->starts[client];
    for (size_t i = count; i-- > 0;)
        clients->samples[--clients->starts[owners[i]]] = (uint32_t)i;
}

static int share_out(struct clients *clients, const struct deal *deal, struct failure *failure)
{
    if (deal->partition.kind == PARTITION_REPLICATED) {
        clients->shares = (struct share_range){deal->count, deal->count};
        return 0;
    }
    if (deal->count < clients->count)
        return FAIL(failure, -EINVAL,
                    "%zu clients cannot share %zu training samples; use fewer clients or more "
                    "samples",
                    clients->count, deal->count);
    uint32_t *owners = malloc(deal->count * sizeof *owners);
    clients->samples = malloc(deal->count * sizeof *clients->samples);
    clients->starts = calloc(clients->count + 1, sizeof *clients->starts);
    bool dealt = owners && clients->samples && clients->starts &&
                 partition_deal(deal, owners, &clients->shares);
    if (dealt)
        sort_by_owner(clients, owners, deal->count);
    free(owners);
    return dealt ? 0 : FAIL_NO_MEMORY(failure, "the partition");
}

int clients_deal(struct clients *clients, const struct samples *training,
                 const struct clients_request *request, struct failure *failure)
{
    size_t usual = request->usual < training->count ? request->usual : training->count;
    struct client_map map = {0};
    int result = 0;
    if (request->partition.kind == PARTITION_FILE) {
        result = client_map_read(&map, request->partition.path, training->count,
                                 request->data_are_cut, failure);
        usual = map.clients;
        if (result == 0 && request->count > map.clients)
            result = FAIL(failure, -EINVAL, "%s names only %zu clients, not %zu; use no more",
                          request->partition.path, map.clients, request->count);
    }
    *clients = (struct clients){.count = request->count ? request->count : usual};
    struct deal deal = {
        .partition = request->partition,
        .seed = request->seed,
        .ranks = clients->count,
        .labels = training->labels,
        .count = training->count,
        .clients = map.owners,
    };
    if (result == 0)
        result = share_out(clients, &deal, failure);
    free(map.owners);
    return result;
}

void clients_free(struct clients *clients)
{
    free(clients->samples);
    free(clients->starts);
}

size_t clients_share(const struct clients *clients, size_t client)
{
    return clients->starts ? clients->starts[client + 1] - clients->starts[client]
                           : clients->shares.largest;
}

void clients_add_share(const struct clients *clients, size_t client, struct event *event)
{
    if (clients->starts)
        event_add_array(event, "samples", GW_I32, clients->samples + clients->starts[client],
                        clients_share(clients, client));
}
