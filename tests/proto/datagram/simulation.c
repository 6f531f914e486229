#include "tests/proto/datagram/simulation.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* ---- The owner of each connection ---- */

static uint8_t *take(void *context, void **handle)
{
    struct endpoint *end = context;
    if (end->buffers_left == 0)
        return NULL;
    end->buffers_left--;
    end->buffers++;
    return *handle = malloc(GW_PAYLOAD_MAX);
}

static void give(void *context, void *handle)
{
    struct endpoint *end = context;
    end->buffers_left++;
    end->buffers--;
    free(handle);
}

/* Of exactly the payload's length, for the sanitizer. */
static uint8_t *destination(void *context, const uint8_t *header, uint32_t bytes)
{
    (void)header;
    struct endpoint *end = context;
    assert_null(end->destination);
    assert_in_range(bytes, 1, GW_PAYLOAD_MAX);
    return end->destination = end->received % 4 == 3 ? malloc(bytes) : NULL;
}

static bool deliver(void *context, const uint8_t *header, const uint8_t *payload, uint32_t bytes,
                    void *handle)
{
    struct endpoint *end = context;
    assert_in_range(bytes, 0, GW_PAYLOAD_MAX);
    if (end->trusts_peer)
        assert_true(traffic_matches(&end->peer->traffic, end->received, header, payload, bytes));
    if (end->destination)
        assert_true(payload == end->destination && !handle);
    free(end->destination);
    end->destination = NULL;
    end->received_bytes += bytes;
    bool keep = ++end->received % 3 == 0 && handle;
    if (keep)
        give(end, handle);
    return keep;
}

/* A loan is a private copy, so that a read after its return is one of freed memory. */
static void returned(void *context, void *loan)
{
    struct endpoint *end = context;
    end->loans--;
    memset(loan, 0xee, 1);
    free(loan);
}

static const struct gw_dg_calls calls = {take, give, destination, deliver, returned};

static void offer_frames(struct endpoint *end)
{
    const struct gw_dg_outbox *outbox = &end->connection.sender.outbox;
    while (end->sent < end->traffic.frames && end->loans < 40 &&
           outbox->tail - outbox->head < GW_DG_OUTBOX_FRAMES) {
        struct traffic_frame frame = traffic_frame(&end->traffic, end->sent);
        void *loan = frame.lent ? memcpy(malloc(frame.bytes), frame.payload, frame.bytes) : NULL;
        if (!gw_dg_send(&end->connection, frame.header, loan ? loan : frame.payload, frame.bytes,
                        loan)) {
            free(loan);
            return;
        }
        end->loans += frame.lent;
        end->sent++;
    }
}

/* ---- Packets under way, in a heap by arrival ---- */

static bool earlier(const struct flying_packet *a, const struct flying_packet *b)
{
    return a->arrival != b->arrival ? a->arrival < b->arrival : a->order < b->order;
}

static void push(struct simulation *simulation, struct flying_packet packet)
{
    if (simulation->heap_count == simulation->heap_room) {
        simulation->heap_room = 2 * simulation->heap_room + 64;
        simulation->heap = realloc(simulation->heap, simulation->heap_room * sizeof packet);
    }
    size_t at = simulation->heap_count++;
    for (; at > 0 && earlier(&packet, &simulation->heap[(at - 1) / 2]); at = (at - 1) / 2)
        simulation->heap[at] = simulation->heap[(at - 1) / 2];
    simulation->heap[at] = packet;
}

