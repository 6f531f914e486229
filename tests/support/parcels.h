/* Boxes, and parcels whose every byte can be checked. */
#ifndef GW_TESTS_SUPPORT_PARCELS_H
#define GW_TESTS_SUPPORT_PARCELS_H

#include "tests/support/buffer.h"

enum {
    PARCEL_TAG = 7
};

/* With the default options. */
gw_outbox *outbox_of(struct rank *r);
gw_inbox *inbox_of(struct rank *r);

/* Send `bytes` of a pattern that follows from the sender and the round. Returns the result. */
int ship(struct rank *r, gw_outbox *outbox, int peer, uint64_t round, size_t bytes, double timeout);
#define SHIP(r, outbox, peer, round, bytes)                                                        \
    OK(ship(r, outbox, peer, round, bytes, GW_DEFAULT_TIMEOUT))

/* Check that a delivery is such a parcel, and release it. */
void check_shipment(const char *place, gw_delivery *delivery, size_t bytes);
#define UNPACK(delivery, bytes) check_shipment(HERE("UNPACK"), &(delivery), bytes)

/* The next event of `peer`, which must be this one. */
gw_delivery expect_event(const char *place, gw_inbox *inbox, int peer, gw_event event, int sender,
                         uint64_t round);
#define EXPECT(inbox, peer, event, sender, round)                                                  \
    expect_event(HERE(#event), inbox, peer, event, sender, round)
/* The next event of any peer, which must be this shipment. */
#define TAKE(inbox, sender, round, bytes)                                                          \
    check_shipment(HERE("TAKE"),                                                                   \
                   (gw_delivery[]){EXPECT(inbox, GW_ANY_PEER, GW_EVENT_PARCEL, sender, round)},    \
                   bytes)

#endif
