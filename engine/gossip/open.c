/* Opening a gossip handle on which all ranks agree, and closing it. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "engine/collective/collective.h"
#include "engine/core/progress.h"
#include "engine/core/roll.h"
#include "engine/gossip/gossip.h"

enum {
    FLIGHTS_MAX = 64,
    DEADLINE_SECONDS_MAX = 1000000,
    /* The options of the first release. */
    OPTIONS_BYTES_MIN = offsetof(gw_gossip_options, rounds) + sizeof(int),
    OPTIONS_BYTES_MAX = 4096,
};

/* Small, because every rank gets every rank's. Words are traded only if these differ. */
struct vote {
    uint64_t identity;
    uint32_t name;
    int32_t error;
};

static void destroy(gw_gossip *gossip)
{
    gw_mend_free(gossip);
    gw_layout_free(gossip);
    gw_graph_free(&gossip->graph);
    pthread_mutex_destroy(&gossip->bundle_lock);
    free(gossip);
}

static int read_options(const gw_gossip_options *given, gw_gossip_options *options)
{
    if (given && (given->size < OPTIONS_BYTES_MIN || given->size > OPTIONS_BYTES_MAX))
        return gw_fail(-EINVAL, "the options' size is %zu; start from GW_GOSSIP_OPTIONS",
                       given->size);
    if (given && given->size > sizeof *options &&
        !sodium_is_zero((const uint8_t *)(given + 1), given->size - sizeof *options))
        return gw_fail(-EINVAL, "the options use fields of a later release; upgrade libgradwire");
    if (given)
        memcpy(options, given, gw_min(given->size, sizeof *options));
    options->name = options->name ? options->name : "";
    options->graph = options->graph ? options->graph : "ring";
    options->codec = options->codec ? options->codec : "none";
    options->method = options->method ? options->method : "auto";
    if (options->rounds < 0 || options->rounds > FLIGHTS_MAX)
        return gw_fail(-EINVAL, "%d rounds cannot be in flight; allow 1 to %d", options->rounds,
                       FLIGHTS_MAX);
    if (!(options->deadline >= 0 && options->deadline <= DEADLINE_SECONDS_MAX))
        return gw_fail(-EINVAL, "the deadline is %g; pass up to %d seconds, or 0 for none",
                       options->deadline, DEADLINE_SECONDS_MAX);
    return 0;
}

static int prepare(gw_gossip *gossip, const gw_gossip_options *options, const gw_tensor *tensors,
                   size_t count)
{
    const gw_comm *comm = gossip->comm;
    gossip->seed = options->seed;
    gossip->flight_limit = options->rounds ? (unsigned)options->rounds : 1;
    gossip->mass = gossip->last.mass = 1;
    gossip->first_sequence = 1;
    gossip->deadline = options->deadline > 0 ? gw_max(gw_nanoseconds(options->deadline), 1) : 0;
    int error =
        gw_graph_make(&gossip->graph, options->graph, comm->rank, comm->size, options->seed);
    gossip->push_sum = options->push_sum || gossip->graph.needs_push_sum;
    if (error || (error = gw_layout_make(gossip, options, tensors, count)))
        return error;
    gw_graph_plan(&gossip->graph, 0, &gossip->next_plan);
    uint64_t shared[] = {gossip->graph.digest, gossip->seed, gossip->push_sum,
                         (uint64_t)comm->size};
    gossip->identity =
        gw_gossip_hash(gw_gossip_hash_layers(gossip, SIZE_MAX), shared, sizeof shared);
    gossip->vote =
        gw_gossip_hash(gossip->identity + !!gossip->deadline, &options->step, sizeof options->step);
    gw_gossip_describe(gossip, options);
    return 0;
}

static void adopt_on_lane(struct gw_lane *lane, void *argument)
{
    gw_gossip *gossip = argument;
    struct gw_channel *channel = gossip->bundle.channels[lane->index];
    channel->owner = gossip;
    channel->hear = lane->index == 0 ? gw_talk_hear : NULL;
    channel->passed = gossip->deadline ? &gossip->passed : NULL;
}

int gw_gossip_open_channels(gw_gossip *gossip, uint32_t id)
{
    gossip->channel_id = id;
    int error = gw_bundle_open(&gossip->bundle, gossip->comm, id, gossip->stripe_count);
    for (unsigned i = 0; !error && i < gossip->stripe_count; i++)
        gw_progress_call(gossip->comm->lanes[i], adopt_on_lane, gossip);
    return error;
}

