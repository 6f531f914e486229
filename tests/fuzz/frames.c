/* Frames and control records from ranks that have the key, while a rank makes all kinds of calls.
 */
#include "tests/fuzz/frames.h"

enum {
    CALLS_MAX = 24,
    TABLE_ROWS = 8,
};

static const char *const codecs[FRAMES_CODECS] = {
    "none", "bf16", "int8",     "int4",           "sign",
    "fp16", "zstd", "topk:0.1", "topk:0.05+int4", "randk:0.1",
};

static const struct {
    const char *graph, *codec, *method;
    int push_sum;
    double deadline;
} handles[FRAMES_HANDLES] = {
    {"ring", "none", NULL, 0, 0},          {"full", "none", NULL, 0, 0},
    {"ring", "int8", NULL, 0, 0},          {"ring", "int4", "feedback", 0, 0},
    {"ring", "topk:0.1", NULL, 0, 0},      {"full", "sign", NULL, 0, 0},
    {"ring", "topk:0.1", "partial", 0, 0}, {"ring", "none", NULL, 1, 0},
    {"ring", "none", NULL, 0, 1000},       {"full", "int8", NULL, 0, 1000},
    {"one-peer", "bf16", NULL, 0, 0},      {"ring", "zstd", NULL, 0, 0},
    {"dynamic:1", "none", NULL, 0, 0},
};

struct program {
    gw_comm *comm; /* the latest */
    gw_comm *comms[1 + CALLS_MAX];
    gw_request *requests[CALLS_MAX];
    void *pooled[CALLS_MAX];
    size_t comm_count, request_count, pooled_count;
    gw_gossip *gossip;
    void *model;
    gw_store *store;
    size_t width; /* of its table, or 0 */
};

static void *tensor_of(size_t count)
{
    return memset(fuzz_alloc(4 * count), 0x3c, 4 * count);
}

static int start_message(struct program *program, enum frames_call call, size_t count,
                         unsigned choice)
{
    gw_comm *comm = program->comm;
    int peer = (int)(choice % 4) % comm->size;
    uint32_t tag = choice / 4 % 2;
    if (comm->size == 1 || (call == CALL_SEND && peer == comm->rank))
        return 0;
    peer = peer == comm->rank ? GW_ANY_PEER : peer;
    gw_status status;
    if (call == CALL_PROBE)
        return gw_probe(comm, peer, GW_ANY_TAG, GW_DEFAULT_TIMEOUT, &status);
    if (call == CALL_BORROW) {
        const void *data;
        int error = gw_recv_borrow(comm, peer, tag, &data, &status);
        if (!error)
            fuzz_copy((struct fuzz_input){data, status.bytes});
        return error ? error : gw_release(comm, data);
    }
    void *data = choice / 8 % 2
                     ? (program->pooled[program->pooled_count++] = gw_alloc(comm, 4 * count + 1))
                     : tensor_of(count);
    gw_request **request = &program->requests[program->request_count];
    int error = call == CALL_SEND ? gw_isend(comm, peer, tag, data, 4 * count, request)
                                  : gw_irecv(comm, peer, tag, data, 4 * count, request);
    program->request_count += !error;
    return error;
}

static int end_request(struct program *program, enum frames_call call, unsigned choice)
{
    gw_request **request = &program->requests[choice % gw_max(program->request_count, 1)];
    if (!*request)
        return 0;
    int error =
        call == CALL_WAIT ? gw_wait(request, GW_DEFAULT_TIMEOUT, NULL) : gw_cancel(request, NULL);
    return error == -ECANCELED ? 0 : error;
}

static int collect(gw_comm *comm, enum frames_call call, size_t count, unsigned choice)
{
    size_t ranks = (size_t)comm->size;
    gw_dtype type = choice % (GW_I64 + 1);
    size_t elements = 4 * count / gw_dtype_size(type);
    void *own = tensor_of(count);
    if (call == CALL_ALLREDUCE)
        return gw_allreduce(comm, own, own, elements, type, choice / 8 % (GW_MAX + 1));
    if (call == CALL_BROADCAST)
        return gw_broadcast(comm, own, count, GW_F32, (int)(choice % ranks));
    if (call == CALL_ALLGATHER)
        return gw_allgather(comm, own, tensor_of(ranks * count), elements, type);
    return gw_reduce_scatter(comm, tensor_of(ranks * count), own, elements, type, GW_SUM);
}

static int code(gw_comm *comm, enum frames_call call, size_t count, unsigned choice)
{
    gw_coder *coder;
    FUZZ_CHECK(gw_coder_open(comm, codecs[choice % FRAMES_CODECS], NULL, &coder) == 0);
    void *data = tensor_of(count);
    int peer = (int)choice / FRAMES_CODECS % comm->size, error = 0;
    if (call == CALL_CODED_ALLREDUCE) {
        error = gw_coded_allreduce(coder, data, data, count, GW_F32, GW_SUM);
    } else if (call == CALL_CODED_BROADCAST) {
        error = gw_coded_broadcast(coder, data, count, GW_F32, peer);
    } else if (peer != comm->rank) {
        error = gw_coded_send(coder, peer, 2, data, gw_min(count, 1500), GW_F32);
        if (!error)
            error = gw_coded_recv(coder, GW_ANY_PEER, 2, data, count, GW_F32, NULL);
    }
    gw_coder_close(coder);
    return error;
}

