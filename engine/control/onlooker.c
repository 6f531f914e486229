#include "engine/control/onlooker.h"

#include "engine/control/agreement.h"
#include "engine/control/state.h"
#include "engine/core/progress.h"

#define CLAIM_INTERVAL (60 * GW_SECOND)

bool gw_onlooker_claim(gw_comm *world)
{
    uint64_t now = gw_now(), next = atomic_load(&world->next_claim);
    return now >= next &&
           atomic_compare_exchange_strong(&world->next_claim, &next, now + CLAIM_INTERVAL);
}

struct gw_deed gw_onlooker_shrinking(struct gw_control *control)
{
    struct gw_deed deed = {0};
    if (!control)
        return deed;
    pthread_mutex_lock(&control->shrinking_lock);
    const struct gw_shrinking *shrinking = control->shrinking;
    if (shrinking)
        deed = (struct gw_deed){.name = "gw_shrink",
                                .began = shrinking->began,
                                .number = shrinking->comm->generation + 1,
                                .context = shrinking->comm->lineage,
                                .channel = shrinking->comm->lineage,
                                .peer = shrinking->over || shrinking->waiting_for < 0
                                            ? GW_NOBODY
                                            : shrinking->waiting_for,
                                .error = (int16_t)shrinking->error,
                                .kind = GW_DEED_COLLECTIVE};
    pthread_mutex_unlock(&control->shrinking_lock);
    return deed;
}

static void add_shrinking(struct gw_account *account, const struct gw_deed *shrinking)
{
    if (shrinking->name)
        gw_account_add(account, shrinking, GW_DEED_BLOCKS, gw_now());
}

static void take_within(struct gw_lane *lane, void *account)
{
    gw_account_take(lane, account);
}

void gw_onlooker_look_within(gw_comm *world, struct gw_account *account)
{
    struct gw_deed shrinking = gw_onlooker_shrinking(world->control);
    gw_progress_call(world->lanes[0], take_within, account);
    add_shrinking(account, &shrinking);
}

static void take_for_onlookers(struct gw_lane *lane, struct gw_task *task)
{
    struct gw_onlookers *onlookers = GW_CONTAINER(task, struct gw_onlookers, task);
    gw_account_take(lane, &onlookers->account);
    atomic_store(&onlookers->taken, true);
    gw_bell_ring(lane->comm->control->bell);
}

static void send_table(const struct gw_control *control, struct gw_connection *connection)
{
    const gw_comm *comm = control->comm;
    struct gw_briefing briefing = {.digest = control->digest};
    if (control->meeting.place.address.any.sa_family != AF_UNSPEC)
        gw_card_set_address(&briefing.place, &control->meeting.place.address);
    gw_connection_send(connection, gw_record_make(GW_RECORD_BRIEFING, (uint32_t)comm->rank, 0,
                                                  &briefing, sizeof briefing));
    gw_meeting_send_table(&control->meeting, connection);
    for (int rank = 0; rank < comm->size; rank++) {
        gw_member_status member;
        if (gw_member(comm, rank, &member) == 0 && member.state >= GW_RANK_CLOSED)
            gw_connection_send(
                connection, gw_record_with_text(GW_RECORD_DEAD, (uint32_t)rank, 0, member.reason));
    }
    gw_connection_send(connection, gw_record_make(GW_RECORD_WELCOME, 0, 0, NULL, 0));
}

void gw_onlooker_greet(struct gw_control *control, struct gw_connection *connection)
{
    const struct gw_record *hello = &connection->incoming.record;
    struct gw_question question;
    if (hello->bytes != sizeof question)
        return;
    memcpy(&question, hello->payload, sizeof question);
    if (question.wish < GW_WISH_ACCOUNT || question.wish > GW_WISH_TABLE)
        return;
    /* The onlooker hangs up when it has read all. */
    connection->ending = false;
    if (question.wish == GW_WISH_TABLE)
        send_table(control, connection);
    else
        connection->wish = (uint8_t)question.wish;
}

static void send_account(struct gw_connection *connection, const struct gw_account *account)
{
    for (uint32_t sent = 0; sent < sizeof *account; sent += GW_RECORD_PAYLOAD_MAX)
        gw_connection_send(connection,
                           gw_record_make(GW_RECORD_ACCOUNT, sent, sizeof *account,
                                          (const uint8_t *)account + sent,
                                          gw_min(sizeof *account - sent, GW_RECORD_PAYLOAD_MAX)));
}

void gw_onlookers_tend(struct gw_control *control)
{
    struct gw_onlookers *onlookers = &control->onlookers;
    bool taken = onlookers->asked && atomic_exchange(&onlookers->taken, false);
    if (taken) {
        onlookers->asked = false;
        add_shrinking(&onlookers->account, &onlookers->shrinking);
    }
    GW_LIST_EACH (at, &control->connections) {
        struct gw_connection *connection = gw_connection_at(at);
        if (connection->wish && taken) {
            onlookers->account.claim_granted =
                connection->wish == GW_WISH_CLAIM && gw_onlooker_claim(control->comm);
            send_account(connection, &onlookers->account);
            connection->wish = 0;
        } else if (connection->wish && !onlookers->asked) {
            onlookers->asked = true;
            onlookers->shrinking = gw_onlooker_shrinking(control);
            onlookers->task.run = take_for_onlookers;
            gw_progress_post(control->comm->lanes[0], &onlookers->task);
        }
    }
}
