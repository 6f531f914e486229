#include "drivers/dpdk/headers.h"

#include <string.h>

/* Offsets, each from the start of its own header. */
enum {
    ETHERNET_TO = 0,
    ETHERNET_FROM = 6,
    ETHERNET_TYPE = 12,

    ARP_OPERATION = 6,
    ARP_SENDER_MAC = 8,
    ARP_SENDER_IP = 14,
    ARP_TARGET_MAC = 18,
    ARP_TARGET_IP = 24,
    ARP_BYTES = 28,

    IP_LENGTH = 2,
    IP_FRAGMENT = 6,
    IP_HOPS = 8,
    IP_PROTOCOL = 9,
    IP_CHECKSUM = 10,
    IP_FROM = 12,
    IP_TO = 16,
    IP_BYTES = 20,

    UDP_FROM = 0,
    UDP_TO = 2,
    UDP_LENGTH = 4,
    UDP_CHECKSUM = 6,
    UDP_BYTES = 8,
};

enum {
    TYPE_IPV4 = 0x0800,
    TYPE_ARP = 0x0806,
    ARP_REQUEST = 1,
    ARP_REPLY = 2,
    PROTOCOL_UDP = 17,
    DO_NOT_FRAGMENT = 0x4000,
    IS_FRAGMENT = 0x3fff,
    HOPS = 64,
};

static const struct gw_mac broadcast = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
static const uint8_t arp_for_ipv4_on_ethernet[] = {0, 1, 8, 0, 6, 4};

static uint32_t get16(const uint8_t *at)
{
    return (uint32_t)at[0] << 8 | at[1];
}

static uint32_t get32(const uint8_t *at)
{
    return get16(at) << 16 | get16(at + 2);
}

static void put16(uint8_t *at, size_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

static void put32(uint8_t *at, uint32_t value)
{
    put16(at, value >> 16);
    put16(at + 2, value);
}

static uint32_t fold_sum(uint32_t sum)
{
    sum = (sum & 0xffff) + (sum >> 16);
    return (sum & 0xffff) + (sum >> 16);
}

/* `bytes` is a multiple of 4. */
static uint32_t sum_words(const uint8_t *data, size_t bytes)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < bytes; i += 4) {
        uint32_t words = get32(data + i);
        sum += (words >> 16) + (words & 0xffff);
    }
    return fold_sum(sum);
}

static struct gw_arrival read_arp(const uint8_t *arp, size_t bytes, const struct gw_station *self)
{
    struct gw_arrival arrival = {.kind = GW_ARRIVAL_OTHER};
    if (bytes < ARP_BYTES ||
        memcmp(arp, arp_for_ipv4_on_ethernet, sizeof arp_for_ipv4_on_ethernet) != 0 ||
        (arp[ARP_SENDER_MAC] & 1))
        return arrival;
    bool asks_us =
        get16(arp + ARP_OPERATION) == ARP_REQUEST && get32(arp + ARP_TARGET_IP) == self->ip;
    arrival.kind = asks_us ? GW_ARRIVAL_ARP_QUESTION : GW_ARRIVAL_ARP_NEWS;
    memcpy(&arrival.sender.mac, arp + ARP_SENDER_MAC, sizeof arrival.sender.mac);
    arrival.sender.ip = get32(arp + ARP_SENDER_IP);
    return arrival;
}

static bool is_intact(const uint8_t *ip, size_t header_bytes)
{
    /* With a constant length the usual case needs no loop. */
    return (header_bytes == IP_BYTES ? sum_words(ip, IP_BYTES) : sum_words(ip, header_bytes)) ==
           0xffff;
}

/*
 * The UDP checksum is not looked at: the payload has a CRC of its own, and a kernel that sends
 * through a veth leaves the checksum unfinished.
 */
static struct gw_arrival read_ipv4(const uint8_t *ip, size_t bytes, const struct gw_station *self)
{
    const struct gw_arrival other = {.kind = GW_ARRIVAL_OTHER};
    if (bytes < IP_BYTES || ip[0] >> 4 != 4)
        return other;
    size_t header_bytes = 4 * (size_t)(ip[0] & 0xf);
    size_t length = get16(ip + IP_LENGTH);
    if (header_bytes < IP_BYTES || length > bytes || length < header_bytes + UDP_BYTES)
        return other;
    if (ip[IP_PROTOCOL] != PROTOCOL_UDP || get32(ip + IP_TO) != self->ip ||
        (get16(ip + IP_FRAGMENT) & IS_FRAGMENT) || !is_intact(ip, header_bytes))
        return other;

    const uint8_t *udp = ip + header_bytes;
    size_t udp_length = get16(udp + UDP_LENGTH);
    if (udp_length < UDP_BYTES || udp_length > length - header_bytes)
        return other;
    return (struct gw_arrival){
        .kind = GW_ARRIVAL_UDP,
        .port = (uint16_t)get16(udp + UDP_TO),
        .payload = udp + UDP_BYTES,
        .payload_bytes = udp_length - UDP_BYTES,
    };
}

