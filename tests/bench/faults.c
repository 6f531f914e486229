/*
 * Linked between the command and the library, to spoil results on the last rank as $FAULT says:
 *
 *   skipped    the second half of the output keeps what it held before
 *   misplaced  the first half of the output also lands in the second
 *   flipped    one bit changes in each long message from rank 0
 *   barrier    barriers do not wait, on any rank
 *   unmixed    the codecs' own benchmark mixes nothing
 */
#include <gradwire/gradwire.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "proto/codec/codec.h"

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

WRAP(gw_recv);
WRAP(gw_irecv);
WRAP(gw_wait);
WRAP(gw_barrier);
WRAP(gw_allreduce);
WRAP(gw_coded_allreduce);
WRAP(gw_coder_open);
WRAP(gw_gossip_open);
WRAP(gw_gossip_average);
WRAP(gw_gossip_open_list);
WRAP(gw_gossip_average_list);
WRAP(gw_store_pull);
WRAP(gw_mix);

enum {
    VICTIM_BYTES = 4096 /* only outputs of this size suffer */
};

struct victim {
    char *data; /* NULL if it is spared */
    char before[VICTIM_BYTES];
};

static struct victim awaited;
static const gw_request *awaited_request;
static const gw_request *flipped_request;
static char *flipped_byte;
static const gw_comm *coder_comm, *gossip_comm;
static size_t gossip_bytes, victim_tensor;

static bool fault_is(const char *name)
{
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

static void choose(struct victim *victim, const gw_comm *comm, void *data, size_t bytes)
{
    victim->data = bytes == VICTIM_BYTES && gw_rank(comm) == gw_size(comm) - 1 ? data : NULL;
    if (victim->data)
        memcpy(victim->before, data, bytes);
}

static int spoil(const struct victim *victim, int result)
{
    size_t half = VICTIM_BYTES / 2;
    if (victim->data && fault_is("skipped"))
        memcpy(victim->data + half, victim->before + half, half);
    if (victim->data && fault_is("misplaced"))
        memcpy(victim->data + half, victim->data, half);
    return result;
}

int __wrap_gw_recv(gw_comm *comm, int peer, uint32_t tag, void *data, size_t capacity,
                   gw_status *status)
{
    struct victim victim;
    choose(&victim, comm, data, capacity);
    return spoil(&victim, __real_gw_recv(comm, peer, tag, data, capacity, status));
}

/* Only the last receive of a window suffers. */
int __wrap_gw_irecv(gw_comm *comm, int peer, uint32_t tag, void *data, size_t capacity,
                    gw_request **request)
{
    choose(&awaited, comm, data, capacity);
    int result = __real_gw_irecv(comm, peer, tag, data, capacity, request);
    awaited_request = *request;
    if (fault_is("flipped") && peer == 0 && gw_rank(comm) == gw_size(comm) - 1) {
        flipped_request = *request;
        flipped_byte = capacity > VICTIM_BYTES ? (char *)data + capacity - 1 : NULL;
    }
    return result;
}

int __wrap_gw_wait(gw_request **request, double timeout, gw_status *status)
{
    bool suffers = *request == awaited_request;
    char *flipped = *request == flipped_request ? flipped_byte : NULL;
    int result = __real_gw_wait(request, timeout, status);
    if (flipped) {
        *flipped ^= 1;
        flipped_byte = NULL;
    }
    return suffers ? spoil(&awaited, result) : result;
}

int __wrap_gw_barrier(gw_comm *comm)
{
    return fault_is("barrier") ? 0 : __real_gw_barrier(comm);
}

int __wrap_gw_allreduce(gw_comm *comm, const void *in, void *out, size_t count, gw_dtype type,
                        gw_op op)
{
    struct victim victim;
    choose(&victim, comm, out, count * gw_dtype_size(type));
    return spoil(&victim, __real_gw_allreduce(comm, in, out, count, type, op));
}

int __wrap_gw_coder_open(gw_comm *comm, const char *codec, const gw_coder_options *options,
                         gw_coder **coder)
{
    coder_comm = comm;
    return __real_gw_coder_open(comm, codec, options, coder);
}

int __wrap_gw_coded_allreduce(gw_coder *coder, const void *in, void *out, size_t count,
                              gw_dtype type, gw_op op)
{
    struct victim victim;
    choose(&victim, coder_comm, out, count * gw_dtype_size(type));
    return spoil(&victim, __real_gw_coded_allreduce(coder, in, out, count, type, op));
}

int __wrap_gw_gossip_open(gw_comm *comm, const char *graph, const char *codec, size_t count,
                          gw_dtype type, gw_gossip **gossip)
{
    gossip_comm = comm;
    gossip_bytes = count * gw_dtype_size(type);
    return __real_gw_gossip_open(comm, graph, codec, count, type, gossip);
}

int __wrap_gw_gossip_average(gw_gossip *gossip, void *x)
{
    struct victim victim;
    choose(&victim, gossip_comm, x, gossip_bytes);
    return spoil(&victim, __real_gw_gossip_average(gossip, x));
}

/* The first tensor of the victims' size suffers, or else none. */
int __wrap_gw_gossip_open_list(gw_comm *comm, const gw_gossip_options *options,
                               const gw_tensor *tensors, size_t tensor_count, gw_gossip **gossip)
{
    gossip_comm = comm;
    gossip_bytes = 0;
    for (size_t i = 0; i < tensor_count && gossip_bytes != VICTIM_BYTES; i++) {
        victim_tensor = i;
        gossip_bytes = tensors[i].count * gw_dtype_size(tensors[i].type);
    }
    return __real_gw_gossip_open_list(comm, options, tensors, tensor_count, gossip);
}

int __wrap_gw_gossip_average_list(gw_gossip *gossip, void *const *tensors)
{
    struct victim victim;
    choose(&victim, gossip_comm, tensors[victim_tensor], gossip_bytes);
    return spoil(&victim, __real_gw_gossip_average_list(gossip, tensors));
}

void __wrap_gw_mix(const struct gw_codec *codec, const struct gw_mix *mix)
{
    if (!fault_is("unmixed"))
        __real_gw_mix(codec, mix);
}

/* Here it is the first rank that has a result. */
int __wrap_gw_store_pull(gw_store *store, const gw_rows *rows, void *out)
{
    struct victim victim = {.data = NULL};
    if (rows->count * rows->width * gw_dtype_size(rows->type) == VICTIM_BYTES) {
        victim.data = out;
        memcpy(victim.before, out, VICTIM_BYTES);
    }
    return spoil(&victim, __real_gw_store_pull(store, rows, out));
}
