/* The public calls for neighbour averaging. */
#include "engine/gossip/gossip.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/collective/collective.h"
#include "engine/collective/part.h"

enum {
    /* Below this, the second hop of a pair's round costs more than it saves. */
    PAIR_BYTES_MIN = 4 * GW_PAYLOAD_MAX
};

/* What a rank passed to gw_gossip_open. Every rank must have passed the same. */
struct description {
    uint64_t count, graph;
    uint16_t type, codec;
    int32_t error;
};

const char *gw_codec_name(size_t index)
{
    return gw_codec_example(index);
}

const char *gw_simd_name(void)
{
    return gw_kernels_name();
}

static void destroy(gw_gossip *gossip)
{
    for (unsigned i = 0; gossip->stripes && i < gossip->stripe_count; i++) {
        free(gossip->stripes[i].lost);
        free(gossip->stripes[i].weights);
    }
    free(gossip->stripes);
    free(gossip->neighbours);
    free(gossip->weights);
    gw_graph_free(&gossip->graph);
    free(gossip);
}

static int choose_codec(gw_gossip *gossip, const char *name)
{
    char why[GW_CODEC_REASON_MAX];
    const struct gw_codec *codec = &gossip->codec;
    if (!gw_codec_parse(name, &gossip->codec, why))
        return gw_fail(-EINVAL, "%s", why);
    if (codec->selector != GW_SELECT_ALL || codec->id > GW_CODEC_INT4)
        return gw_fail(-ENOTSUP,
                       "gossip cannot use the codec %s; use none, bf16, fp16, int8 or int4",
                       codec->name);
    return 0;
}

static int find_neighbours(gw_gossip *gossip, const char *name)
{
    if (gossip->graph.changes || gossip->graph.directed)
        return gw_fail(-EINVAL, "rounds need a fixed, undirected graph, and %.200s is none", name);
    size_t degree = gossip->degree = gossip->graph.most_sources;
    gw_neighbour *both = calloc(2 * degree + 1, sizeof *both);
    gossip->neighbours = calloc(degree + 1, sizeof *gossip->neighbours);
    gossip->weights = calloc(degree + 1, sizeof *gossip->weights);
    bool made = both && gossip->neighbours && gossip->weights;
    if (made)
        gw_graph_plan(&gossip->graph, 0, &(struct gw_plan){0, 0, both, both + degree});
    for (size_t i = 0; made && i < degree; i++) {
        gossip->neighbours[i] = both[i].rank;
        gossip->weights[i] = both[i].weight;
    }
    free(both);
    return made ? 0 : gw_fail_system(ENOMEM, "open a gossip handle");
}

static int make_stripes(gw_gossip *gossip)
{
    size_t degree = gossip->degree;
    unsigned count = gw_lanes_for(gossip->comm, gossip->count * gw_dtype_size(gossip->type));
    gossip->lookahead = gw_lookahead_for(degree);
    gossip->stripes = aligned_alloc(GW_APART, count * sizeof *gossip->stripes);
    bool made = gossip->stripes != NULL;
    for (; made && gossip->stripe_count < count; gossip->stripe_count++) {
        struct gw_stripe *stripe = &gossip->stripes[gossip->stripe_count];
        *stripe = (struct gw_stripe){.lost = calloc(degree + 1, sizeof(bool)),
                                     .weights = calloc(degree + 1, sizeof(double))};
        made = stripe->lost && stripe->weights;
    }
    return made ? 0 : gw_fail_system(ENOMEM, "open a gossip handle");
}

static int prepare(gw_gossip *gossip, const char *graph, const char *codec)
{
    gw_comm *comm = gossip->comm;
    int error = gw_check_tensor(gossip->type, gossip->count, 1);
    if (!error && !gw_type_is_float((enum gw_type)gossip->type))
        error = gw_fail(-EINVAL, "%s cannot be averaged; use f32, f64, bf16 or f16",
                        gw_type_name(gossip->type));
    if (!error)
        error = choose_codec(gossip, codec);
    if (!error)
        error = gw_graph_make(&gossip->graph, graph, comm->rank, comm->size, 0);
    if (!error)
        error = find_neighbours(gossip, graph);
    if (!error)
        error = make_stripes(gossip);

    return error;
}

static int compare(const struct description *ours, const struct description *theirs, int us,
                   int them)
{
    if (theirs->graph != ours->graph)
        return gw_fail(
            -EPROTO, "rank %d and rank %d gave gw_gossip_open different graphs; give all the same",
            us, them);
    if (memcmp(ours, theirs, sizeof *ours) == 0)
        return 0;
    const char *codec = gw_codec_name(theirs->codec);
    return gw_fail(
        -EPROTO,
        "rank %d gave gw_gossip_open %llu x %s with codec %s, but rank %d gave %llu x %s "
        "with codec %s; give all the same",
        us, (unsigned long long)ours->count, gw_type_name(ours->type), gw_codec_name(ours->codec),
        them, (unsigned long long)theirs->count, gw_type_name(theirs->type),
        codec ? codec : "unknown");
}

