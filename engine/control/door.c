/*
 * The rendezvous ends with the meeting, and a restarted rank knows no card. So every rank keeps two
 * doors whose addresses follow from the job's settings: a local socket of its own, and a TCP port
 * that it shares with the job's other ranks on its host. A door only tells what this rank knows.
 * The restarted rank then announces itself, so nothing is left to undo if it dies halfway.
 */
#include <stdio.h>
#include <unistd.h>

#include "engine/control/state.h"
#include "engine/core/config.h"

enum {
    /* Between the ports at which jobs meet and those of PyTorch. */
    DOOR_PORTS_LOW = 28000,
    DOOR_PORTS = 1400,
};

/* Anybody can see the addresses, so the key has no part in them. */
static struct gw_key name_of_job(const gw_comm *comm, int rank)
{
    const char *job = gw_config_text(comm->settings, "GW_JOB");
    /* Hosts may spell the rendezvous differently, and a launcher's ports change with each step. */
    const char *port = strrchr(gw_config_text(comm->settings, "GW_RENDEZVOUS"), ':');
    uint32_t numbers[4] = {(uint32_t)comm->size, (uint32_t)rank, rank < 0 ? 0 : geteuid()};
    if (!port || !gw_whole_number(port + 1, UINT16_MAX, &numbers[3]))
        numbers[3] = 0;
    struct gw_key name = gw_key_derive(NULL, job, strlen(job));
    return gw_key_derive(&name, numbers, sizeof numbers);
}

/* Jobs without a GW_JOB have one key, and may come to share a port. */
struct gw_key gw_door_key(const gw_comm *comm, const struct gw_key *job_key)
{
    struct gw_key name = name_of_job(comm, -1);
    return gw_key_derive(job_key, &name, sizeof name);
}

union gw_address gw_door_local_address(const gw_comm *comm, int rank)
{
    struct gw_card card = {0};
    memcpy(card.id, name_of_job(comm, rank).bytes, sizeof card.id);
    return gw_card_local_address(&card);
}

uint16_t gw_door_port(const gw_comm *comm)
{
    if (*gw_config_text(comm->settings, "GW_REJOIN_PORT"))
        return (uint16_t)gw_config_number(comm->settings, "GW_REJOIN_PORT");
    if (*gw_config_text(comm->settings, "GW_PORT_RANGE"))
        return 0;
    uint32_t hash;
    memcpy(&hash, name_of_job(comm, -1).bytes, sizeof hash);
    return (uint16_t)(DOOR_PORTS_LOW + hash % DOOR_PORTS);
}

static int open_door(const struct gw_control *control, const union gw_address *address)
{
    int family = address->any.sa_family;
    int fd = gw_own_fd(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (fd >= 0 && family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    /* The kernel hands each caller to one of the host's ranks that still live. */
    if (fd >= 0 && family != AF_UNIX)
        setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    if (fd >= 0 && bind(fd, &address->any, gw_address_length(address)) == 0 &&
        listen(fd, SOMAXCONN) == 0)
        return fd;
    if (family == AF_UNIX)
        gw_log(GW_LOG_INFO,
               "rank %d cannot wait for restarted ranks of this host: %s; give each job a GW_JOB",
               control->comm->rank, strerror(errno));
    else
        gw_log(GW_LOG_INFO,
               "rank %d cannot wait for restarted ranks on port %u: %s; set GW_REJOIN_PORT",
               control->comm->rank, gw_address_port(address), strerror(errno));
    gw_close_fd(fd);
    return -1;
}

void gw_doors_open(struct gw_control *control)
{
    const gw_comm *comm = control->comm;
    union gw_address address = gw_door_local_address(comm, comm->rank);
    control->listeners[GW_DOOR_LOCAL] = open_door(control, &address);
    address = control->address;
    gw_address_set_port(&address, gw_door_port(comm));
    if (gw_door_port(comm) && !gw_address_is_loopback(&address))
        control->listeners[GW_DOOR_TCP] = open_door(control, &address);
}

void gw_door_answer(struct gw_control *control, struct gw_connection *connection)
{
    int rank = (int)connection->incoming.record.subject;
    const struct gw_member *member = &control->members[rank];
    if (control->evicted)
        return;
    /* The caller hangs up when it has read all. */
    connection->ending = false;
    if (member->standing == GW_MEMBER_PRESENT) {
        /* It may have closed, which only those who try it find out. */
        if (rank != control->comm->rank)
            gw_dial_want(control, rank);
        gw_connection_send(connection, gw_record_make(GW_RECORD_REJECTED, 0, EEXIST, NULL, 0));
        return;
    }
    struct gw_briefing briefing = {.digest = control->digest};
    if (control->meeting.place.address.any.sa_family != AF_UNSPEC)
        gw_card_set_address(&briefing.place, &control->meeting.place.address);
    gw_connection_send(connection,
                       gw_record_make(GW_RECORD_BRIEFING, (uint32_t)control->comm->rank,
                                      member->incarnation + 1, &briefing, sizeof briefing));
    gw_meeting_send_table(&control->meeting, connection);
    GW_LIST_EACH (at, &control->notices)
        gw_connection_send(connection, GW_CONTAINER(at, struct gw_memo, node)->record);
    gw_connection_send(connection, gw_record_make(GW_RECORD_WELCOME, 0, 0, NULL, 0));
}
