/* Putting a handle's settings into words, for ranks that disagree on them. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/collective/collective.h"
#include "engine/gossip/gossip.h"

#define NO_TENSOR SIZE_MAX

struct sample {
    uint64_t value;
    uint32_t unused;
    int32_t error;
};

struct description {
    uint64_t graph;
    char text[GW_DESCRIPTION_MAX];
    int32_t error;
};

static_assert(sizeof(struct description) == 12 + GW_DESCRIPTION_MAX, "the error comes last");

uint64_t gw_gossip_hash(uint64_t earlier, const void *data, size_t bytes)
{
    uint8_t key[crypto_shorthash_KEYBYTES] = {0};
    uint64_t hash;
    memcpy(key, &earlier, sizeof earlier);
    crypto_shorthash((uint8_t *)&hash, data, bytes, key);
    return hash;
}

uint64_t gw_gossip_hash_layers(const gw_gossip *gossip, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < gw_min(count, gossip->layer_count); i++) {
        const struct gw_layer *layer = &gossip->layers[i];
        uint64_t shape[] = {layer->count, layer->type};
        hash = gw_gossip_hash(hash, shape, sizeof shape);
        hash = gw_gossip_hash(hash, layer->codec.name, strlen(layer->codec.name));
        hash = gw_gossip_hash(hash, layer->method->name, strlen(layer->method->name));
    }
    return hash;
}

static void describe(const gw_gossip *gossip, const gw_gossip_options *options, size_t index,
                     char text[GW_DESCRIPTION_MAX])
{
    char name[48] = "", tensor[96] = "missing", tensors[160];
    size_t shown = gossip->layer_count == 1 ? 0 : index;
    if (shown < gossip->layer_count)
        snprintf(tensor, sizeof tensor, "%zu x %s with codec %s", gossip->layers[shown].count,
                 gw_type_name(gossip->layers[shown].type), gossip->layers[shown].codec.name);
    if (gossip->layer_count == 1)
        snprintf(tensors, sizeof tensors, "%s", tensor);
    else if (index != NO_TENSOR)
        snprintf(tensors, sizeof tensors, "%zu tensors, of which tensor %zu is %s",
                 gossip->layer_count, index, tensor);
    else
        snprintf(tensors, sizeof tensors,
                 "%zu tensors of %zu elements, whose counts, types and codecs hash to %04x",
                 gossip->layer_count, gossip->count,
                 (uint16_t)gw_gossip_hash_layers(gossip, SIZE_MAX));
    if (*options->name)
        snprintf(name, sizeof name, "\"%.32s\": ", options->name);
    /* Paths differ at their ends. */
    size_t length = strlen(options->graph), cut = length > 40 ? length - 37 : 0;
    snprintf(text, GW_DESCRIPTION_MAX, "%s%s (graph %s%s, method %s, step %g, seed %llu%s%s)", name,
             tensors, cut ? "..." : "", options->graph + cut, options->method, options->step,
             (unsigned long long)gossip->seed, gossip->push_sum ? ", push-sum" : "",
             gossip->deadline ? ", a deadline" : "");
}

void gw_gossip_describe(gw_gossip *gossip, const gw_gossip_options *options)
{
    describe(gossip, options, NO_TENSOR, gossip->description);
}

static int gather(gw_comm *comm, uint64_t value, struct sample *all)
{
    struct sample ours = {.value = value};
    return gw_collectives_agree(comm, GW_OPERATION_AGREE, &ours, all, sizeof ours, 0);
}

/* -1 if all have this rank's value. */
static int first_to_differ(const gw_comm *comm, const struct sample *all)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (all[rank].value != all[comm->rank].value)
            return rank;
    return -1;
}

/* Bisects for the first tensor on which any ranks differ. If there is one, `*other` is such a rank.
 */
static int find_odd_tensor(const gw_gossip *gossip, struct sample *all, size_t *index, int *other)
{
    gw_comm *comm = gossip->comm;
    int error = gather(comm, gossip->layer_count, all);
    size_t low = 0, high = 0;
    for (int rank = 0; !error && rank < comm->size; rank++)
        high = gw_max(high, all[rank].value);
    while (!error && low < high) {
        size_t middle = low + (high - low) / 2;
        error = gather(comm, gw_gossip_hash_layers(gossip, middle + 1), all);
        int differing = first_to_differ(comm, all);
        if (differing < 0) {
            low = middle + 1;
        } else {
            *index = high = middle;
            *other = differing;
        }
    }
    return error;
}

static int show_both(const gw_comm *comm, const struct description *ours,
                     struct description *theirs, int other)
{
    char remedy[96] = "give all the same";
    theirs->text[sizeof theirs->text - 1] = '\0';
    if (theirs->graph != ours->graph)
        snprintf(remedy, sizeof remedy,
                 "these are different graphs, with the hashes %04x and %04x, so give all the same",
                 (uint16_t)ours->graph, (uint16_t)theirs->graph);
    return gw_fail(-EPROTO, "rank %d gave gw_gossip_open %s, but rank %d gave %s; %s",
                   comm->world->rank, ours->text, gw_world_rank(comm, other), theirs->text, remedy);
}

int gw_gossip_explain(const gw_gossip *gossip, const gw_gossip_options *options, int other)
{
    gw_comm *comm = gossip->comm;
    struct sample *samples = calloc((size_t)comm->size, sizeof *samples);
    struct description *all = calloc((size_t)comm->size, sizeof *all);
    struct description ours = {.graph = gossip->graph.digest};
    size_t index = NO_TENSOR;
    int error = -ENOMEM;
    if (samples && all)
        error = find_odd_tensor(gossip, samples, &index, &other);
    else
        gw_fail_system(ENOMEM, "open a gossip handle");
    describe(gossip, options, index, ours.text);
    if (!error)
        error = gw_collectives_agree(comm, GW_OPERATION_AGREE, &ours, all, sizeof ours, 0);
    if (!error)
        error = show_both(comm, &ours, &all[other], other);
    free(samples);
    free(all);
    return error;
}
