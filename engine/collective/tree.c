/*
 * What disseminate.c does, for many ranks, with at most five peers each however many there are. The
 * inputs go up a tree to rank 0, and the result comes down. A subtree is a run of ranks with its
 * root first, so the inputs arrive in rank order.
 */
#include <string.h>

#include "engine/collective/steps.h"
#include "proto/codec/codec.h"

enum {
    /* Up and down then take as many hops as a dissemination. */
    CHILDREN_MAX = 4
};

struct subtree {
    int root, end;
};

/* Empty if there are fewer children. */
static struct subtree child_of(struct subtree tree, size_t index)
{
    size_t below = (size_t)(tree.end - tree.root - 1);
    size_t share = (below + CHILDREN_MAX - 1) / CHILDREN_MAX;
    return (struct subtree){tree.root + 1 + (int)gw_min(index * share, below),
                            tree.root + 1 + (int)gw_min((index + 1) * share, below)};
}

static size_t ranks_in(struct subtree tree)
{
    return (size_t)(tree.end - tree.root);
}

/* Rank 0 has the parent -1. */
static struct subtree find_own(const gw_comm *comm, int *parent)
{
    struct subtree tree = {0, comm->size};
    for (*parent = -1; tree.root != comm->rank;) {
        size_t index = 0;
        while (child_of(tree, index).end <= comm->rank)
            index++;
        *parent = tree.root;
        tree = child_of(tree, index);
    }
    return tree;
}

struct node {
    struct gw_channel *channel;
    const struct gw_job *job;
    struct subtree tree;
    int parent;
    size_t input_bytes, result_bytes;
    struct gw_slot *inputs; /* of its subtree */
};

/* Each of these returns whether its stage is over. */

static bool hear_child(const struct node *node, struct subtree child)
{
    if (ranks_in(child) == 0)
        return true;
    struct gw_stream *stream = gw_part_stream(node->channel, child.root, GW_FLOW_MAIN);
    const struct gw_shard *shard =
        gw_part_expect(stream, (size_t)child.root, ranks_in(child) * node->input_bytes);
    if (!shard)
        return false;
    if (shard->bytes > 0)
        memcpy(node->inputs->buffer.data +
                   (size_t)(child.root - node->tree.root) * node->input_bytes,
               shard->data, shard->bytes);
    gw_part_consume(stream);
    return true;
}

static void produce(const struct node *node)
{
    const struct gw_job *job = node->job;
    const uint8_t *inputs = node->inputs->buffer.data;
    if (job->header.operation != GW_OPERATION_ALLREDUCE) {
        memcpy(job->out, inputs, node->result_bytes);
        return;
    }
    for (size_t rank = 0; rank < ranks_in(node->tree); rank++)
        node->channel->inputs[rank] = inputs + rank * node->input_bytes;
    gw_reduce(job->header.type, job->header.argument, job->out, node->channel->inputs,
              ranks_in(node->tree), job->header.total);
}

static bool pass_up(const struct node *node)
{
    size_t bytes = ranks_in(node->tree) * node->input_bytes;
    if (bytes > 0)
        memcpy(node->inputs->buffer.data, node->job->in, node->input_bytes);
    if (node->parent < 0) {
        if (bytes > 0)
            produce(node);
        return true;
    }
    struct gw_stream *stream = gw_part_stream(node->channel, node->parent, GW_FLOW_MAIN);
    if (!gw_part_can_send(stream))
        return false;
    struct gw_header header = node->job->header;
    header.offset = (size_t)node->tree.root;
    gw_stream_send(stream, header, node->inputs->buffer.data, bytes,
                   bytes > GW_COPY_MAX ? &node->inputs->loan : NULL);
    return true;
}

static bool take_result(const struct node *node)
{
    if (node->parent < 0)
        return true;
    struct gw_stream *stream = gw_part_stream(node->channel, node->parent, GW_FLOW_RESULTS);
    if (!gw_part_expect(stream, 0, node->result_bytes))
        return false;
    if (node->result_bytes > 0)
        gw_part_copy_out(stream, node->job->out);
    else
        gw_part_consume(stream);
    return true;
}

static bool pass_down(const struct node *node)
{
    struct gw_stream **children = node->channel->targets;
    size_t count = 0;
    for (; count < CHILDREN_MAX && ranks_in(child_of(node->tree, count)) > 0; count++) {
        children[count] =
            gw_part_stream(node->channel, child_of(node->tree, count).root, GW_FLOW_RESULTS);
        if (!gw_part_can_send(children[count]))
            return false;
    }
    if (count > 0)
        gw_part_send(children, count, 0, node->job->out, node->result_bytes);
    return true;
}

/* The first stages are the children. */
enum stage {
    PASSING_UP = CHILDREN_MAX,
    TAKING_RESULT,
    PASSING_DOWN,
    STAGES,
};

static bool run_stage(const struct node *node, size_t stage)
{
    switch (stage) {
    case PASSING_UP:
        return pass_up(node);
    case TAKING_RESULT:
        return take_result(node);
    case PASSING_DOWN:
        return pass_down(node);
    default:
        return hear_child(node, child_of(node->tree, stage));
    }
}

bool gw_tree_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const struct gw_job *job = part->job;
    bool has_greeted = gw_part_greet(channel);
    struct node node = {.channel = channel, .job = job, .inputs = gw_part_slot(channel, 0)};
    if (!node.inputs)
        return false;
    node.tree = find_own(channel->comm, &node.parent);
    node.input_bytes = node.result_bytes = job->header.total * job->element_bytes;
    if (job->header.operation != GW_OPERATION_ALLREDUCE)
        node.result_bytes *= (size_t)channel->comm->size;

    size_t *stage = &part->cursor, first = *stage;
    /* A shard that was taken back fails the part, and must not be passed on. */
    while (*stage < STAGES && !gw_channel_refuses(channel, job->header.sequence) &&
           run_stage(&node, *stage))
        ++*stage;
    part->over = has_greeted && *stage == STAGES;
    return *stage > first;
}
