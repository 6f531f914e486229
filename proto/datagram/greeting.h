/* The notes that the two ends of a datagram link exchange before their first packet. */
#ifndef GW_PROTO_DATAGRAM_GREETING_H
#define GW_PROTO_DATAGRAM_GREETING_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#define GW_DG_MAGIC 0x32445747U /* "GWD2" */

/* Each end tells them in this order, the later ones on hearing the one before. */
enum gw_dg_step {
    GW_DG_OFFER = 1, /* where I am */
    GW_DG_PATH,      /* where I am as seen from you, and the longest packet for that route */
    GW_DG_READY,     /* I can take your packets */
};

enum gw_dg_address_flag {
    GW_DG_IPV6 = 1,
    /* Reads a kernel interface raw, where a batch for segmentation offload can arrive uncut. */
    GW_DG_UNBATCHED = 2,
};

struct gw_dg_address {
    uint8_t ip[16]; /* in network order; IPv4 fills the first four */
    uint16_t port;
    uint16_t flags;
};

struct gw_dg_greeting {
    uint32_t magic;
    uint32_t step;
    uint64_t connection;   /* to put in packets for the teller */
    uint32_t first;        /* the teller's first sequence number and serial */
    uint32_t packet_bytes; /* from GW_DG_PATH on */
    struct gw_dg_address address;
    uint32_t reserved;
};

static_assert(sizeof(struct gw_dg_greeting) == 48, "the greeting has no padding");

/* Read the greeting of that step. Returns NULL, or what is wrong with it. */
const char *gw_dg_read_greeting(const void *data, size_t bytes, unsigned step,
                                struct gw_dg_greeting *greeting);

#endif
