/* Opening the rank, and following the script. The linker sends some calls here: see meson.build. */
#include "tests/fuzz/stage.h"

#include <stdlib.h>

#include "engine/core/progress.h"
#include "engine/gossip/gossip.h"

enum {
    MIRRORED_MAX = 2000,
    WAITS_MAX = 100, /* with no stand-in left */
    BLOCK_BYTES_MAX = 1 << 24,
    GRANTED_CHANNEL = 77,
};

static struct {
    gw_comm *comm; /* NULL while the stand-ins do nothing */
    struct gw_control *control;
    bool rejoins, rehearsing;
    struct fuzz_input script;
    unsigned to_mirror, mirrored, waits;
    uint8_t payload[GW_PAYLOAD_MAX];
} stage;

/* ---- In place of the threads ---- */

int start_no_thread(struct gw_lane *lane, bool dedicated) __asm__("__wrap_gw_progress_start");
int join_stand_ins(gw_comm *comm) __asm__("__wrap_gw_control_join");
void leave_stand_ins(gw_comm *comm) __asm__("__wrap_gw_control_leave");

int start_no_thread(struct gw_lane *lane, bool dedicated)
{
    (void)dedicated;
    atomic_store(&lane->token.taken, false);
    return 0;
}

int join_stand_ins(gw_comm *comm)
{
    struct gw_control *control = stage.control = comm->control;
    struct gw_reason why;
    for (int rank = 0; rank < comm->size; rank++)
        control->meeting.cards[rank] = control->meeting.cards[comm->rank];
    gw_heartbeat_suit(control, control->meeting.cards);
    comm->devices.drivers[GW_DRIVER_SHM] = &stage_driver;
    FUZZ_CHECK(gw_devices_open(&comm->devices, GW_DRIVER_SHM, &why) == 0);
    FUZZ_CHECK(gw_lane_port(comm->lanes[0], GW_DRIVER_SHM, &why));
    if (stage.rejoins) {
        gw_own_member(control)->incarnation = 1;
        gw_roll_note(comm, comm->rank, (struct gw_life){1, GW_RANK_PRESENT}, "has rejoined");
        gw_rejoin_catch_up(control);
    }
    return 0;
}

void leave_stand_ins(gw_comm *comm)
{
    stage_hang_up_all(comm->control);
    stage.comm = NULL;
}

/* ---- In place of the lane's spare blocks, in which ASan sees nothing ---- */

void *take_block(struct gw_cache *cache, size_t payload) __asm__("__wrap_gw_block_take");
void give_block(struct gw_cache *cache, void *block,
                size_t payload) __asm__("__wrap_gw_block_give");

void *take_block(struct gw_cache *cache, size_t payload)
{
    (void)cache;
    void *block = NULL;
    if (payload > BLOCK_BYTES_MAX || posix_memalign(&block, 64, GW_BLOCK_HEAD + payload))
        return NULL;
    return block;
}

void give_block(struct gw_cache *cache, void *block, size_t payload)
{
    (void)cache, (void)payload;
    free(block);
}

/* ---- Frames ---- */

static const struct gw_channel *running_channel(void)
{
    const struct gw_channels *channels = stage.comm->lanes[0]->service_state[GW_SERVICE_CHANNELS];
    return gw_list_empty(&channels->running)
               ? NULL
               : GW_CONTAINER(channels->running.next, struct gw_channel, in_running);
}

/* To a rank that has rejoined, the stand-ins have the handle that it wants. */
static void grant_errand(struct stage_frame *frame, int asked)
{
    const struct gw_channel *channel = running_channel();
    const gw_gossip *gossip = channel ? channel->owner : NULL;
    uint32_t word = frame->header.argument;
    if (!gossip || frame->header.kind != GW_FRAME_BOND ||
        (word != GW_BOND_ENQUIRY && word != GW_BOND_FETCH))
        return;
    uint64_t values[] = {word == GW_BOND_ENQUIRY ? GRANTED_CHANNEL : 0, gossip->vote};
    memcpy(stage.payload, values, sizeof values);
    frame->header.argument = GW_BOND_GRANTED;
    frame->rank = asked;
}

/* Take the oldest frame that was sent, as it would come back. */
static struct stage_frame reflect(void)
{
    struct stage_frame frame = *stage_oldest();
    int to = frame.rank, size = stage.comm->size;
    int opposite = (2 * stage.comm->rank + size - to) % size;
    if (frame.bytes > 0)
        memcpy(stage.payload, frame.payload, frame.bytes);
    frame.payload = stage.payload;
    frame.rank = stage_is_linked(opposite) ? opposite : to;
    stage_drop_oldest();
    grant_errand(&frame, to);
    return frame;
}

static uint32_t next(size_t bytes)
{
    return (uint32_t)fuzz_number(&stage.script, bytes);
}

static int next_rank(void)
{
    return (int)next(1) % stage.comm->size;
}

static void alter(struct stage_frame *frame)
{
    size_t place = next(2) % (GW_HEADER_BYTES + frame->bytes);
    uint8_t *byte = place < GW_HEADER_BYTES ? (uint8_t *)&frame->header + place
                                            : stage.payload + place - GW_HEADER_BYTES;
    *byte ^= (uint8_t)next(1);
    frame->bytes -= next(2) % (frame->bytes + 1);
}

static void deliver_with_payload(struct stage_frame frame)
{
    frame.bytes = next(3) % (GW_PAYLOAD_MAX + 1);
    frame.payload = stage.payload;
    struct fuzz_input piece = fuzz_piece(&stage.script);
    size_t filled = gw_min(piece.bytes, frame.bytes);
    if (filled > 0)
        memcpy(stage.payload, piece.data, filled);
    else
        memset(stage.payload, 0, filled = frame.bytes);
    for (; filled < frame.bytes; filled *= 2)
        memcpy(stage.payload + filled, stage.payload, gw_min(filled, frame.bytes - filled));
    stage_deliver(&frame);
}