static int open_handle(struct program *program, size_t count, unsigned choice)
{
    gw_gossip_close(program->gossip);
    program->gossip = NULL;
    program->model = tensor_of(count);
    gw_gossip_options options = GW_GOSSIP_OPTIONS;
    options.graph = handles[choice % FRAMES_HANDLES].graph;
    options.codec = handles[choice % FRAMES_HANDLES].codec;
    options.method = handles[choice % FRAMES_HANDLES].method;
    options.push_sum = handles[choice % FRAMES_HANDLES].push_sum;
    options.deadline = handles[choice % FRAMES_HANDLES].deadline;
    return gw_gossip_open_list(program->comm, &options, &(gw_tensor){count, GW_F32, NULL}, 1,
                               &program->gossip);
}

static int regroup(struct program *program, enum frames_call call)
{
    gw_comm *made = NULL;
    int error = call == CALL_SPLIT          ? gw_split(program->comm, 0, 0, &made)
                : call == CALL_CREATE_GROUP ? gw_create_group(program->comm, (int[]){1, 0}, 2, "",
                                                              GW_DEFAULT_TIMEOUT, &made)
                                            : gw_shrink(program->comm, &made, NULL);
    if (made)
        program->comm = program->comms[program->comm_count++] = made;
    return error;
}

static int pass_parcel(gw_comm *comm, size_t count, unsigned choice)
{
    gw_inbox *inbox;
    gw_outbox *outbox;
    gw_delivery got;
    FUZZ_CHECK(gw_inbox_open(comm, 3, NULL, &inbox) == 0);
    FUZZ_CHECK(gw_outbox_open(comm, 3, NULL, &outbox) == 0);
    gw_array array = {"x", GW_F32, 1, {count}, .data = tensor_of(count)};
    int error = gw_outbox_send(outbox, (int)(choice % 4) % comm->size,
                               &(gw_parcel){"", 0, &array, 1}, GW_DEFAULT_TIMEOUT);
    if (!error && !(error = gw_inbox_next(inbox, GW_ANY_PEER, GW_DEFAULT_TIMEOUT, &got)))
        gw_delivery_release(&got);
    gw_inbox_close(inbox);
    gw_outbox_close(outbox, 0);
    return error;
}

static int use_store(struct program *program, enum frames_call call, size_t count, unsigned choice)
{
    if (call == CALL_OPEN_STORE) {
        if (program->store)
            return 0;
        program->width = choice % 2 ? 9000 : 3;
        gw_table_options table = {sizeof table, "t", TABLE_ROWS, program->width, .adagrad = 1};
        int error =
            gw_store_open(program->comm, GW_STORE_SERVER | GW_STORE_CLIENT, &program->store);
        return error ? error : gw_store_create(program->store, &table);
    }
    count = gw_min(count, program->width > 3 ? TABLE_ROWS : 1500);
    int64_t *ids = fuzz_alloc(count * sizeof *ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = (int64_t)(3 * i % TABLE_ROWS);
    gw_rows rows = {"t", ids, count, program->width, GW_F32};
    void *values = tensor_of(count * program->width);
    return call == CALL_PULL ? gw_store_pull(program->store, &rows, values)
                             : gw_store_push(program->store, &rows, values, choice % 4, 0.5);
}

static int make_call(struct program *program, struct fuzz_input *calls)
{
    static const size_t lengths[LENGTHS] = {FRAMES_LENGTHS};
    enum frames_call call = fuzz_number(calls, 1) % CALL_KINDS;
    /* Long tensors are slow, so most bytes stand for a short one. */
    size_t length = fuzz_number(calls, 1);
    size_t count = lengths[length < LENGTHS ? length : length % EAGER];
    unsigned choice = (unsigned)fuzz_number(calls, 1);
    if (call == CALL_IDLE) {
        stage_idle(choice);
        return 0;
    }
    if (call <= CALL_PROBE)
        return start_message(program, call, count, choice);
    if (call <= CALL_CANCEL)
        return end_request(program, call, choice);
    if (call == CALL_BARRIER)
        return gw_barrier(program->comm);
    if (call <= CALL_REDUCE_SCATTER)
        return collect(program->comm, call, count, choice);
    if (call <= CALL_CODED_MESSAGE)
        return code(program->comm, call, count, choice);
    if (call == CALL_OPEN_HANDLE)
        return open_handle(program, count, choice);
    if (call == CALL_ROUND)
        return gw_gossip_average(program->gossip, program->model);
    if (call == CALL_FETCH)
        return gw_gossip_fetch(program->gossip, &program->model);
    if (call <= CALL_SHRINK)
        return regroup(program, call);
    if (call == CALL_PARCEL)
        return pass_parcel(program->comm, count, choice);
    return use_store(program, call, count, choice);
}

static bool run(struct fuzz_input *input)
{
    int size = 2 + (int)(fuzz_number(input, 1) % (STAGE_RANKS_MAX - 1));
    int rank = (int)fuzz_number(input, 1);
    struct fuzz_input calls = fuzz_piece(input);
    struct program program = {.comm_count = 1};
    program.comm = program.comms[0] =
        stage_open(rank % FRAMES_REJOINS % size, size, rank & FRAMES_REJOINS, *input);
    bool all_worked = true;
    for (unsigned i = 0; i < CALLS_MAX && calls.bytes > 0; i++) {
        if (make_call(&program, &calls) >= 0)
            continue;
        fuzz_check_message(gw_last_error());
        all_worked = false;
    }
    gw_store_close(program.store);
    for (size_t i = 0; i < program.comm_count; i++)
        gw_close(program.comms[i]);
    for (size_t i = 0; i < program.pooled_count; i++)
        gw_free(NULL, program.pooled[i]);
    return all_worked;
}

const struct fuzz_part fuzz_parts[] = {
    {.name = "frames", .sow = frames_sow, .run = run},
    {.name = NULL},
};
