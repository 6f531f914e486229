/*
 * The network loses, repeats, reorders and forges packets. A forgery starts from a real packet and
 * gets a right CRC. Unless one was taken in, every frame must arrive whole, once and in order.
 */
#include "tests/fuzz/conversation.h"

#include <stdlib.h>
#include <string.h>

#include "proto/datagram/connection.h"

enum action {
    SEND,    /* a frame */
    WRITE,   /* packets, onto the network */
    CARRY,   /* packets, to the other end */
    LOSE,    /* a packet */
    REPEAT,  /* carry a packet, and keep it too */
    FORGE,   /* carry a changed copy */
    WAIT,    /* some time */
    GRANT,   /* credit */
    STARVE,  /* refuse some buffers */
    ACTIONS, /* an input's byte has the action, and in its lowest bit the end that acts */
};

enum {
    NETWORK_PACKETS = 64,
    BYTES_MAX = 512 * 1024, /* that one input sends, so that it stays quick */
    PACKETS_MAX = 2048,
    SETTLING_ROUNDS = 100000,
};

struct packet {
    uint8_t *data;
    size_t bytes;
};

struct end {
    struct gw_dg_connection connection;
    struct packet network[NETWORK_PACKETS]; /* from this end */
    size_t travelling;
    uint32_t sent, delivered;
    unsigned loans, buffers, refusals;
    uint8_t *destination; /* of the frame that is arriving, if it has one */
};

/* A frame's header, by which its payload is known. */
struct label {
    uint32_t number, bytes;
    uint8_t rest[GW_HEADER_BYTES - 8];
};

static struct end ends[2];
static uint8_t pattern[GW_PAYLOAD_MAX + 256];
static uint64_t now;
static size_t bytes_sent, packets_written;
static bool deceived, starved;

static uint8_t *take(void *context, void **handle)
{
    struct end *end = context;
    if (end->refusals > 0) {
        end->refusals--;
        starved = true;
        return NULL;
    }
    end->buffers++;
    return *handle = malloc(GW_PAYLOAD_MAX);
}

static void give(void *context, void *handle)
{
    struct end *end = context;
    FUZZ_CHECK(end->buffers-- > 0);
    free(handle);
}

static uint8_t *destination(void *context, const uint8_t *header, uint32_t bytes)
{
    (void)header;
    struct end *end = context;
    FUZZ_CHECK(!end->destination && bytes > 0 && bytes <= GW_PAYLOAD_MAX);
    return end->destination = end->delivered % 3 == 2 ? malloc(bytes) : NULL;
}

static bool deliver(void *context, const uint8_t *header, const uint8_t *payload, uint32_t bytes,
                    void *handle)
{
    struct end *end = context;
    struct label label;
    memcpy(&label, header, sizeof label);
    FUZZ_CHECK(bytes <= GW_PAYLOAD_MAX);
    bool intact = memcmp(payload, pattern + label.number % 256, bytes) == 0;
    FUZZ_CHECK(deceived || (intact && label.number == end->delivered && label.bytes == bytes));
    FUZZ_CHECK(end->destination ? payload == end->destination && !handle : !handle == !bytes);
    free(end->destination);
    end->destination = NULL;
    bool kept = end->delivered++ % 2 && handle;
    if (kept)
        give(end, handle);
    return kept;
}

static void returned(void *context, void *loan)
{
    struct end *end = context;
    FUZZ_CHECK(loan == end && end->loans-- > 0);
}

static struct end *other(const struct end *end)
{
    return &ends[end == ends];
}

static void send_frame(struct end *end, uint32_t bytes, bool lent)
{
    struct label label = {.number = end->sent, .bytes = bytes};
    if (bytes_sent + bytes > BYTES_MAX ||
        !gw_dg_send(&end->connection, &label, pattern + end->sent % 256, bytes, lent ? end : NULL))
        return;
    bytes_sent += bytes;
    end->sent++;
    end->loans += lent;
}

