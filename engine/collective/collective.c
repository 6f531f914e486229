/* The public collectives: they check arguments and choose an algorithm. */
#include "engine/collective/collective.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/collective/steps.h"
#include "proto/codec/codec.h"
#include "proto/handshake.h"

static_assert((int)GW_F16 == GW_TYPE_F16 && (int)GW_I64 == GW_TYPE_I64 &&
                  (int)GW_MAX == GW_REDUCE_MAX,
              "the public constants are those of the wire");

enum {
    SMALLEST_SHARD_BYTES = 16 * 1024,
    /* A dissemination links each rank to 2 log2(n) others, and a tree to five. */
    DISSEMINATING_RANKS_MAX = 16,
};

int gw_collectives_open(gw_comm *comm)
{
    comm->collectives = calloc(1, sizeof *comm->collectives);
    if (!comm->collectives)
        return gw_fail_system(ENOMEM, "open a communicator");
    pthread_mutex_init(&comm->collectives->lock, NULL);
    return gw_bundle_open(&comm->collectives->bundle, comm, comm->context, comm->lane_count);
}

void gw_collectives_leave(gw_comm *comm)
{
    char text[64];
    snprintf(text, sizeof text, "rank %d has closed its communicator", comm->rank);
    gw_control_abort(comm, comm->collectives->bundle.sequence + 1, -ESHUTDOWN, text);
}

void gw_collectives_close(gw_comm *comm)
{
    if (comm->collectives)
        pthread_mutex_destroy(&comm->collectives->lock);
    free(comm->collectives);
}

void gw_collectives_lock(gw_comm *comm)
{
    struct gw_collectives *collectives = comm->collectives;
    while (gw_watches_interrupt()) {
        if (pthread_mutex_trylock(&collectives->lock) == 0)
            return;
        if (gw_is_interrupted()) {
            char text[96];
            snprintf(text, sizeof text,
                     "rank %d was interrupted; to go on, call gw_shrink on every rank",
                     comm->world->rank);
            gw_control_abort(comm, (uint32_t)collectives->bundle.started, -ECONNRESET, text);
            break;
        }
        gw_pause_until(gw_now() + GW_MILLISECOND);
    }
    pthread_mutex_lock(&collectives->lock);
}

_Static_assert(GW_BYTES == GW_TYPE_BYTES, "a type travels as its number");

size_t gw_dtype_size(gw_dtype type)
{
    return (unsigned)type < GW_TYPES ? gw_type_size((enum gw_type)type) : 0;
}

int gw_check_tensor(gw_dtype type, size_t count, size_t copies)
{
    if (gw_dtype_size(type) == 0)
        return gw_fail(-EINVAL, "%d is not a type; pass GW_F32 or another gw_dtype", (int)type);
    size_t bytes;
    if (__builtin_mul_overflow(count, gw_dtype_size(type) * copies, &bytes) || bytes > PTRDIFF_MAX)
        return gw_fail(-EINVAL, "no tensor has %zu elements; is the count negative?", count);
    return 0;
}

static int check_buffers(const void *in, const void *out, size_t count)
{
    if (count > 0 && (!in || !out))
        return gw_fail(-EINVAL, "a buffer of %zu elements is NULL", count);
    return 0;
}

static int check(const gw_comm *comm, const void *in, const void *out, size_t count, gw_dtype type)
{
    int error = gw_comm_check(comm);
    if (!error)
        error = gw_check_tensor(type, count, (size_t)comm->size);
    return error ? error : check_buffers(in, out, count);
}

static int check_bytes(const gw_comm *comm, const void *in, const void *out, size_t bytes)
{
    int error = gw_comm_check(comm);
    if (!error && bytes > PTRDIFF_MAX / (size_t)comm->size)
        return gw_fail(-EINVAL, "no buffer has %zu bytes; is the length negative?", bytes);
    return error ? error : check_buffers(in, out, bytes);
}

static int check_reduction(gw_op op)
{
    if ((unsigned)op >= GW_REDUCTIONS)
        return gw_fail(-EINVAL, "%d is not a reduction; pass GW_SUM or another gw_op", (int)op);
    return 0;
}

static bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

/* Whether `part` overlaps a tensor with a part for each rank, and is not this rank's own. */
static bool overlaps_whole(const gw_comm *comm, const void *part, size_t bytes, const void *whole)
{
    return overlap(part, bytes, whole, bytes * (size_t)comm->size) &&
           part != (const uint8_t *)whole + bytes * (size_t)comm->rank;
}

