/*
 * One end of a reliable, ordered stream of frames over datagrams. It does no I/O, reads no clock
 * and allocates nothing: the caller passes packets and the time, which must not go backwards.
 * One thread at a time may use a connection. See docs/datagrams.md.
 */
#ifndef GW_PROTO_DATAGRAM_CONNECTION_H
#define GW_PROTO_DATAGRAM_CONNECTION_H

#include "proto/datagram/receiver.h"
#include "proto/datagram/sender.h"

struct gw_dg_config {
    uint64_t id, peer_id;       /* what packets to each end carry */
    uint32_t first, peer_first; /* each end's first sequence number */
    uint32_t packet_bytes;      /* the same at both ends; GW_DG_PACKET_MIN to GW_DG_PACKET_MAX */
    uint64_t timeout;           /* how long segments may go unacknowledged */
    struct gw_dg_owner owner;
};

struct gw_dg_connection {
    struct gw_dg_config config;
    enum gw_dg_failure failure; /* once set, the connection neither reads nor writes */
    uint8_t credit;
    struct gw_dg_receiver receiver;
    struct gw_dg_sender sender;
};

/* `connection` starts as all zeros, so that pages which it never needs are never touched. */
void gw_dg_open(struct gw_dg_connection *connection, const struct gw_dg_config *config);

/* Return every loan and buffer. Also fine on all zeros. */
void gw_dg_close(struct gw_dg_connection *connection);

/*
 * Accept a frame of up to GW_PAYLOAD_MAX bytes; false while there is no room. The header is copied,
 * and with a NULL loan the payload too. Otherwise it is lent until calls->returned(loan).
 */
bool gw_dg_send(struct gw_dg_connection *connection, const void *header, const void *payload,
                uint32_t bytes, void *loan);

/* Set how many bytes the peer may have under way. It learns this from the next packet. */
void gw_dg_grant(struct gw_dg_connection *connection, size_t bytes);

/* Take in a packet, deliver frames and return loans. False if it is damaged or not for this one. */
bool gw_dg_read(struct gw_dg_connection *connection, const struct gw_dg_packet *packet,
                uint64_t now);

/* Run the timers, and say whether gw_dg_write has a packet. */
bool gw_dg_advance(struct gw_dg_connection *connection, uint64_t now);

/* After gw_dg_advance said so: write up to config.packet_bytes, and return how many. */
size_t gw_dg_write(struct gw_dg_connection *connection, uint8_t *packet, uint64_t now);

/* Stop waiting for a packet that an acknowledgement could ride on. */
void gw_dg_hurry(struct gw_dg_connection *connection);

/* When to call gw_dg_advance if nothing arrives: maybe in the past, maybe GW_DG_NEVER. */
uint64_t gw_dg_deadline(const struct gw_dg_connection *connection);

#endif
