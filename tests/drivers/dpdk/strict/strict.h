/*
 * A fake ethdev that is as unforgiving as NICs are, and aborts on any breach of ethdev's rules.
 *
 *   GW_DPDK_PORT=net_strict0,iface=VETH,model=NAME[,link=down|brief][,owner=program]
 *
 * A brief link is lost once it has been seen. The program that owns a port has started it.
 *
 * Debian ships no headers for writing a DPDK driver. So this defines the ethdev and flow calls
 * itself, and is linked with the dpdk module's own objects into a second module. EAL, pools, mbufs
 * and the inline burst calls are DPDK's. A thread plays the hardware, on a kernel interface.
 */
#ifndef GW_TESTS_DRIVERS_DPDK_STRICT_STRICT_H
#define GW_TESTS_DRIVERS_DPDK_STRICT_STRICT_H

#include <pthread.h>
#include <rte_ethdev.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
    STRICT_PORTS = 8,
    STRICT_QUEUES = 8,
    STRICT_DESCRIPTORS = 4096,
    STRICT_FRAME_MAX = 9728,
    STRICT_IP_AT = RTE_ETHER_HDR_LEN,
    STRICT_UDP_AT = STRICT_IP_AT + 20,
};

/* The device's addresses are this far from the CPU's, as physical ones would be. */
#define STRICT_IOVA_SHIFT (UINT64_C(1) << 56)

struct strict_model {
    const char *name, *driver;
    uint16_t queues, max_mtu;
    struct rte_eth_desc_lim descriptors;
    uint64_t rx_offloads, tx_offloads, hashes;
    unsigned rules;     /* how many fit; with 0 it has no rte_flow */
    bool needs_prepare; /* for offloads */
    bool hoards;        /* frees sent mbufs only when the ring is nearly full */
    bool scatters;      /* its buffers have a size of its own choosing, and long frames take two */
    bool bifurcated;
    bool misdirects; /* accepts rules, and follows them wrongly */
};

struct strict_descriptor {
    struct rte_mbuf *mbuf;
    rte_iova_t iova;
    uint16_t bytes;
    uint32_t crc; /* of a frame to send, when it was handed over */
};

/* The counters run freely: released <= done <= posted. */
struct strict_queue {
    struct strict_port *port;
    atomic_bool entered;
    uint16_t size; /* 0 until it is set up */
    struct rte_mempool *pool;
    uint64_t released, done, posted;
    struct strict_descriptor ring[STRICT_DESCRIPTORS];
};

struct strict_rule {
    rte_be32_t ip;
    rte_be16_t port;
    uint16_t queue;
};

struct strict_port {
    const struct strict_model *model;
    char name[RTE_ETH_NAME_MAX_LEN];
    unsigned interface;
    struct rte_ether_addr mac;
    bool unplugged, link_is_brief, runs_for_program, isolated, started, closed;
    uint64_t link_time;
    uint16_t rx_count, tx_count, mtu;
    struct rte_eth_conf conf;

    pthread_t hardware;
    int wire, doorbell;
    pthread_mutex_t lock; /* for what follows */
    bool stopping;
    unsigned seed;
    struct rte_eth_stats stats;
    unsigned rule_count;
    struct strict_rule rules[STRICT_QUEUES];
    struct strict_queue rx[STRICT_QUEUES], tx[STRICT_QUEUES];
    void *rx_data[STRICT_QUEUES], *tx_data[STRICT_QUEUES], *no_callbacks[STRICT_QUEUES];
};

#define REQUIRE(condition, rule) ((condition) ? (void)0 : strict_breach(rule))

/* devices.c */
_Noreturn void strict_breach(const char *rule);
struct strict_port *strict_port(uint16_t id);

/* Where the CPU finds what the device reaches at that address. */
uint8_t *strict_translate(const struct strict_port *port, rte_iova_t iova, size_t bytes);

/* bursts.c */
void strict_fill_rings(struct strict_port *port, struct rte_eth_fp_ops *ops);
void strict_empty_rings(struct strict_port *port, struct rte_eth_fp_ops *ops);

/* The frame of a descriptor to send, which must still be as it was handed over. */
const uint8_t *strict_unchanged(const struct strict_port *port,
                                const struct strict_descriptor *descriptor);

/* hardware.c */
int strict_power_on(struct strict_port *port);
void strict_power_off(struct strict_port *port);

/* flows.c: the queue for a frame, or -1 if it is left to the kernel. */
int strict_classify(struct strict_port *port, const uint8_t *frame, size_t bytes);

static inline bool strict_is_udp(const uint8_t *frame, size_t bytes)
{
    return bytes >= STRICT_UDP_AT + 8 && frame[12] == 8 && frame[13] == 0 &&
           frame[STRICT_IP_AT + 9] == IPPROTO_UDP;
}

#endif
