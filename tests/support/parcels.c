#include "tests/support/parcels.h"

#include <string.h>

gw_outbox *outbox_of(struct rank *r)
{
    gw_outbox *outbox;
    OK(gw_outbox_open(r->comm, PARCEL_TAG, NULL, &outbox));
    return outbox;
}

gw_inbox *inbox_of(struct rank *r)
{
    gw_inbox *inbox;
    OK(gw_inbox_open(r->comm, PARCEL_TAG, NULL, &inbox));
    return inbox;
}

static uint64_t seed_of(int sender, uint64_t round)
{
    return round * 1000 + (uint64_t)sender;
}

int ship(struct rank *r, gw_outbox *outbox, int peer, uint64_t round, size_t bytes, double timeout)
{
    struct buffer load = buffer_of(r, HEAP, bytes, seed_of(r->id, round));
    gw_array array = {"load", GW_BYTES, 1, {bytes}, .data = load.data};
    int result = gw_outbox_send(outbox, peer, &(gw_parcel){"shipment", round, &array, 1}, timeout);
    blank(load.data, bytes);
    buffer_free(&load);
    return result;
}

void check_shipment(const char *place, gw_delivery *delivery, size_t bytes)
{
    gw_array load;
    check_equal(place, delivery->event, GW_EVENT_PARCEL);
    check_equal(place, strcmp(delivery->type, "shipment"), 0);
    check_result(place, gw_delivery_find(delivery, "load", GW_BYTES, &load), 0);
    check_equal(place, (long long)load.count, (long long)bytes);
    check_pattern(place, load.data, bytes, seed_of(delivery->sender, delivery->round));
    gw_delivery_release(delivery);
}

gw_delivery expect_event(const char *place, gw_inbox *inbox, int peer, gw_event event, int sender,
                         uint64_t round)
{
    gw_delivery got;
    check_step(place);
    check_result(place, gw_inbox_next(inbox, peer, GW_DEFAULT_TIMEOUT, &got), 0);
    if (got.event != event || got.sender != sender || got.round != round)
        check_failed(place, "got event %d from %d with round %llu", got.event, got.sender,
                     (unsigned long long)got.round);
    return got;
}