static void write_packets(struct end *end, size_t most)
{
    struct gw_dg_connection *connection = &end->connection;
    for (; most > 0 && end->travelling < NETWORK_PACKETS && gw_dg_advance(connection, now);
         most--) {
        struct packet *packet = &end->network[end->travelling++];
        packet->data = malloc(connection->config.packet_bytes);
        packet->bytes = gw_dg_write(connection, packet->data, now);
        packets_written++;
    }
}

static void forget(struct end *end, size_t nth)
{
    free(end->network[nth].data);
    end->travelling--;
    memmove(end->network + nth, end->network + nth + 1,
            (end->travelling - nth) * sizeof *end->network);
}

static void show(struct end *end, size_t nth)
{
    struct gw_dg_packet packet;
    FUZZ_CHECK(gw_dg_parse(end->network[nth].data, end->network[nth].bytes, &packet));
    struct gw_dg_connection *reader = &other(end)->connection;
    FUZZ_CHECK(gw_dg_read(reader, &packet, now) || reader->failure || deceived);
}

static void carry(struct end *end, size_t first, size_t count)
{
    for (; count > 0 && first < end->travelling; count--) {
        show(end, first);
        forget(end, first);
    }
}

/* Numbers move by a little, since the checks are about windows around the real ones. */
static void forge(struct end *end, size_t nth, struct fuzz_input *input)
{
    struct gw_dg_packet packet;
    FUZZ_CHECK(gw_dg_parse(end->network[nth].data, end->network[nth].bytes, &packet));
    struct gw_dg_header header = packet.header;
    header.flags ^= (uint8_t)fuzz_number(input, 1);
    header.credit ^= (uint8_t)fuzz_number(input, 1);
    header.delay ^= (uint16_t)fuzz_number(input, 2);
    uint32_t *numbers[] = {&header.sequence, &header.serial, &header.ack, &header.echo};
    for (size_t i = 0; i < FUZZ_COUNT(numbers); i++)
        *numbers[i] += (uint32_t)fuzz_number(input, 4);
    struct fuzz_input body = fuzz_piece(input);
    if (body.bytes == 0 && (header.flags & GW_DG_DATA))
        body = (struct fuzz_input){packet.body, packet.body_bytes};

    uint8_t *data = malloc(GW_DG_HEADER_BYTES + body.bytes);
    memcpy(data + GW_DG_HEADER_BYTES, body.data, body.bytes);
    bool was_deceived = deceived;
    deceived = true;
    if (!gw_dg_parse(data, gw_dg_seal(data, &header, body.bytes), &packet) ||
        !gw_dg_read(&other(end)->connection, &packet, now))
        deceived = was_deceived;
    free(data);
}

static void act(struct end *end, enum action action, struct fuzz_input *input)
{
    size_t number = fuzz_number(input, 1);
    size_t nth = end->travelling > 0 ? number % end->travelling : 0;
    if (action == SEND)
        send_frame(end, (uint32_t)fuzz_number(input, 2) + number / 2 % 2, number % 2);
    else if (action == WRITE && packets_written < PACKETS_MAX)
        write_packets(end, number);
    else if (action == CARRY)
        carry(end, nth, fuzz_number(input, 1));
    else if (action == LOSE && end->travelling > 0)
        forget(end, nth);
    else if (action == REPEAT && end->travelling > 0)
        show(end, nth);
    else if (action == FORGE && end->travelling > 0)
        forge(end, nth, input);
    else if (action == WAIT)
        now += (uint64_t)1000 << number % 24;
    else if (action == GRANT)
        gw_dg_grant(&end->connection, number * GW_DG_CREDIT_UNIT);
    else if (action == STARVE)
        end->refusals = number % 4;
}

static bool has_failed(void)
{
    return ends[0].connection.failure || ends[1].connection.failure;
}

