/* Jobs in which every call succeeds. */
#include "tests/fuzz/frames.h"

#define CALLS(size, rank, ...)                                                                     \
    begin(size, rank, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))
#define ROUND CALL_ROUND, 0, 0

static void begin(unsigned size, unsigned rank, const uint8_t *calls, size_t bytes)
{
    fuzz_put_number(size - 2, 1);
    fuzz_put_number(rank, 1);
    fuzz_put_piece(calls, bytes);
}

static void put_step(enum stage_step step, unsigned argument)
{
    fuzz_put_number(step, 1);
    fuzz_put_number(argument, 1);
}

static void put_frame(unsigned sender, struct gw_header header, size_t bytes)
{
    put_step(STEP_FRAME, sender);
    fuzz_put_number(header.kind >= GW_FRAME_SHARD, 1);
    fuzz_put(&header, sizeof header);
    fuzz_put_number(bytes, 3);
    fuzz_put_piece("\0\0\0\0", 4);
}

static void put_shard(unsigned sender, unsigned flow, size_t offset, size_t count)
{
    put_step(STEP_SHARD, sender);
    fuzz_put_number(GW_FRAME_SHARD, 1);
    fuzz_put_number(flow, 1);
    fuzz_put_number(offset, 4);
    fuzz_put_number(4 * count, 3);
    fuzz_put_piece("<<<<", 4);
}

static void put_record(unsigned sender, struct gw_record record)
{
    put_step(STEP_RECORD, sender);
    fuzz_put_number(record.kind, 1);
    fuzz_put_number(record.subject, 4);
    fuzz_put_number(record.value, 4);
    fuzz_put_piece(record.payload, record.bytes);
}

/* Mirror so many frames, and pass the next through a step that a mutation makes bite. */
static void end_seed(unsigned mirrored)
{
    put_step(STEP_MIRROR, mirrored);
    fuzz_put((const uint8_t[]){STEP_ALTER, 8, 0, 0, 0, 0}, 6);
    fuzz_end_seed();
}

static void sow_messages(void)
{
    for (unsigned i = EMPTY; i <= TWO_SHARDS; i++) {
        uint8_t length = (uint8_t)i, peer = length == ONE_SHARD ? 9 : 1;
        CALLS(2, 0, CALL_RECEIVE, length, peer, CALL_SEND, length, peer, CALL_WAIT, 0, 0, CALL_WAIT,
              0, 1, CALL_SEND, length, 1, CALL_PROBE, 0, 0, CALL_BORROW, 0, 0);
        end_seed(length / 2);
    }
    CALLS(3, 0, CALL_SEND, ONE_SHARD, 1, CALL_RECEIVE, TINY, 5, CALL_CANCEL, 0, 0, CALL_CANCEL, 0,
          1);
    end_seed(1);
    CALLS(2, 0, CALL_IDLE, 0, 5, CALL_BORROW, 0, 1);
    put_frame(1, (struct gw_header){.kind = GW_FRAME_ANNOUNCE, .sequence = 1, .total = 8}, 0);
    put_frame(1, (struct gw_header){.kind = GW_FRAME_FILL, .sequence = 1, .total = 8}, 8);
    put_frame(1, (struct gw_header){.kind = GW_FRAME_REFUND}, 0);
    put_step(STEP_HABITS, HABIT_COPIES);
    fuzz_end_seed();
}

static void sow_collectives(void)
{
    for (unsigned size = 2; size <= STAGE_RANKS_MAX; size++) {
        CALLS(size, 1, CALL_BARRIER, 0, 0, CALL_ALLREDUCE, COPIED, 0, CALL_SPLIT, 0, 0,
              CALL_ALLGATHER, TWO_SHARDS, 0);
        end_seed(size);
    }
    CALLS(2, 0, CALL_BROADCAST, COPIED, 1);
    put_shard(1, 0, 0, 300);
    end_seed(1);
    CALLS(2, 0, CALL_REDUCE_SCATTER, COPIED, 0);
    end_seed(1);
    CALLS(2, 0, CALL_ALLREDUCE, TWO_SHARDS, 0);
    put_shard(1, 2, 0, 0);
    put_shard(1, 0, 0, 10240);
    put_shard(1, 1, 10240, 20000 - 10240);
    put_step(STEP_MIRROR, 0);
    fuzz_put((const uint8_t[]){STEP_DROP, STEP_DROP, STEP_DROP}, 3);
    fuzz_end_seed();
    for (unsigned codec = 0; codec < FRAMES_CODECS; codec++) {
        CALLS(2, 0, CALL_CODED_MESSAGE, COPIED, (uint8_t)(FRAMES_CODECS + codec));
        end_seed(0);
    }
    CALLS(3, 0, CALL_CODED_ALLREDUCE, COPIED, 7);
    end_seed(1);
}

