#include "engine/control/rendezvous.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/control/connection.h"
#include "engine/control/key.h"
#include "engine/core/config.h"

#define FIRST_RETRY (5 * GW_MILLISECOND)
#define SLOWEST_RETRY (250 * GW_MILLISECOND)
#define ENQUIRY_PATIENCE GW_SECOND

/* ---- Through the host program's all-gather ---- */

static int allgather(const gw_comm *comm, const void *mine, void *all, size_t bytes)
{
    int error = comm->settings->allgather(comm->settings->allgather_context, mine, all, bytes);
    if (error == 0)
        return 0;
    error = error < 0 && error > -4096 ? error : -EIO;
    return gw_fail(error, "the program's all-gather callback failed: %s", strerror(-error));
}

/* Equal for two ranks exactly if they share a loopback interface. */
static struct gw_key identify_network(void)
{
    struct {
        char boot[40];
        uint64_t namespace;
    } identity = {0};
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, identity.boot, sizeof identity.boot) <= 0)
        gethostname(identity.boot, sizeof identity.boot);
    if (fd >= 0)
        close(fd);
    struct stat status;
    if (stat("/proc/thread-self/ns/net", &status) == 0)
        identity.namespace = status.st_ino;
    return gw_key_derive(NULL, &identity, sizeof identity);
}

static int ask_if_one_host(const gw_comm *comm, bool *one_host)
{
    struct gw_key ours = identify_network();
    struct gw_key *all = calloc((size_t)comm->size, sizeof *all);
    if (!all)
        return gw_fail_system(ENOMEM, "meet the other ranks");
    int error = allgather(comm, &ours, all, sizeof ours);
    *one_host = true;
    for (int rank = 0; rank < comm->size; rank++)
        *one_host &= memcmp(&all[rank], &ours, sizeof ours) == 0;
    free(all);
    return error;
}

static int gather_cards(struct gw_meeting *meeting)
{
    const gw_comm *comm = meeting->comm;
    struct gw_card ours = meeting->cards[comm->rank];
    int error = allgather(comm, &ours, meeting->cards, sizeof ours);
    if (!error && memcmp(&ours, &meeting->cards[comm->rank], sizeof ours) != 0)
        return gw_fail(-EINVAL,
                       "the all-gather callback did not put this rank's bytes at place %d; check "
                       "that GW_RANK and GW_SIZE are those of the callback",
                       comm->rank);
    for (int rank = 0; !error && rank < comm->size; rank++)
        if (!gw_card_is_signed(&meeting->cards[rank], &meeting->key, rank))
            error = gw_fail(-EACCES, "rank %d and rank %d have different keys or job ids; %s",
                            comm->rank, rank, GW_KEY_REMEDY);
    return error;
}

/* ---- As rank 0's guest ---- */

struct visit {
    struct gw_meeting *meeting;
    struct gw_connection *connection;
    size_t cards_known;
    int trouble; /* why the last attempt failed */
};

enum {
    GO_ON = 1,
    TRY_AGAIN
};

static int take_record(struct visit *visit, const struct gw_record *record)
{
    size_t ranks = (size_t)visit->meeting->comm->size;
    if (record->kind == GW_RECORD_REJECTED) {
        char text[GW_RECORD_PAYLOAD_MAX + 1];
        return gw_fail(record->value > 0 && record->value < 4096 ? -(int)record->value : -EPROTO,
                       "%s", gw_record_text(record, text, sizeof text));
    }
    size_t count = record->bytes / sizeof(struct gw_card);
    if (record->kind != GW_RECORD_TABLE || record->subject != visit->cards_known ||
        count > ranks - visit->cards_known)
        return gw_fail(-EPROTO, "rank 0 sent a malformed table; run the same version of gradwire "
                                "on all ranks");
    memcpy(visit->meeting->cards + visit->cards_known, record->payload,
           count * sizeof(struct gw_card));
    visit->cards_known += count;
    return visit->cards_known == ranks ? 0 : GO_ON;
}

static int take_records(struct visit *visit)
{
    char place[GW_ADDRESS_TEXT_MAX];
    int result;
    while ((result = gw_connection_receive(visit->connection)) > 0)
        if ((result = take_record(visit, &visit->connection->incoming.record)) != GO_ON)
            return result;
    if (result == 0)
        return GO_ON;
    gw_address_text(&visit->meeting->place, place);
    if (result == -EACCES)
        return gw_fail(result, "rank 0 at %s has another key or job id than rank %d; %s", place,
                       visit->meeting->comm->rank, GW_KEY_REMEDY);
    if (result == -EPROTONOSUPPORT)
        return gw_fail(-EPROTO,
                       "rank 0 at %s runs another version of gradwire; run the same on all", place);
    if (result == -EPROTO)
        return gw_fail(result, "another program listens at %s; choose another GW_RENDEZVOUS",
                       place);
    visit->trouble = result;
    return TRY_AGAIN;
}