/* The channel is opened first, because a quicker rank may use it as soon as all have agreed. */
static int agree(gw_gossip *gossip, const gw_gossip_options *options, struct vote *all,
                 int own_error)
{
    gw_comm *comm = gossip->comm;
    uint32_t channel = gw_collectives_new_channel(comm, 0);
    if (!own_error)
        own_error = gw_gossip_open_channels(gossip, channel);
    struct vote ours = {.error = own_error};
    if (!own_error) {
        ours.identity = gossip->vote;
        ours.name = (uint32_t)gw_gossip_hash(0, options->name, strlen(options->name));
    }
    int error = gw_collectives_agree(comm, GW_OPERATION_AGREE, &ours, all, sizeof ours, own_error);
    for (int rank = 0; !error && rank < comm->size; rank++)
        if (memcmp(&ours, &all[rank], sizeof ours) != 0)
            error = gw_gossip_explain(gossip, options, rank);
    /* Those who have succeeded must not wait for this rank's rounds. */
    size_t partners = 0;
    if (gw_may_have_failed_alone(error) && !own_error)
        partners = gw_mend_close(gossip, gossip->partners);
    if (partners > 0)
        gw_collectives_retract(comm, gossip->partners, partners);
    if (error)
        gw_bundle_close(&gossip->bundle, gossip->partners, partners);
    return error;
}

static int meet(gw_gossip *gossip, const gw_gossip_options *options, struct vote *all,
                int own_error)
{
    gw_comm *comm = gossip->comm;
    gossip->label = ++comm->collectives->gossips_opened;
    if (!own_error && *options->name)
        gossip->label = gw_gossip_hash(0, options->name, strlen(options->name));
    if (comm == comm->world && gw_has_rejoined(comm))
        return own_error ? own_error : gw_rejoin_open(gossip, options->name);
    int error = -EEXIST;
    for (int tries = 0; error == -EEXIST && tries < GW_CHANNEL_TRIES; tries++)
        error = agree(gossip, options, all, own_error);
    return error;
}

int gw_gossip_open_list(gw_comm *comm, const gw_gossip_options *given, const gw_tensor *tensors,
                        size_t tensor_count, gw_gossip **gossip)
{
    if (!gossip)
        return gw_fail(-EINVAL, "gw_gossip_open needs a place for the handle, not NULL");
    *gossip = NULL;
    int error = gw_comm_check(comm);
    if (error)
        return error;
    gw_gossip *made = calloc(1, sizeof *made);
    struct vote *all = calloc((size_t)comm->size, sizeof *all);
    if (!made || !all) {
        free(made);
        free(all);
        return gw_fail_system(ENOMEM, "open a gossip handle");
    }
    made->comm = comm;
    pthread_mutex_init(&made->bundle_lock, NULL);
    pthread_mutex_init(&made->mender.lock, NULL);

    gw_gossip_options options = {0};
    int own_error = read_options(given, &options);
    if (!own_error)
        own_error = prepare(made, &options, tensors, tensor_count);
    gw_collectives_lock(comm);
    error = meet(made, &options, all, own_error);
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

int gw_gossip_open(gw_comm *comm, const char *graph, const char *codec, size_t count, gw_dtype type,
                   gw_gossip **gossip)
{
    /* Here NULL is a mistake, and not a wish for the default. */
    gw_gossip_options options = {.size = sizeof options,
                                 .graph = graph ? graph : "(null)",
                                 .codec = codec ? codec : "(null)"};
    return gw_gossip_open_list(comm, &options, &(gw_tensor){count, type, NULL}, 1, gossip);
}

void gw_gossip_close(gw_gossip *gossip)
{
    if (!gossip || gossip->comm->fork_depth != gw_fork_depth)
        return;
    gw_flights_close(gossip);
    gw_gossip_leave(gossip);
    pthread_mutex_lock(&gossip->comm->gossips_lock);
    gw_list_remove(&gossip->in_comm);
    pthread_mutex_unlock(&gossip->comm->gossips_lock);
    destroy(gossip);
}

void gw_gossips_stop(gw_comm *comm)
{
    GW_LIST_EACH (at, &comm->gossips)
        gw_flights_close(GW_CONTAINER(at, gw_gossip, in_comm));
}

void gw_gossips_close(gw_comm *comm)
{
    for (struct gw_list *node; (node = gw_list_pop(&comm->gossips));)
        destroy(GW_CONTAINER(node, gw_gossip, in_comm));
}