struct gw_arrival gw_read_headers(const uint8_t *frame, size_t bytes, const struct gw_station *self)
{
    if (bytes >= GW_ETHERNET_HEADER_BYTES) {
        const uint8_t *inner = frame + GW_ETHERNET_HEADER_BYTES;
        uint32_t type = get16(frame + ETHERNET_TYPE);
        bool for_us = memcmp(frame + ETHERNET_TO, &self->mac, sizeof self->mac) == 0;
        if (type == TYPE_IPV4 && for_us)
            return read_ipv4(inner, bytes - GW_ETHERNET_HEADER_BYTES, self);
        if (type == TYPE_ARP)
            return read_arp(inner, bytes - GW_ETHERNET_HEADER_BYTES, self);
    }
    return (struct gw_arrival){.kind = GW_ARRIVAL_OTHER};
}

static uint8_t *write_ethernet(uint8_t *frame, const struct gw_mac *from, const struct gw_mac *to,
                               unsigned type)
{
    memcpy(frame + ETHERNET_TO, to, sizeof *to);
    memcpy(frame + ETHERNET_FROM, from, sizeof *from);
    put16(frame + ETHERNET_TYPE, type);
    return frame + GW_ETHERNET_HEADER_BYTES;
}

void gw_prepare_udp(uint8_t headers[GW_UDP_PAYLOAD_AT], const struct gw_station *self,
                    uint16_t own_port, const struct gw_station *to, uint16_t port)
{
    memset(headers, 0, GW_UDP_PAYLOAD_AT);
    uint8_t *ip = write_ethernet(headers, &self->mac, &to->mac, TYPE_IPV4);
    ip[0] = 4 << 4 | IP_BYTES / 4;
    put16(ip + IP_FRAGMENT, DO_NOT_FRAGMENT);
    ip[IP_HOPS] = HOPS;
    ip[IP_PROTOCOL] = PROTOCOL_UDP;
    put32(ip + IP_FROM, self->ip);
    put32(ip + IP_TO, to->ip);
    put16(ip + IP_CHECKSUM, sum_words(ip, IP_BYTES)); /* so far: each packet adds its length */
    put16(ip + IP_BYTES + UDP_FROM, own_port);
    put16(ip + IP_BYTES + UDP_TO, port);
}

size_t gw_write_udp(uint8_t *frame, const uint8_t headers[GW_UDP_PAYLOAD_AT], size_t payload_bytes)
{
    memcpy(frame, headers, GW_UDP_PAYLOAD_AT);
    uint8_t *ip = frame + GW_ETHERNET_HEADER_BYTES;
    uint32_t length = IP_BYTES + UDP_BYTES + (uint32_t)payload_bytes;
    uint32_t sum = get16(headers + GW_ETHERNET_HEADER_BYTES + IP_CHECKSUM) + length;
    put16(ip + IP_LENGTH, length);
    put16(ip + IP_CHECKSUM, ~fold_sum(sum));
    put16(ip + IP_BYTES + UDP_LENGTH, UDP_BYTES + payload_bytes);

    size_t bytes = GW_UDP_PAYLOAD_AT + payload_bytes;
    if (bytes >= GW_ETHERNET_MIN_BYTES)
        return bytes;
    memset(frame + bytes, 0, GW_ETHERNET_MIN_BYTES - bytes);
    return GW_ETHERNET_MIN_BYTES;
}

void gw_offload_ip_checksum(uint8_t *frame)
{
    put16(frame + GW_ETHERNET_HEADER_BYTES + IP_CHECKSUM, 0);
}

/* The sum of the pseudo-header, not inverted. */
void gw_offload_udp_checksum(uint8_t *frame)
{
    uint8_t *ip = frame + GW_ETHERNET_HEADER_BYTES;
    uint8_t *udp = ip + IP_BYTES;
    uint32_t addresses = sum_words(ip + IP_FROM, IP_BYTES - IP_FROM);
    put16(udp + UDP_CHECKSUM, fold_sum(addresses + PROTOCOL_UDP + get16(udp + UDP_LENGTH)));
}

static void write_arp(uint8_t *frame, unsigned operation, const struct gw_station *self,
                      const struct gw_station *target)
{
    memset(frame, 0, GW_ETHERNET_MIN_BYTES);
    const struct gw_mac *to = operation == ARP_REQUEST ? &broadcast : &target->mac;
    uint8_t *arp = write_ethernet(frame, &self->mac, to, TYPE_ARP);
    memcpy(arp, arp_for_ipv4_on_ethernet, sizeof arp_for_ipv4_on_ethernet);
    put16(arp + ARP_OPERATION, operation);
    memcpy(arp + ARP_SENDER_MAC, &self->mac, sizeof self->mac);
    put32(arp + ARP_SENDER_IP, self->ip);
    memcpy(arp + ARP_TARGET_MAC, &target->mac, sizeof target->mac);
    put32(arp + ARP_TARGET_IP, target->ip);
}

void gw_write_arp_question(uint8_t *frame, const struct gw_station *self, uint32_t ip)
{
    write_arp(frame, ARP_REQUEST, self, &(struct gw_station){.ip = ip});
}

void gw_write_arp_answer(uint8_t *frame, const struct gw_station *self,
                         const struct gw_station *asker)
{
    write_arp(frame, ARP_REPLY, self, asker);
}