/* The channel is opened first, because a quicker rank may use it as soon as all have agreed. */
static int agree(gw_gossip *gossip, struct description *all, int own_error)
{
    gw_comm *comm = gossip->comm;
    uint32_t channel = gw_collectives_new_channel(comm, 0);
    if (!own_error)
        own_error = gw_bundle_open(&gossip->bundle, comm, channel, gossip->stripe_count);
    struct description ours = {.error = own_error};
    if (!own_error)
        ours = (struct description){gossip->count, gossip->graph.digest, gossip->type,
                                    gossip->codec.id, 0};
    int error = gw_collectives_agree(comm, GW_OPERATION_AGREE, &ours, all, sizeof ours, own_error);
    for (int rank = 0; !error && rank < comm->size; rank++)
        error = compare(&ours, &all[rank], comm->world->rank, gw_world_rank(comm, rank));
    if (error)
        gw_bundle_close(&gossip->bundle, NULL, 0);
    return error;
}

int gw_gossip_open(gw_comm *comm, const char *graph, const char *codec, size_t count, gw_dtype type,
                   gw_gossip **gossip)
{
    if (!gossip)
        return gw_fail(-EINVAL, "gw_gossip_open needs a place for the handle, not NULL");
    *gossip = NULL;
    int error = gw_comm_check(comm);
    if (error)
        return error;
    gw_gossip *made = calloc(1, sizeof *made);
    struct description *all = calloc((size_t)comm->size, sizeof *all);
    if (!made || !all) {
        free(made);
        free(all);
        return gw_fail_system(ENOMEM, "open a gossip handle");
    }
    made->comm = comm;
    made->type = type;
    made->count = count;

    int own_error = prepare(made, graph, codec);
    pthread_mutex_lock(&comm->collectives->lock);
    for (int tries = 0; tries == 0 || (error == -EEXIST && tries < GW_CHANNEL_TRIES); tries++)
        error = agree(made, all, own_error);
    pthread_mutex_unlock(&comm->collectives->lock);
    free(all);
    if (error) {

        destroy(made);
        return error;
    }
    pthread_mutex_lock(&comm->gossips_lock);
    gw_list_append(&comm->gossips, &made->in_comm);
    pthread_mutex_unlock(&comm->gossips_lock);
    *gossip = made;
    return 0;
}

static int check(const gw_gossip *gossip)
{
    if (!gossip)
        return gw_fail(-EINVAL, "the gossip handle is NULL; open one with gw_gossip_open");
    return gw_comm_check(gossip->comm);
}

static void leave(gw_gossip *gossip)
{
    gw_bundle_close(&gossip->bundle, gossip->neighbours, gossip->degree);
}

/* A weight of one half means that the neighbour has no other either. */
static bool is_large_pair(const gw_gossip *gossip)
{
    return gossip->degree == 1 && gossip->weights[0] == 0.5 && !gossip->codec.lossy &&
           gossip->count * gw_type_size((enum gw_type)gossip->type) >= PAIR_BYTES_MIN;
}

int gw_gossip_average(gw_gossip *gossip, void *x)
{
    int error = check(gossip);
    if (error)
        return error;
    if (gossip->failure)
        return gw_fail(gossip->failure, "an earlier round has ended this handle: %s",
                       gossip->failure_text);
    if (gossip->count == 0)
        return 0;
    if (!x)
        return gw_fail(-EINVAL, "the tensor of %zu elements is NULL", gossip->count);
    if (gossip->degree == 0)
        return 0;

    size_t element_bytes = gw_type_size((enum gw_type)gossip->type);
    struct gw_job job = {.header = {.operation = GW_OPERATION_AVERAGE,
                                    .type = (uint8_t)gossip->type,
                                    .codec = gossip->codec.id,
                                    .total = gossip->count},
                         .step = is_large_pair(gossip) ? gw_pair_step : gw_round_step,
                         .out = x,
                         .element_bytes = element_bytes,
                         .shard_elements = GW_PAYLOAD_MAX >> __builtin_ctzl(element_bytes),
                         .lanes = gossip->stripe_count,
                         .context = gossip};
    error = gw_bundle_run(&gossip->bundle, &job);
    if (error && error != -EDOM) {
        gossip->failure = error;
        snprintf(gossip->failure_text, sizeof gossip->failure_text, "%s", gw_last_error());
        leave(gossip);
    }
    return error;
}

void gw_gossip_close(gw_gossip *gossip)
{
    if (!gossip || gossip->comm->fork_depth != gw_fork_depth)
        return;
    leave(gossip);
    pthread_mutex_lock(&gossip->comm->gossips_lock);
    gw_list_remove(&gossip->in_comm);
    pthread_mutex_unlock(&gossip->comm->gossips_lock);
    destroy(gossip);
}

void gw_gossips_close(gw_comm *comm)
{
    for (struct gw_list *node; (node = gw_list_pop(&comm->gossips));)
        destroy(GW_CONTAINER(node, gw_gossip, in_comm));
}

int gw_gossip_neighbours(const gw_gossip *gossip, int *ranks, double *weights, size_t capacity)
{
    int error = check(gossip);
    if (error)
        return error;
    for (size_t i = 0; i < gossip->degree && i < capacity; i++) {
        if (ranks)
            ranks[i] = gossip->neighbours[i];
        if (weights)
            weights[i] = gossip->weights[i];
    }
    return (int)gossip->degree;
}

int gw_gossip_lost(const gw_gossip *gossip, int *ranks, size_t capacity)
{
    int error = check(gossip);
    if (error)
        return error;
    size_t count = 0;
    for (size_t i = 0; i < gossip->degree; i++) {
        bool lost = false;
        for (unsigned stripe = 0; stripe < gossip->stripe_count; stripe++)
            lost |= gossip->stripes[stripe].lost[i];
        if (lost && ranks && count < capacity)
            ranks[count] = gossip->neighbours[i];
        count += lost;
    }
    return (int)count;
}
