/* Which transfers are copied, and memory that the program registers. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"

static uint64_t counter(struct rank *r, const char *name)
{
    uint64_t value = 0;
    OK(gw_counter(r->comm, name, &value));
    return value;
}

static void large_message_copies(struct rank *r)
{
    bool registered = r->variant;
    size_t bytes = 2 * MIB + 3 * SLOT_BYTES + 5000;
    struct buffer data = buffer_new(r, registered ? HEAP : POOL, bytes, 3);
    /* Twice over, so that a new range takes the place of the old. */
    for (uint64_t seed = 1; seed <= 2; seed++) {
        if (registered)
            OK(gw_register(r->comm, data.data, bytes));
        uint64_t staged = counter(r, "staged_bytes"), copied = counter(r, "copied_bytes");
        if (r->id == 0) {
            fill(data.data, bytes, seed);
            OK(gw_send(r->comm, 1, 1, data.data, bytes));
        } else {
            OK(gw_recv(r->comm, 0, 1, data.data, bytes, NULL));
            HOLDS(data.data, bytes, seed);
        }
        bool shared = strcmp(gw_peer_driver(r->comm, r->next), "shm") == 0;
        EQUAL(counter(r, "staged_bytes") - staged, r->id == 0 && shared && registered ? bytes : 0);
        copied = counter(r, "copied_bytes") - copied;
        /* A short frame may come whole in one read. */
        if (r->id == 1 && strcmp(gw_peer_driver(r->comm, r->next), "tcp") == 0)
            CHECK(copied == 0 || copied == bytes % SLOT_BYTES);
        else
            EQUAL(copied, r->id == 1 && shared ? bytes : 0);
        if (registered)
            OK(gw_deregister(r->comm, data.data));
        buffer_free(&data);
        data = buffer_new(r, registered ? HEAP : POOL, bytes, 7);
    }
    buffer_free(&data);
}

static void registered_memory_in_collectives(struct rank *r)
{
    size_t count = striped(2 * SLOT_BYTES / 4);
    struct buffer x = buffer_new(r, HEAP, count * 4, 0);
    int32_t *values = (int32_t *)(void *)x.data;
    for (size_t i = 0; i < count; i++)
        values[i] = (int32_t)i + r->id;
    OK(gw_register(r->comm, x.data, x.bytes));
    OK(gw_allreduce(r->comm, x.data, x.data, count, GW_I32, GW_SUM));
    OK(gw_deregister(r->comm, x.data));
    for (size_t i = 0; i < count; i++)
        EQUAL(values[i], 3 * i + 3);
    buffer_free(&x);
}

static void start_exchange(struct rank *r, struct buffer *out, struct buffer *in, uint64_t seed,
                           gw_request *requests[2])
{
    fill(out->data, out->bytes, seed + r->id);
    OK(gw_irecv(r->comm, r->previous, 1, in->data, in->bytes, &requests[0]));
    OK(gw_isend(r->comm, r->next, 1, out->data, out->bytes, &requests[1]));
}

static void await_exchange(struct rank *r, const struct buffer *in, uint64_t seed,
                           gw_request *requests[2])
{
    OK(gw_wait(&requests[0], GW_DEFAULT_TIMEOUT, NULL));
    OK(gw_wait(&requests[1], GW_DEFAULT_TIMEOUT, NULL));
    HOLDS(in->data, in->bytes, seed + r->previous);
}

/* The parent writes its pages while a child shares them. Were they moved, a NIC would not follow.
 */
static void fork_during_transfers(struct rank *r)
{
    bool registered = r->variant;
    size_t bytes = 4 * striped(2 * SLOT_BYTES) + 5000;
    struct buffer out = buffer_new(r, registered ? HEAP : POOL, bytes, 3);
    struct buffer in = buffer_new(r, registered ? HEAP : POOL, bytes, 5);
    if (registered) {
        OK(gw_register(r->comm, out.data, bytes));
        OK(gw_register(r->comm, in.data, bytes));
    }
    for (uint64_t seed = 0; seed < 12; seed += 4) {
        gw_request *requests[2];
        int gate[2], status;
        CHECK(pipe(gate) == 0);
        start_exchange(r, &out, &in, seed, requests);
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            close(gate[1]);
            CHECK(read(gate[0], &status, 1) == 0);
            /* It shares the pool, and has its own copy of the rest. */
            HOLDS(out.data, bytes, seed + (registered ? 0 : 2) + r->id);
            _exit(0);
        }
        await_exchange(r, &in, seed, requests);
        blank(in.data, bytes);
        start_exchange(r, &out, &in, seed + 2, requests);
        await_exchange(r, &in, seed + 2, requests);
        close(gate[0]);
        close(gate[1]);
        EQUAL(waitpid(child, &status, 0), child);
        EQUAL(status, 0);
    }
    if (registered) {
        OK(gw_deregister(r->comm, out.data));
        OK(gw_deregister(r->comm, in.data));
    }
    buffer_free(&out);
    buffer_free(&in);
}

static void registration_is_checked(struct rank *r)
{
    static uint8_t memory[2048];
    RETURNS(gw_register(r->comm, NULL, 8), -EINVAL);
    RETURNS(gw_register(r->comm, memory, 0), -EINVAL);
    OK(gw_register(r->comm, memory + 8, 8));
    RETURNS(gw_register(r->comm, memory, 9), -EEXIST);
    RETURNS(gw_deregister(r->comm, memory + 9), -ENOENT);
    OK(gw_deregister(r->comm, memory + 8));
    for (size_t i = 0; i < 1024; i++)
        OK(gw_register(r->comm, memory + i, 1));
    RETURNS(gw_register(r->comm, memory + 1024, 1), -ENOSPC);
}

const struct test_case copy_cases[] = {
    VARIANT(large_message_copies, "pool", false, 2),
    VARIANT(large_message_copies, "registered", true, 2),
    CASE(registered_memory_in_collectives, 3),
    VARIANT(fork_during_transfers, "pool", false, 2, .flags = OWN_PROCESS),
    VARIANT(fork_during_transfers, "registered", true, 2, .flags = OWN_PROCESS),
    CASE(registration_is_checked, 1),
    END_OF_CASES,
};
