/* Ethernet, ARP, IPv4 and UDP headers, as bytes. */
#ifndef GW_DRIVERS_DPDK_HEADERS_H
#define GW_DRIVERS_DPDK_HEADERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    GW_ETHERNET_HEADER_BYTES = 14,
    GW_ETHERNET_MIN_BYTES = 60,
    GW_UDP_PAYLOAD_AT = GW_ETHERNET_HEADER_BYTES + 20 + 8,
};

struct gw_mac {
    uint8_t bytes[6];
};

/* Numbers are in host order. */
struct gw_station {
    struct gw_mac mac;
    uint32_t ip;
};

enum gw_arrival_kind {
    GW_ARRIVAL_OTHER, /* damaged, for somebody else, or of no use */
    GW_ARRIVAL_UDP,
    GW_ARRIVAL_ARP_QUESTION, /* asks for our address */
    GW_ARRIVAL_ARP_NEWS,     /* only gives away its sender's */
};

struct gw_arrival {
    enum gw_arrival_kind kind;
    struct gw_station sender; /* of ARP */
    uint16_t port;            /* the rest is of UDP */
    uint32_t payload_bytes;
    const uint8_t *payload;
};

/* Check a received frame, which may be padded. The result points into it. */
struct gw_arrival gw_read_headers(const uint8_t *frame, size_t bytes,
                                  const struct gw_station *self);

/* Prepare the headers that all packets of a flow share. `to` has the MAC of the next hop. */
void gw_prepare_udp(uint8_t headers[GW_UDP_PAYLOAD_AT], const struct gw_station *self,
                    uint16_t own_port, const struct gw_station *to, uint16_t port);

/* Put them before a payload that is in place, and pad it. Returns the frame's length. */
size_t gw_write_udp(uint8_t *frame, const uint8_t headers[GW_UDP_PAYLOAD_AT], size_t payload_bytes);

/* Then, for a NIC that is to fill in a checksum: put there what it expects to find. */
void gw_offload_ip_checksum(uint8_t *frame);
void gw_offload_udp_checksum(uint8_t *frame);

/* Each writes GW_ETHERNET_MIN_BYTES. */
void gw_write_arp_question(uint8_t *frame, const struct gw_station *self, uint32_t ip);
void gw_write_arp_answer(uint8_t *frame, const struct gw_station *self,
                         const struct gw_station *asker);

#endif
