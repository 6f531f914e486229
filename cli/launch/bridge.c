#include "cli/launch/bridge.h"

#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "cli/launch/namespace.h"
#include "cli/launch/report.h"

#define BRIDGE_NAME "bridge"

enum {
    BRIDGE_PORTS_MAX = 1023, /* the kernel's limit */
    LINK_MTU = 8000,
    FIRST_RANK_INDEX = 1 << 16,
    FIRST_PORT_INDEX = 2 << 16,
};

/* Has room for the longest request here, whose names are at most IFNAMSIZ long. */
struct link_request {
    struct nlmsghdr header;
    struct ifinfomsg link;
    char attributes[256];
};

static struct rtattr *add(struct link_request *request, unsigned short type, const void *data,
                          size_t bytes)
{
    struct rtattr *attribute = (struct rtattr *)((char *)request + request->header.nlmsg_len);
    attribute->rta_type = type;
    attribute->rta_len = (unsigned short)RTA_LENGTH(bytes);
    if (bytes > 0)
        memcpy(RTA_DATA(attribute), data, bytes);
    request->header.nlmsg_len += RTA_SPACE(bytes);
    return attribute;
}

static void add_text(struct link_request *request, unsigned short type, const char *text)
{
    add(request, type, text, strlen(text) + 1);
}

static void add_number(struct link_request *request, unsigned short type, unsigned number)
{
    add(request, type, &number, sizeof number);
}

/* Make an attribute enclose all that was added after it. */
static void enclose(struct link_request *request, struct rtattr *attribute)
{
    char *end = (char *)request + request->header.nlmsg_len;
    attribute->rta_len = (unsigned short)(end - (char *)attribute);
}

/* A request that brings the named link up, and with NLM_F_CREATE first makes it. */
static void begin(struct link_request *request, const char *name, unsigned short flags)
{
    *request = (struct link_request){
        .header = {.nlmsg_len = NLMSG_LENGTH(sizeof request->link),
                   .nlmsg_type = RTM_NEWLINK,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags},
        .link = {.ifi_flags = IFF_UP, .ifi_change = IFF_UP},
    };
    add_text(request, IFLA_IFNAME, name);
}

/* The kernel answers before send() returns, so nothing is waited for. */
static bool submit(int netlink, const struct link_request *request)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } reply;
    if (send(netlink, request, request->header.nlmsg_len, 0) < 0 ||
        recv(netlink, &reply, sizeof reply, MSG_DONTWAIT) < (ssize_t)sizeof reply)
        return false;
    errno = -reply.result.error;
    return reply.result.error == 0;
}

static bool bring_up(int netlink, const char *name)
{
    struct link_request request;
    begin(&request, name, 0);
    return submit(netlink, &request);
}

static bool make_bridge(int netlink)
{
    struct link_request request;
    begin(&request, BRIDGE_NAME, NLM_F_CREATE | NLM_F_EXCL);
    struct rtattr *info = add(&request, IFLA_LINKINFO, NULL, 0);
    add_text(&request, IFLA_INFO_KIND, "bridge");
    enclose(&request, info);
    return submit(netlink, &request);
}

/*
 * DPDK puts a packet socket in the fanout group numbered by 16 bits of its process id XOR its
 * interface index, and fails if another interface has that group. The ranks' process ids differ in
 * their low bits, so their indices differ in the high ones.
 */
static int rank_index(int rank, int ranks)
{
    int spacing = FIRST_RANK_INDEX;
    while (spacing * ranks > FIRST_RANK_INDEX)
        spacing /= 2;
    return FIRST_RANK_INDEX + rank * spacing;
}

static bool attach_rank(int netlink, int rank, int ranks)
{
    char bridge_end[IFNAMSIZ];
    char rank_end[IFNAMSIZ];
    snprintf(bridge_end, sizeof bridge_end, "port%d", rank);
    snprintf(rank_end, sizeof rank_end, BRIDGE_RANK_INTERFACE, rank);

    struct link_request request;
    begin(&request, bridge_end, NLM_F_CREATE | NLM_F_EXCL);
    request.link.ifi_index = FIRST_PORT_INDEX + rank;
    add_number(&request, IFLA_MTU, LINK_MTU);
    add_number(&request, IFLA_MASTER, if_nametoindex(BRIDGE_NAME));
    struct rtattr *info = add(&request, IFLA_LINKINFO, NULL, 0);
    add_text(&request, IFLA_INFO_KIND, "veth");
    struct rtattr *data = add(&request, IFLA_INFO_DATA, NULL, 0);
    struct ifinfomsg rank_link = {.ifi_index = rank_index(rank, ranks)};
    struct rtattr *peer = add(&request, VETH_INFO_PEER, &rank_link, sizeof rank_link);
    add_text(&request, IFLA_IFNAME, rank_end);
    add_number(&request, IFLA_MTU, LINK_MTU);
    enclose(&request, peer);
    enclose(&request, data);
    enclose(&request, info);
    return submit(netlink, &request) && bring_up(netlink, rank_end);
}

bool bridge_create(int ranks)
{
    if (ranks > BRIDGE_PORTS_MAX) {
        report("the virtual network for dpdk holds at most %d ranks", BRIDGE_PORTS_MAX);
        return false;
    }
    if (!namespace_enter()) {
        report("dpdk with more than 2 ranks needs a network namespace, which was refused: %s. "
               "Run as root with CAP_SYS_ADMIN, allow user namespaces (sysctl "
               "user.max_user_namespaces), use 2 ranks, or use --driver udp",
               strerror(errno));
        return false;
    }
    int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    bool made = netlink >= 0 && bring_up(netlink, "lo") && make_bridge(netlink);
    for (int rank = 0; made && rank < ranks; rank++)
        made = attach_rank(netlink, rank, ranks);
    if (!made)
        report("cannot lay out the virtual network for dpdk: %s. Load the kernel modules veth and "
               "bridge, use 2 ranks, or use --driver udp",
               strerror(errno));
    if (netlink >= 0)
        close(netlink);
    return made;
}
