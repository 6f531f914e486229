/* The models, and finding, probing and removing a device. */
#include <errno.h>
#include <net/if.h>
#include <rte_dev.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "drivers/dpdk/options.h"
#include "tests/drivers/dpdk/strict/strict.h"

#define RX_CHECKSUMS (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM)
#define TX_CHECKSUMS (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM)

static const struct strict_model models[] = {
    /* After ice */
    {"steering",
     "net_strict",
     STRICT_QUEUES,
     9702,
     {.nb_max = 4096, .nb_min = 64, .nb_align = 32},
     RX_CHECKSUMS,
     TX_CHECKSUMS,
     RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP,
     .rules = STRICT_QUEUES,
     .needs_prepare = true,
     .hoards = true},
    /* After ena */
    {"hashing",
     "net_strict",
     STRICT_QUEUES,
     9216,
     {.nb_max = 512, .nb_min = 128, .nb_align = 128},
     RX_CHECKSUMS,
     TX_CHECKSUMS,
     RTE_ETH_RSS_NONFRAG_IPV4_UDP,
     .needs_prepare = true},
    /* After mlx5 */
    {"bifurcated",
     "mlx5_strict",
     STRICT_QUEUES,
     9702,
     {.nb_max = 4096, .nb_align = 1},
     RX_CHECKSUMS,
     TX_CHECKSUMS,
     RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP,
     .rules = STRICT_QUEUES,
     .bifurcated = true},
    {"bare", "net_strict", 2, 1500, {.nb_max = 256, .nb_min = 256, .nb_align = 1}},
    {"misdirecting",
     "net_strict",
     STRICT_QUEUES,
     4000,
     {.nb_max = 1024, .nb_align = 8},
     .tx_offloads = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM,
     .rules = STRICT_QUEUES,
     .misdirects = true},
    {"cramped",
     "net_strict",
     STRICT_QUEUES,
     9000,
     {.nb_max = 1024, .nb_align = 8},
     RTE_ETH_RX_OFFLOAD_UDP_CKSUM,
     RTE_ETH_TX_OFFLOAD_UDP_CKSUM,
     RTE_ETH_RSS_IPV4,
     .rules = 1,
     .scatters = true},
};

static struct strict_port *ports[STRICT_PORTS];

void strict_breach(const char *rule)
{
    fprintf(stderr, "strict ethdev: %s\n", rule);
    abort();
}

struct strict_port *strict_port(uint16_t id)
{
    REQUIRE(id < STRICT_PORTS && ports[id] && !ports[id]->closed, "the port must exist");
    return ports[id];
}

uint8_t *strict_translate(const struct strict_port *port, rte_iova_t iova, size_t bytes)
{
    uintptr_t address = iova - STRICT_IOVA_SHIFT;
    for (unsigned i = 0; i < port->rx_count; i++) {
        const struct rte_mempool_memhdr *chunk;
        STAILQ_FOREACH(chunk, &port->rx[i].pool->mem_list, next)
        {
            uintptr_t offset = address - (uintptr_t)chunk->addr;
            if (offset < chunk->len && bytes <= chunk->len - offset)
                return (uint8_t *)chunk->addr + offset;
        }
    }
    strict_breach("an IOVA must be that of memory mapped for DMA");
}

static int read_mac(const char *interface, struct rte_ether_addr *mac)
{
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int error = ioctl(fd, SIOCGIFHWADDR, &request);
    close(fd);
    memcpy(mac, request.ifr_hwaddr.sa_data, sizeof *mac);
    return error;
}

static const struct strict_model *find_model(const char *name)
{
    for (size_t i = 0; i < RTE_DIM(models); i++) {
        if (strcmp(models[i].name, name) == 0)
            return &models[i];
    }
    return NULL;
}

int rte_dev_probe(const char *devargs)
{
    char model[16];
    char interface[IF_NAMESIZE];
    char link[8];
    char owner[8];
    gw_dpdk_argument(devargs, "model", model, sizeof model);
    gw_dpdk_argument(devargs, "iface", interface, sizeof interface);
    gw_dpdk_argument(devargs, "link", link, sizeof link);
    gw_dpdk_argument(devargs, "owner", owner, sizeof owner);
    unsigned id = 0;
    while (id < STRICT_PORTS && ports[id])
        id++;
    struct rte_ether_addr mac;
    if (id == STRICT_PORTS || !find_model(model) || read_mac(interface, &mac) != 0)
        return -ENODEV;

    struct strict_port *port = calloc(1, sizeof *port);
    if (!port)
        return -ENOMEM;
    port->model = find_model(model);
    snprintf(port->name, sizeof port->name, "%.*s", (int)strcspn(devargs, ","), devargs);
    port->seed = port->interface = if_nametoindex(interface);
    port->mac = mac;
    port->unplugged = strcmp(link, "down") == 0;
    port->link_is_brief = strcmp(link, "brief") == 0;
    port->runs_for_program = strcmp(owner, "program") == 0;
    pthread_mutex_init(&port->lock, NULL);
    ports[id] = port;
    return 0;
}

int rte_dev_remove(struct rte_device *dev)
{
    struct strict_port *port = (struct strict_port *)dev;
    REQUIRE(port->closed, "a port must be closed before its device is removed");
    for (unsigned id = 0; id < STRICT_PORTS; id++) {
        if (ports[id] == port)
            ports[id] = NULL;
    }
    pthread_mutex_destroy(&port->lock);
    free(port);
    return 0;
}

const char *rte_dev_name(const struct rte_device *dev)
{
    return ((const struct strict_port *)dev)->name;
}

uint64_t rte_eth_find_next_owned_by(uint16_t port_id, const uint64_t owner_id)
{
    (void)owner_id;
    while (port_id < STRICT_PORTS && !ports[port_id])
        port_id++;
    return port_id < STRICT_PORTS ? port_id : RTE_MAX_ETHPORTS;
}

/* The linker's --wrap makes these names. */
void __real_rte_mempool_free(struct rte_mempool *pool);
void __wrap_rte_mempool_free(struct rte_mempool *pool);

void __wrap_rte_mempool_free(struct rte_mempool *pool)
{
    for (unsigned id = 0; pool && id < STRICT_PORTS; id++) {
        for (unsigned i = 0; ports[id] && i < ports[id]->rx_count; i++)
            REQUIRE(ports[id]->rx[i].pool != pool,
                    "a port must be closed before its pool is freed");
    }
    REQUIRE(!pool || rte_mempool_full(pool), "every mbuf must be freed, and only once");
    __real_rte_mempool_free(pool);
}