/* On a network that has become perfect, until neither end has anything left to do. */
static void settle(void)
{
    for (unsigned round = 0; !has_failed(); round++) {
        FUZZ_CHECK(round < SETTLING_ROUNDS);
        for (struct end *end = ends; end < ends + 2; end++) {
            write_packets(end, NETWORK_PACKETS);
            carry(end, 0, NETWORK_PACKETS);
        }
        uint64_t deadline =
            gw_dg_min(gw_dg_deadline(&ends[0].connection), gw_dg_deadline(&ends[1].connection));
        if (deadline == GW_DG_NEVER)
            return;
        now = gw_dg_max(now, deadline);
    }
}

static void open_ends(struct fuzz_input *input)
{
    static const struct gw_dg_calls calls = {take, give, destination, deliver, returned};
    for (size_t i = pattern[1] ? sizeof pattern : 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)(i * 7 + i / 251);
    memset(ends, 0, sizeof ends);
    now = bytes_sent = packets_written = 0;
    deceived = starved = false;

    uint32_t packet_bytes =
        GW_DG_PACKET_MIN + fuzz_number(input, 2) % (GW_DG_PACKET_MAX - GW_DG_PACKET_MIN + 1);
    uint32_t first[2];
    fuzz_fill(input, first, sizeof first);
    for (unsigned i = 0; i < 2; i++)
        gw_dg_open(&ends[i].connection, &(struct gw_dg_config){.id = 1 + i,
                                                               .peer_id = 2 - i,
                                                               .first = first[i],
                                                               .peer_first = first[!i],
                                                               .packet_bytes = packet_bytes,
                                                               .timeout = 2000000000,
                                                               .owner = {&calls, &ends[i]}});
}

bool conversation_run(struct fuzz_input *input)
{
    open_ends(input);
    while (input->bytes > 0) {
        size_t choice = fuzz_number(input, 1);
        act(&ends[choice % 2], choice / 2 % ACTIONS, input);
    }
    if (!deceived)
        settle();
    bool healthy = !has_failed();
    for (struct end *end = ends; end < ends + 2; end++) {
        enum gw_dg_failure failure = end->connection.failure;
        FUZZ_CHECK(deceived || !healthy || end->delivered == other(end)->sent);
        FUZZ_CHECK(deceived || failure != GW_DG_BAD_FRAME);
        FUZZ_CHECK(starved || failure != GW_DG_NO_MEMORY);
        while (end->travelling > 0)
            forget(end, 0);
        free(end->destination);
        gw_dg_close(&end->connection);
        FUZZ_CHECK(end->loans == 0 && end->buffers == 0);
    }
    return healthy && ends[1].delivered > 0;
}

static void put_action(unsigned end, enum action action, uint8_t number)
{
    fuzz_put_number(2 * action + end, 1);
    fuzz_put_number(number, 1);
}

static void put_exchange(unsigned end)
{
    put_action(end, WRITE, 32);
    put_action(end, CARRY, 0);
    fuzz_put_number(32, 1);
}

void conversation_sow(void)
{
    static const uint16_t extra_bytes[] = {0, 960, 8460, 60000};
    for (size_t i = 0; i < FUZZ_COUNT(extra_bytes); i++) {
        for (enum action mishap = LOSE; mishap <= GRANT; mishap++) {
            fuzz_put_number(extra_bytes[i], 2);
            fuzz_put_number(i % 2 ? UINT32_MAX - 2 : 7, 4);
            fuzz_put_number(INT32_MAX, 4);
            for (unsigned frame = 0; frame < 4; frame++) {
                put_action(frame == 3, SEND, (uint8_t)frame);
                fuzz_put_number(frame * 2000, 2);
            }
            put_action(0, WRITE, 8);
            put_action(0, mishap, 1);
            if (mishap == FORGE)
                fuzz_put((uint8_t[22]){0}, 22);
            for (unsigned turn = 0; turn < 4; turn++) {
                put_exchange(turn % 2);
                put_action(0, WAIT, 9);
            }
            fuzz_end_seed();
        }
    }
}
