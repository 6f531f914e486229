#include "proto/datagram/connection.h"

void gw_dg_open(struct gw_dg_connection *connection, const struct gw_dg_config *config)
{
    uint32_t segment_bytes = config->packet_bytes - GW_DG_HEADER_BYTES;
    connection->config = *config;
    gw_dg_grant(connection, GW_DG_STANDING_CREDIT);
    gw_dg_receiver_init(&connection->receiver, segment_bytes, config->peer_first);
    gw_dg_sender_init(&connection->sender, segment_bytes, config->first);
}

void gw_dg_close(struct gw_dg_connection *connection)
{
    struct gw_dg_outbox *outbox = &connection->sender.outbox;
    gw_dg_outbox_retire(outbox, outbox->tail, &connection->config.owner);
    gw_dg_receiver_close(&connection->receiver, &connection->config.owner);
}

bool gw_dg_send(struct gw_dg_connection *connection, const void *header, const void *payload,
                uint32_t bytes, void *loan)
{
    return !connection->failure &&
           gw_dg_outbox_add(&connection->sender.outbox, header, payload, bytes, loan);
}

void gw_dg_grant(struct gw_dg_connection *connection, size_t bytes)
{
    connection->credit = (uint8_t)gw_dg_min(gw_dg_max(bytes / GW_DG_CREDIT_UNIT, 1), UINT8_MAX);
}

bool gw_dg_read(struct gw_dg_connection *connection, const struct gw_dg_packet *packet,
                uint64_t now)
{
    const struct gw_dg_owner *owner = &connection->config.owner;
    if (connection->failure || packet->header.connection != connection->config.id ||
        !gw_dg_receiver_admits(&connection->receiver, packet) ||
        !gw_dg_sender_hear(&connection->sender, packet, owner, now))
        return false;
    connection->failure = gw_dg_receiver_hear(&connection->receiver, packet, owner, now);
    return true;
}

bool gw_dg_advance(struct gw_dg_connection *connection, uint64_t now)
{
    struct gw_dg_sender *sender = &connection->sender;
    if (connection->failure)
        return false;
    gw_dg_sender_tick(sender, now);
    if (sender->stall >= connection->config.timeout) {
        bool still_answers = sender->answered && sender->probes < 8;
        connection->failure = still_answers ? GW_DG_BLACK_HOLE : GW_DG_SILENT;
        return false;
    }
    return sender->probe_due || now >= connection->receiver.ack_time ||
           now >= gw_dg_sender_departure(sender);
}

size_t gw_dg_write(struct gw_dg_connection *connection, uint8_t *packet, uint64_t now)
{
    struct gw_dg_sender *sender = &connection->sender;
    struct gw_dg_receiver *receiver = &connection->receiver;
    struct gw_dg_header header = {
        .connection = connection->config.peer_id,
        .credit = connection->credit,
    };
    uint8_t *body = packet + GW_DG_HEADER_BYTES;

    bool map_due = receiver->stashed > 0 && now >= receiver->ack_time;
    if (map_due || now < gw_dg_sender_departure(sender)) {
        if (sender->probe_due)
            gw_dg_sender_probe(sender, &header, now);
        return gw_dg_seal(packet, &header, gw_dg_receiver_report(receiver, &header, body, now));
    }
    const struct gw_dg_segment *segment = gw_dg_sender_segment(sender, &header, now);
    gw_dg_receiver_report(receiver, &header, NULL, now);
    gw_dg_put_header(packet, &header,
                     gw_dg_outbox_read(&sender->outbox, segment->start, body, segment->bytes));
    return GW_DG_HEADER_BYTES + segment->bytes;
}

void gw_dg_hurry(struct gw_dg_connection *connection)
{
    if (connection->receiver.ack_time != GW_DG_NEVER)
        connection->receiver.ack_time = 0;
}

uint64_t gw_dg_deadline(const struct gw_dg_connection *connection)
{
    const struct gw_dg_sender *sender = &connection->sender;
    if (connection->failure)
        return GW_DG_NEVER;
    if (sender->probe_due)
        return 0;
    return gw_dg_min(gw_dg_min(sender->loss_time, sender->probe_time),
                     gw_dg_min(connection->receiver.ack_time, gw_dg_sender_departure(sender)));
}