static void forge_frame(void)
{
    struct stage_frame frame = {.rank = next_rank()};
    bool on_latest_channel = next(1) % 2;
    fuzz_fill(&stage.script, &frame.header, sizeof frame.header);
    if (on_latest_channel)
        frame.header.channel = stage_latest_channel();
    deliver_with_payload(frame);
}

static void forge_shard(void)
{
    struct stage_frame frame = {.rank = next_rank()};
    const struct gw_channel *channel = running_channel();
    if (channel) {
        frame.header = channel->part.job->header;
        frame.header.channel = channel->id;
    }
    frame.header.kind = (uint8_t)next(1);
    frame.header.flow = next(1);
    frame.header.offset = next(4);
    deliver_with_payload(frame);
}

/* ---- The script ---- */

static struct gw_record next_record(enum gw_record_kind kind, uint32_t subject)
{
    uint32_t value = next(4);
    struct fuzz_input piece = fuzz_piece(&stage.script);
    return gw_record_make(kind, subject, value, piece.data, piece.bytes);
}

static void forge_record(void)
{
    int rank = next_rank();
    enum gw_record_kind kind = next(1);
    stage_say(stage.control, rank, next_record(kind, next(4)));
}

/* Returns false if the step must wait for a frame. */
static bool take_step(void)
{
    enum stage_step step = stage.script.data[0] % STEP_KINDS;
    bool needs_frame = step == STEP_DROP || step == STEP_ALTER;
    if (needs_frame && !stage_oldest() && stage.waits == 0)
        return false;
    next(1);
    struct stage_frame frame = {.rank = stage.comm->rank};
    if (needs_frame && stage_oldest())
        frame = reflect();
    if (step == STEP_MIRROR) {
        stage.to_mirror = next(1);
    } else if (step == STEP_ALTER) {
        alter(&frame);
        stage_deliver(&frame);
    } else if (step == STEP_FRAME) {
        forge_frame();
    } else if (step == STEP_SHARD) {
        forge_shard();
    } else if (step == STEP_RECORD) {
        forge_record();
    } else if (step == STEP_HELLO) {
        stage_say_hello(stage.control, next_record(GW_RECORD_HELLO, next(1)));
    } else if (step == STEP_HANG_UP) {
        stage_hang_up(stage.control, next_rank());
    } else if (step == STEP_HABITS) {
        stage_habits = next(1);
    }
    return true;
}

static bool act(void)
{
    if (stage_control_turn(stage.control))
        return true;
    if (stage.rehearsing)
        return false;
    bool mirrors = stage.to_mirror > 0 || stage.script.bytes == 0;
    if (mirrors && stage_oldest() && stage.mirrored++ < MIRRORED_MAX) {
        stage.to_mirror -= stage.to_mirror > 0;
        struct stage_frame frame = reflect();
        stage_deliver(&frame);
        return true;
    }
    if (mirrors && stage.waits == 0)
        return false;
    stage.to_mirror = 0;
    if (stage.script.bytes > 0)
        return take_step();
    for (int rank = 0; rank < stage.comm->size; rank++)
        stage_hang_up(stage.control, rank);
    return false;
}

bool stage_act(void)
{
    /* No other thread would empty the lane's ring. */
    if (!stage.comm || !gw_ring_empty(&stage.comm->lanes[0]->token.submissions))
        return false;
    bool worked = act();
    if (worked)
        stage.waits = 0;
    return worked;
}

void stage_note_waiting(void)
{
    FUZZ_CHECK(++stage.waits < WAITS_MAX);
}

void stage_idle(unsigned turns)
{
    for (unsigned i = 0; i < turns; i++)
        gw_lane_turn(stage.comm->lanes[0]);
}

static int gather_from_mirrors(void *size, const void *mine, void *all, size_t bytes)
{
    for (int rank = 0; rank < *(const int *)size; rank++)
        memcpy((uint8_t *)all + (size_t)rank * bytes, mine, bytes);
    return 0;
}

gw_comm *stage_open(int rank, int size, bool rejoins, struct fuzz_input script)
{
    const char *const settings[][2] = {
        {"GW_RANK", (char[]){(char)('0' + rank), 0}},
        {"GW_SIZE", (char[]){(char)('0' + size), 0}},
        {"GW_KEY", "stage"},
        {"GW_ADDRESS", "127.0.0.1"},
        {"GW_DRIVER", "auto"},
        {"GW_LANES", "1"},
        {"GW_SPIN", "0"},
        {"GW_PIN", "off"},
        {"GW_HUGE_PAGES", "off"},
        {"GW_LOG", "off"},
        {"GW_PEER_TIMEOUT", "1000"},
    };
    gw_config *config;
    FUZZ_CHECK(gw_config_new(&config) == 0);
    for (size_t i = 0; i < FUZZ_COUNT(settings); i++)
        FUZZ_CHECK(gw_config_set(config, settings[i][0], settings[i][1]) == 0);
    gw_config_set_allgather(config, gather_from_mirrors, &size);
    stage.rejoins = rejoins;
    stage.script = script;
    stage.to_mirror = stage.mirrored = stage.waits = 0;
    gw_comm *comm;
    FUZZ_CHECK(gw_open(config, &comm) == 0);
    gw_config_free(config);

    /* The links come up before the script begins. */
    stage.comm = comm;
    stage.rehearsing = true;
    while (gw_lane_turn(comm->lanes[0]))
        continue;
    stage.rehearsing = false;
    return comm;
}