static struct flying_packet pop(struct simulation *simulation)
{
    struct flying_packet *heap = simulation->heap;
    struct flying_packet first = heap[0];
    struct flying_packet last = heap[--simulation->heap_count];
    size_t at = 0;
    for (size_t child = 1; child < simulation->heap_count; at = child, child = 2 * at + 1) {
        child += child + 1 < simulation->heap_count && earlier(&heap[child + 1], &heap[child]);
        if (!earlier(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static bool chance(struct simulation *simulation, unsigned per_thousand)
{
    return next_random(&simulation->random) % 1000 < per_thousand;
}

static void launch_copy(struct simulation *simulation, struct endpoint *to, const uint8_t *data,
                        size_t bytes, uint64_t departure)
{
    const struct network *network = &simulation->network;
    struct flying_packet packet = {
        .arrival = departure + network->delay,
        .order = simulation->order++,
        .to = to,
        .data = memcpy(malloc(bytes), data, bytes),
        .bytes = bytes,
    };
    if (chance(simulation, network->reordering)) {
        uint64_t most = (chance(simulation, 20) ? 500 : 3) * network->delay;
        packet.arrival += next_random(&simulation->random) % most;
    }
    if (chance(simulation, network->damage)) {
        size_t at = next_random(&simulation->random) % bytes;
        if (chance(simulation, 200))
            packet.bytes = at;
        else
            packet.data[at] ^= (uint8_t)(1 + next_random(&simulation->random) % 255);
    }
    push(simulation, packet);
}

static void launch(struct simulation *simulation, size_t from, const uint8_t *data, size_t bytes)
{
    const struct network *network = &simulation->network;
    if (chance(simulation, network->loss) ||
        (network->longest_carried && bytes > network->longest_carried))
        return;
    uint64_t departure = simulation->now;
    if (network->gigabits > 0) {
        uint64_t *link_free = &simulation->link_free[from % 2];
        departure = gw_dg_max(*link_free, departure);
        if ((double)(departure - simulation->now) * network->gigabits / 8 > network->queue_bytes)
            return;
        departure += (uint64_t)((double)(bytes + WIRE_OVERHEAD) * 8 / network->gigabits);
        *link_free = departure;
    }
    do
        launch_copy(simulation, simulation->ends[from]->peer, data, bytes, departure);
    while (chance(simulation, network->duplication));
}

static void land_packets(struct simulation *simulation)
{
    while (simulation->heap_count > 0 && simulation->heap[0].arrival <= simulation->now) {
        struct flying_packet flying = pop(simulation);
        if (flying.to->asleep_until > simulation->now) {
            flying.arrival = flying.to->asleep_until;
            push(simulation, flying);
            continue;
        }
        struct gw_dg_packet packet;
        if (!flying.to->dead && gw_dg_parse(flying.data, flying.bytes, &packet))
            gw_dg_read(&flying.to->connection, &packet, simulation->now);
        free(flying.data);
    }
}

/* ---- Running ---- */

/* Returns when the end next wants to run. */
static uint64_t run_end(struct simulation *simulation, size_t index)
{
    static uint8_t packet[GW_DG_PACKET_MAX];
    struct endpoint *end = simulation->ends[index];
    if (end->dead)
        return GW_DG_NEVER;
    if (end->asleep_until > simulation->now)
        return end->asleep_until;
    offer_frames(end);
    while (gw_dg_advance(&end->connection, simulation->now)) {
        size_t bytes = gw_dg_write(&end->connection, packet, simulation->now);
        assert_in_range(bytes, GW_DG_HEADER_BYTES, simulation->network.packet_bytes);
        end->packets_written++;
        end->most_flight = gw_dg_max(end->most_flight, end->connection.sender.flight);
        launch(simulation, index, packet, bytes);
    }
    uint64_t deadline = gw_dg_deadline(&end->connection);
    assert_true(deadline > simulation->now);
    uint64_t absence = simulation->network.longest_absence;
    if (absence)
        end->asleep_until = simulation->now + 1 + next_random(&simulation->random) % absence;
    return absence ? end->asleep_until : deadline;
}

static bool all_arrived(const struct simulation *simulation)
{
    for (size_t i = 0; i < simulation->end_count; i++) {
        const struct endpoint *end = simulation->ends[i];
        if (end->peer->received != end->traffic.frames || end->loans > 0 || end->connection.failure)
            return false;
    }
    return true;
}

bool simulation_run(struct simulation *simulation, uint64_t duration)
{
    uint64_t stop = simulation->now + duration;
    for (;;) {
        land_packets(simulation);
        uint64_t next = GW_DG_NEVER;
        for (size_t i = 0; i < simulation->end_count; i++)
            next = gw_dg_min(next, run_end(simulation, i));
        if (simulation->heap_count > 0)
            next = gw_dg_min(next, simulation->heap[0].arrival);
        if (next == GW_DG_NEVER)
            return all_arrived(simulation);
        simulation->now = gw_dg_min(next, stop);
        if (next > stop)
            return false;
    }
}

struct simulation *simulation_new(const struct network *network)
{
    struct simulation *simulation = calloc(1, sizeof *simulation);
    simulation->network = *network;
    simulation->now = SECONDS(1);
    simulation->random = network->seed;
    simulation->end_count = 2 * gw_dg_max(network->pairs, 1);
    for (size_t i = 0; i < simulation->end_count; i++)
        simulation->ends[i] = calloc(1, sizeof(struct endpoint));

    for (uint32_t i = 0; i < simulation->end_count; i++) {
        struct endpoint *end = simulation->ends[i];
        end->peer = simulation->ends[i ^ 1];
        end->traffic.seed = network->seed * 100 + i;
        end->trusts_peer = true;
        end->buffers_left = 1 + GW_DG_STASH_BUFFERS;
        struct gw_dg_config config = {
            .id = 1000 + i,
            .peer_id = 1000 + (i ^ 1),
            .first = network->first - 7 * i,
            .peer_first = network->first - 7 * (i ^ 1),
            .packet_bytes = network->packet_bytes,
            .timeout = SECONDS(10),
            .owner = {&calls, end},
        };
        gw_dg_open(&end->connection, &config);
        gw_dg_grant(&end->connection, GW_DG_CREDIT_MAX);
    }
    return simulation;
}

void simulation_free(struct simulation *simulation)
{
    for (size_t i = 0; i < simulation->end_count; i++) {
        struct endpoint *end = simulation->ends[i];
        gw_dg_close(&end->connection);
        assert_int_equal(end->buffers, 0);
        assert_int_equal(end->loans, 0);
        free(end->destination);
        free(end);
    }
    for (size_t i = 0; i < simulation->heap_count; i++)
        free(simulation->heap[i].data);
    free(simulation->heap);
    free(simulation);
}