static void sow_rounds(void)
{
    for (unsigned i = 0; i < FRAMES_HANDLES; i++) {
        uint8_t handle = (uint8_t)i;
        CALLS(2 + i % 3, 0, CALL_OPEN_HANDLE, i % 4 ? COPIED : TWO_SHARDS, handle, ROUND, ROUND);
        end_seed(3);
    }
    CALLS(2, 0, CALL_OPEN_HANDLE, COPIED, 8, ROUND, ROUND, ROUND);
    put_step(STEP_MIRROR, 2);
    put_frame(1, (struct gw_header){.kind = GW_FRAME_CREDIT, .sequence = 2, .argument = 1}, 0);
    put_frame(1, (struct gw_header){.kind = GW_FRAME_BOND, .argument = GW_BOND_BUSY}, 40);
    fuzz_end_seed();
}

static void sow_faults(void)
{
    for (uint8_t handle = 0; handle <= 4; handle += 2) {
        CALLS(4, 0, CALL_OPEN_HANDLE, COPIED, handle, ROUND, ROUND, ROUND, ROUND, ROUND, ROUND);
        put_step(STEP_MIRROR, 4);
        put_record(2, gw_notice_of_death(1, 0, GW_EXITED, "died"));
        put_step(STEP_MIRROR, 6);
        put_record(2, gw_notice_of_return(1, 1, &(struct gw_card){.peer_timeout_ms = 1000}));
        put_frame(2, (struct gw_header){.kind = GW_FRAME_BOND, .argument = GW_BOND_FETCH}, 32);
        end_seed(2);
    }
    CALLS(2, FRAMES_REJOINS, CALL_OPEN_HANDLE, COPIED, 0, CALL_FETCH, 0, 0, ROUND, ROUND);
    put_step(STEP_MIRROR, 9);
    put_shard(1, 2, 0, 300);
    end_seed(0);

    CALLS(3, 0, CALL_IDLE, 0, 5, CALL_SHRINK, 0, 0, CALL_BARRIER, 0, 0);
    put_step(STEP_HANG_UP, 2);
    end_seed(0);
    const uint32_t slice[6 + 112] = {0, 2, 0, 1, 0, 0, 1, 1};
    CALLS(2, 1, CALL_SHRINK, 0, 0, CALL_BARRIER, 0, 0);
    put_record(0, gw_record_make(GW_RECORD_POLL, 0, 1, NULL, 0));
    put_step(STEP_MIRROR, 1);
    put_record(0, gw_record_make(GW_RECORD_DECISION, 0, 1, slice, sizeof slice));
    fuzz_end_seed();

    CALLS(4, 0, CALL_IDLE, 0, 40);
    put_record(1, gw_record_make(GW_RECORD_ABORT, 1, EPROTO, "\0\0\0\0why", 7));
    put_record(1, gw_record_make(GW_RECORD_NOTE, 0, 0, "note", 4));
    put_record(1, gw_record_with_text(GW_RECORD_SEVER, 0, 0, "why"));
    put_record(2, gw_record_make(GW_RECORD_BYE, 0, 0, NULL, 0));
    put_frame(3, (struct gw_header){.kind = GW_FRAME_ABORT, .sequence = 1}, 3);
    put_frame(3, (struct gw_header){.kind = GW_FRAME_LEAVE}, 0);
    put_step(STEP_HELLO, 2);
    fuzz_put_number(GW_ANYBODY, 4);
    fuzz_put_text("");
    fuzz_end_seed();
}

static void sow_servers(void)
{
    for (uint8_t large = 0; large < 2; large++) {
        CALLS(2, 0, CALL_PARCEL, large ? TWO_SHARDS : TINY, 1);
        end_seed(large);
        for (unsigned mirrored = 6; mirrored < 18; mirrored += 3) {
            CALLS(2, 0, CALL_OPEN_STORE, 0, large, CALL_PULL, COPIED, 0, CALL_PUSH, TINY, 3);
            end_seed(mirrored);
        }
    }
}

void frames_sow(void)
{
    sow_servers();
    sow_messages();
    sow_collectives();
    sow_rounds();
    sow_faults();
}