static struct gw_job job_for(const gw_comm *comm, enum gw_operation operation, const void *in,
                             void *out, size_t count, unsigned type)
{
    size_t element_bytes = type == GW_BYTES ? 1 : gw_dtype_size(type);
    return (struct gw_job){
        .header = {.operation = operation, .type = (uint8_t)type, .total = count},
        .in = in,
        .out = out,
        .element_bytes = element_bytes,
        .shard_elements = GW_PAYLOAD_MAX >> __builtin_ctzl(element_bytes),
        .lanes = gw_lanes_for(comm, count * element_bytes),
    };
}

static bool all_fit_in_a_frame(const gw_comm *comm, const struct gw_job *job)
{
    return job->header.total * job->element_bytes * (size_t)comm->size <= GW_PAYLOAD_MAX;
}

static bool step_within_a_frame(struct gw_channel *channel)
{
    return channel->comm->size <= DISSEMINATING_RANKS_MAX ? gw_disseminate_step(channel)
                                                          : gw_tree_step(channel);
}

/* Alone, every collective is a copy. */
static int run_locked(gw_comm *comm, struct gw_job *job)
{
    if (comm->size > 1)
        return gw_bundle_run(&comm->collectives->bundle, job);
    gw_add(&comm->collectives->bundle.started, 1);
    /* Or else a loop that ends at an interrupt would never end. */
    if (gw_is_interrupted())
        return gw_interrupted_in(job->header.operation);
    gw_bundle_count_success(&comm->collectives->bundle);
    if (job->in != job->out && job->header.total > 0)
        memcpy(job->out, job->in, job->header.total * job->element_bytes);
    return 0;
}

static int run(gw_comm *comm, struct gw_job *job)
{
    gw_collectives_lock(comm);
    int error = run_locked(comm, job);
    pthread_mutex_unlock(&comm->collectives->lock);
    return error;
}

int gw_barrier(gw_comm *comm)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    struct gw_job job = job_for(comm, GW_OPERATION_BARRIER, NULL, NULL, 0, GW_F32);
    job.step = step_within_a_frame;
    return run(comm, &job);
}

int gw_allreduce_job(const gw_comm *comm, const void *in, void *out, size_t count, gw_dtype type,
                     gw_op op, struct gw_job *job)
{
    int error = check(comm, in, out, count, type);
    if (error || (error = check_reduction(op)))
        return error;
    size_t bytes = count * gw_dtype_size(type);
    if (in != out && overlap(in, bytes, out, bytes))
        return gw_fail(-EINVAL, "the input and output of gw_allreduce overlap; make them the same "
                                "buffer, or separate ones");
    *job = job_for(comm, GW_OPERATION_ALLREDUCE, in, out, count, type);
    job->header.argument = op;
    return 0;
}

void gw_share_out_shards(const gw_comm *comm, struct gw_job *job)
{
    size_t share =
        (job->header.total / (size_t)comm->size + GW_CODEC_BLOCK) & ~(size_t)(GW_CODEC_BLOCK - 1);
    job->shard_elements =
        gw_min(job->shard_elements, gw_max(share, SMALLEST_SHARD_BYTES / job->element_bytes));
}

int gw_allreduce(gw_comm *comm, const void *in, void *out, size_t count, gw_dtype type, gw_op op)
{
    struct gw_job job;
    int error = gw_allreduce_job(comm, in, out, count, type, op, &job);
    if (error)
        return error;
    job.step = step_within_a_frame;
    if (!all_fit_in_a_frame(comm, &job)) {
        gw_share_out_shards(comm, &job);
        job.step = gw_allreduce_step;
    }
    return run(comm, &job);
}

static int broadcast_job(const gw_comm *comm, void *data, size_t count, unsigned type, int root,
                         struct gw_job *job)
{
    if (root < 0 || root >= comm->size)
        return gw_fail(-EINVAL, "there is no rank %d to be the root; there are ranks 0 to %d", root,
                       comm->size - 1);
    *job = job_for(comm, GW_OPERATION_BROADCAST, data, data, count, type);
    job->header.argument = (uint32_t)root;
    job->step = gw_broadcast_step;
    return 0;
}

