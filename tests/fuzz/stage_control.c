/* The stand-ins' ends of their control connections, which are socket pairs. */
#include <stdlib.h>
#include <unistd.h>

#include "engine/control/lineage.h"
#include "tests/fuzz/stage.h"

static struct end {
    struct gw_connection *rank_end; /* NULL while there is no connection */
    int fd;
    struct gw_session session;
} ends[STAGE_RANKS_MAX];

static void close_end(struct end *end)
{
    if (!end->rank_end)
        return;
    gw_connection_free(end->rank_end);
    close(end->fd);
    end->rank_end = NULL;
}

static void say(struct gw_control *control, struct end *end, struct gw_record record)
{
    if (!end->rank_end || end->rank_end->ending)
        return;
    gw_session_sign(&end->session, &record);
    FUZZ_CHECK(write(end->fd, &record, sizeof record) == sizeof record);
    gw_control_serve(control, end->rank_end);
}

void stage_say(struct gw_control *control, int rank, struct gw_record record)
{
    say(control, &ends[rank], record);
}

void stage_say_hello(struct gw_control *control, struct gw_record hello)
{
    static const uint8_t nonce[GW_NONCE_BYTES];
    int fds[2];
    FUZZ_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
    struct end end = {.rank_end = malloc(sizeof *end.rank_end), .fd = fds[0]};
    FUZZ_CHECK(end.rank_end);
    *end.rank_end = (struct gw_connection){.fd = fds[1], .rank = -1, .local = true};
    gw_list_init(&end.rank_end->outgoing);
    gw_list_append(&control->connections, &end.rank_end->node);
    struct gw_record challenge =
        gw_session_accept(&end.rank_end->session, &control->meeting.key, nonce);
    gw_session_dial(&end.session, &control->meeting.key, nonce);
    gw_session_check(&end.session, &challenge);
    say(control, &end, hello);
    int rank = end.rank_end->rank;
    if (rank < 0) {
        close_end(&end);
        return;
    }
    close_end(&ends[rank]);
    ends[rank] = end;
    stage_say(control, rank, gw_record_make(GW_RECORD_LINK, 0, 1U << GW_DRIVER_SHM, NULL, 0));
}

static void connect_rank(struct gw_control *control, int rank)
{
    struct {
        uint8_t nonce[GW_NONCE_BYTES];
        uint32_t incarnation, expected;
        struct gw_card card;
    } greeting = {.incarnation = control->members[rank].incarnation,
                  .expected = gw_own_member(control)->incarnation,
                  .card = control->meeting.cards[rank]};
    stage_say_hello(control,
                    gw_record_make(GW_RECORD_HELLO, (uint32_t)rank, (uint32_t)control->comm->rank,
                                   &greeting, sizeof greeting));
}

void stage_hang_up(struct gw_control *control, int rank)
{
    if (!ends[rank].rank_end)
        return;
    shutdown(ends[rank].fd, SHUT_WR);
    gw_control_serve(control, ends[rank].rank_end);
}

void stage_hang_up_all(struct gw_control *control)
{
    for (int rank = 0; rank < control->comm->size; rank++)
        close_end(&ends[rank]);
}

/* A stand-in always votes, and minds nothing else. */
static bool read_records(struct gw_control *control, struct end *end)
{
    bool worked = false;
    struct gw_record record;
    while (end->rank_end && end->session.received < end->rank_end->session.sent &&
           read(end->fd, &record, sizeof record) == sizeof record) {
        FUZZ_CHECK(gw_session_check(&end->session, &record) == GW_GENUINE);
        if (record.kind == GW_RECORD_POLL)
            say(control, end,
                gw_record_make(GW_RECORD_VOTE, record.subject, record.value, &(struct gw_ballot){0},
                               sizeof(struct gw_ballot)));
        worked = true;
    }
    return worked;
}

bool stage_control_turn(struct gw_control *control)
{
    gw_control_read_mail(control);
    /* The clock stands still, so nobody falls silent. */
    gw_liveness_tend(control, 0);
    gw_agreement_tend(control);
    bool worked = false;
    for (int rank = 0; rank < control->comm->size; rank++) {
        const struct gw_member *member = &control->members[rank];
        if (ends[rank].rank_end && ends[rank].rank_end->ending)
            close_end(&ends[rank]);
        if (rank != control->comm->rank && member->standing == GW_MEMBER_PRESENT &&
            !member->connection) {
            connect_rank(control, rank);
            FUZZ_CHECK(member->connection);
            worked = true;
        }
        worked |= read_records(control, &ends[rank]);
    }
    return worked;
}
