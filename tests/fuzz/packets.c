/* What arrives at the udp and dpdk drivers. */
#include <string.h>

#include "drivers/dpdk/headers.h"
#include "proto/datagram/greeting.h"
#include "proto/datagram/packet.h"
#include "tests/fuzz/conversation.h"

enum {
    IP_AT = GW_ETHERNET_HEADER_BYTES,
    IP_CHECKSUM_AT = IP_AT + 10,
};

static const struct gw_station self = {{{2, 0, 0, 0, 0, 1}}, 0xc0000201};
static const struct gw_station peer = {{{2, 0, 0, 0, 0, 2}}, 0xc0000202};

static bool lies_within(const uint8_t *part, size_t part_bytes, const uint8_t *whole, size_t bytes)
{
    return part >= whole && part_bytes <= bytes && part <= whole + (bytes - part_bytes);
}

/* ---- One packet ---- */

static bool parse(const uint8_t *data, size_t bytes)
{
    struct gw_dg_packet packet;
    if (!gw_dg_parse(data, bytes, &packet))
        return false;
    FUZZ_CHECK(lies_within(packet.body, packet.body_bytes, data, bytes));
    return gw_dg_verify(&packet, NULL, 0);
}

static bool run_packet(struct fuzz_input *input)
{
    uint8_t *data = fuzz_copy(*input);
    if (parse(data, input->bytes) || input->bytes < GW_DG_HEADER_BYTES)
        return input->bytes >= GW_DG_HEADER_BYTES;
    struct gw_dg_header header;
    memcpy(&header, data, sizeof header);
    return parse(data, gw_dg_seal(data, &header, input->bytes - sizeof header));
}

static void sow_packets(void)
{
    for (unsigned flags = 0; flags <= GW_DG_ALL_FLAGS; flags += 3) {
        uint8_t data[GW_DG_HEADER_BYTES + 100] = {0};
        fuzz_put(data, gw_dg_seal(data, &(struct gw_dg_header){.flags = (uint8_t)flags}, 100));
        fuzz_end_seed();
    }
}

/* ---- A greeting ---- */

static bool run_greeting(struct fuzz_input *input)
{
    unsigned step = fuzz_number(input, 1);
    struct gw_dg_greeting greeting;
    if (gw_dg_read_greeting(fuzz_copy(*input), input->bytes, step, &greeting))
        return false;
    /* From this step on, the size is divided by. */
    if (step >= GW_DG_PATH)
        FUZZ_CHECK(gw_dg_span(greeting.packet_bytes - GW_DG_HEADER_BYTES) > 0);
    return true;
}

static void sow_greetings(void)
{
    for (uint32_t step = GW_DG_OFFER; step <= GW_DG_READY; step++) {
        struct gw_dg_greeting greeting = {
            .magic = GW_DG_MAGIC, .step = step, .packet_bytes = 1472, .address.port = 47800};
        fuzz_put_number(step, 1);
        fuzz_put(&greeting, sizeof greeting);
        fuzz_end_seed();
    }
}

/* ---- Ethernet, ARP, IPv4 and UDP ---- */

static void mend_ip_checksum(uint8_t *frame, size_t bytes)
{
    size_t end = bytes > IP_CHECKSUM_AT + 1 ? IP_AT + 4 * (size_t)(frame[IP_AT] & 0xf) : SIZE_MAX;
    if (end > bytes)
        return;
    uint32_t sum = 0;
    for (size_t i = IP_AT; i < end; i += 2)
        sum += i == IP_CHECKSUM_AT ? 0 : (uint32_t)frame[i] << 8 | frame[i + 1];
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    frame[IP_CHECKSUM_AT] = (uint8_t) ~(sum >> 8);
    frame[IP_CHECKSUM_AT + 1] = (uint8_t)~sum;
}

static bool arrive(const uint8_t *frame, size_t bytes)
{
    struct gw_arrival arrival = gw_read_headers(frame, bytes, &self);
    if (arrival.kind == GW_ARRIVAL_UDP) {
        FUZZ_CHECK(lies_within(arrival.payload, arrival.payload_bytes, frame, bytes));
        parse(arrival.payload, arrival.payload_bytes);
    } else if (arrival.kind == GW_ARRIVAL_ARP_QUESTION) {
        uint8_t *answer = fuzz_alloc(GW_ETHERNET_MIN_BYTES);
        gw_write_arp_answer(answer, &self, &arrival.sender);
        struct gw_arrival news = gw_read_headers(answer, GW_ETHERNET_MIN_BYTES, &arrival.sender);
        FUZZ_CHECK(news.kind == GW_ARRIVAL_ARP_NEWS && news.sender.ip == self.ip);
    }
    return arrival.kind != GW_ARRIVAL_OTHER;
}

static bool run_frame(struct fuzz_input *input)
{
    uint8_t *frame = fuzz_copy(*input);
    if (arrive(frame, input->bytes))
        return true;
    mend_ip_checksum(frame, input->bytes);
    return arrive(frame, input->bytes);
}

static void sow_frames(void)
{
    uint8_t frame[200] = {0}, headers[GW_UDP_PAYLOAD_AT];
    gw_prepare_udp(headers, &peer, 47801, &self, 47800);
    size_t bytes = gw_dg_seal(frame + GW_UDP_PAYLOAD_AT, &(struct gw_dg_header){0}, 8);
    fuzz_put(frame, gw_write_udp(frame, headers, bytes));
    fuzz_end_seed();
    /* Only the mended checksum lets this one in. */
    frame[IP_CHECKSUM_AT] ^= 1;
    fuzz_put(frame, sizeof frame);
    fuzz_end_seed();
    gw_write_arp_question(frame, &peer, self.ip);
    fuzz_put(frame, GW_ETHERNET_MIN_BYTES);
    fuzz_end_seed();
    gw_write_arp_answer(frame, &peer, &self);
    fuzz_put(frame, GW_ETHERNET_MIN_BYTES);
    fuzz_end_seed();
}

const struct fuzz_part fuzz_parts[] = {
    {"packet", NULL, sow_packets, run_packet},
    {"greeting", NULL, sow_greetings, run_greeting},
    {"ethernet", NULL, sow_frames, run_frame},
    {"conversation", NULL, conversation_sow, conversation_run},
    {0},
};