static int await_table(struct visit *visit, struct gw_list *connections, uint64_t deadline)
{
    struct gw_watch watch = {0};
    int result;
    while ((result = take_records(visit)) == GO_ON && gw_now() < deadline)
        gw_watch_wait(&watch, connections, NULL, 0, deadline);
    free(watch.fds);
    return result;
}

static int visit_once(struct visit *visit, const struct gw_card *ours)
{
    struct gw_meeting *meeting = visit->meeting;
    uint8_t payload[GW_NONCE_BYTES + sizeof *ours] = {0};
    memcpy(payload + GW_NONCE_BYTES, ours, sizeof *ours);
    struct gw_record hello = gw_record_make(GW_RECORD_HELLO, (uint32_t)meeting->comm->rank,
                                            (uint32_t)meeting->comm->size, payload, sizeof payload);
    struct gw_list connections;
    gw_list_init(&connections);
    visit->cards_known = 0;
    visit->trouble = gw_connection_dial(&connections, &meeting->place, NULL, &meeting->key, hello,
                                        &visit->connection);
    if (visit->trouble)
        return TRY_AGAIN;
    int result = await_table(visit, &connections, meeting->deadline);
    if (result == GO_ON && visit->connection->session.stage != GW_AWAITING_CHALLENGE) {
        gw_connection_send(visit->connection, gw_record_make(GW_RECORD_ENQUIRY, 0, 0, NULL, 0));
        result = await_table(visit, &connections, gw_now() + ENQUIRY_PATIENCE);
    }
    gw_connections_free(&connections);
    return result == GO_ON ? TRY_AGAIN : result;
}

static int visit_rank_zero(struct gw_meeting *meeting)
{
    struct gw_card ours = meeting->cards[meeting->comm->rank];
    struct visit visit = {.meeting = meeting};
    for (uint64_t pause = FIRST_RETRY;; pause = gw_min(2 * pause, SLOWEST_RETRY)) {
        int result = visit_once(&visit, &ours);
        if (result != TRY_AGAIN)
            return result;
        if (gw_now() >= meeting->deadline)
            break;
        gw_poll_until(NULL, 0, gw_min(meeting->deadline, gw_now() + pause));
    }
    char place[GW_ADDRESS_TEXT_MAX];
    return gw_fail(-ETIMEDOUT,
                   "rank 0 did not answer at %s within GW_CONNECT_TIMEOUT (%s); check that it was "
                   "started, and that GW_RENDEZVOUS can be reached from here",
                   gw_address_text(&meeting->place, place),
                   visit.trouble ? strerror(-visit.trouble) : "no reply");
}

/* ---- Either way ---- */

int gw_meeting_locate(struct gw_meeting *meeting, union gw_address *own)
{
    const gw_config *settings = meeting->comm->settings;
    const char *place = gw_config_text(settings, "GW_RENDEZVOUS");
    const char *named = gw_config_text(settings, "GW_ADDRESS");
    if (!settings->allgather && !*place)
        return gw_fail(-EINVAL, "GW_RENDEZVOUS is not set; set it to host:port, with rank 0's host "
                                "and a free port, or start the job with `gradwire run`");
    bool one_host = false;
    int error = settings->allgather ? ask_if_one_host(meeting->comm, &one_host)
                                    : gw_address_resolve(place, meeting->deadline, &meeting->place);
    if (error)
        return error;
    if (*named)
        return gw_address_parse(named, own);
    if (!settings->allgather)
        return gw_address_towards(&meeting->place, own);
    *own = gw_address_loopback();
    return one_host ? 0 : gw_address_of_host(own);
}

int gw_meeting_hold(struct gw_meeting *meeting)
{
    const gw_comm *comm = meeting->comm;
    gw_card_sign(&meeting->cards[comm->rank], &meeting->key, comm->rank);
    int error = comm->settings->allgather ? gather_cards(meeting)
                : comm->rank == 0         ? gw_meeting_host(meeting)
                                          : visit_rank_zero(meeting);
    for (int rank = 0; !error && rank < comm->size; rank++)
        if (meeting->cards[rank].lanes != comm->lane_count)
            error =
                gw_fail(-EINVAL, "rank %d has %u lanes and rank %d has %u; give all one GW_LANES",
                        comm->rank, comm->lane_count, rank, meeting->cards[rank].lanes);
    return error;
}