int gw_broadcast_job(const gw_comm *comm, void *data, size_t count, gw_dtype type, int root,
                     struct gw_job *job)
{
    int error = check(comm, data, data, count, type);
    return error ? error : broadcast_job(comm, data, count, type, root, job);
}

int gw_broadcast(gw_comm *comm, void *data, size_t count, gw_dtype type, int root)
{
    struct gw_job job;
    int error = gw_broadcast_job(comm, data, count, type, root, &job);
    return error ? error : run(comm, &job);
}

int gw_broadcast_bytes(gw_comm *comm, void *data, size_t bytes, int root)
{
    struct gw_job job;
    int error = check_bytes(comm, data, data, bytes);
    if (!error)
        error = broadcast_job(comm, data, bytes, GW_BYTES, root, &job);
    return error ? error : run(comm, &job);
}

static struct gw_job gather_job(const gw_comm *comm, enum gw_operation operation, const void *in,
                                void *out, size_t count, unsigned type)
{
    struct gw_job job = job_for(comm, operation, in, out, count, type);
    job.step = all_fit_in_a_frame(comm, &job) ? step_within_a_frame : gw_allgather_step;
    return job;
}

static int allgather(gw_comm *comm, const void *in, void *out, size_t count, unsigned type)
{
    struct gw_job job = gather_job(comm, GW_OPERATION_ALLGATHER, in, out, count, type);
    if (overlaps_whole(comm, in, count * job.element_bytes, out))
        return gw_fail(-EINVAL, "the input of gw_allgather overlaps the output; make it this "
                                "rank's own part of the output, or a separate buffer");
    return run(comm, &job);
}

int gw_allgather(gw_comm *comm, const void *in, void *out, size_t count, gw_dtype type)
{
    int error = check(comm, in, out, count, type);
    return error ? error : allgather(comm, in, out, count, type);
}

int gw_allgather_bytes(gw_comm *comm, const void *in, void *out, size_t bytes)
{
    int error = check_bytes(comm, in, out, bytes);
    return error ? error : allgather(comm, in, out, bytes, GW_BYTES);
}

int gw_reduce_scatter(gw_comm *comm, const void *in, void *out, size_t count, gw_dtype type,
                      gw_op op)
{
    int error = check(comm, in, out, count, type);
    if (error || (error = check_reduction(op)))
        return error;
    if (overlaps_whole(comm, out, count * gw_dtype_size(type), in))
        return gw_fail(-EINVAL, "the output of gw_reduce_scatter overlaps the input; make it this "
                                "rank's own part of the input, or a separate buffer");
    struct gw_job job = job_for(comm, GW_OPERATION_REDUCE_SCATTER, in, out, count, type);
    job.header.argument = op;
    job.step = gw_reduce_scatter_step;
    return run(comm, &job);
}

uint32_t gw_collectives_new_channel(gw_comm *comm, int colour)
{
    uint32_t origin[] = {comm->context, ++comm->collectives->channels_made, (uint32_t)colour};
    uint32_t id;
    memcpy(&id, gw_key_derive(NULL, origin, sizeof origin).bytes, sizeof id);
    return id ? id : 1;
}

int gw_collectives_agree(gw_comm *comm, enum gw_operation operation, const void *mine, void *all,
                         size_t bytes, int own_error)
{
    char own_text[GW_ERROR_TEXT_MAX];
    snprintf(own_text, sizeof own_text, "%s", gw_last_error());
    struct gw_job job = gather_job(comm, operation, mine, all, bytes / 8, GW_I64);
    int error = run_locked(comm, &job);
    if (!error && operation == GW_OPERATION_AGREE)
        error = gw_collectives_check_retracted(comm);
    for (int rank = 0, gathered = !error; gathered && rank < comm->size; rank++) {
        int32_t theirs;
        memcpy(&theirs, (uint8_t *)all + (size_t)(rank + 1) * bytes - sizeof theirs, sizeof theirs);
        if (theirs == -EEXIST)
            return gw_fail(-EEXIST, "%s found no free channel; call it again",
                           gw_operation_name(operation));
        if (theirs && !error)
            error = gw_fail(-EPROTO, "%s failed on rank %d (%s); its own error has the cause",
                            gw_operation_name(operation), gw_world_rank(comm, rank),
                            strerror(abs(theirs % 4096)));
    }
    return own_error ? gw_fail(own_error, "%s", own_text) : error;
}
