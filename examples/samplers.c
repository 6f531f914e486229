/*
 * Samplers feed trainers, as in a graph neural network. Each sampler draws a few neighbours for its
 * share of a graph's nodes, and streams them in batches. The trainers fit a model that predicts a
 * node's label from the mean feature of its neighbours, and average it after each epoch.
 *
 *   cc samplers.c -o samplers $(pkg-config --cflags --libs gradwire)
 *   gradwire run -n 5 -- ./samplers        # 2 trainers and 3 samplers
 */
#include <gradwire/gradwire.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NODES = 6000,
    DEGREE = 10,
    FANOUT = 4,
    BATCH = 64,
    EPOCHS = 3,
    BATCH_TAG = 1,
};

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "samplers: %s\n", gw_last_error());
        exit(EXIT_FAILURE);
    }
}

/* The graph has five communities, and its edges stay within them. */
static int64_t neighbour_of(int64_t node, int64_t which)
{
    return (node + 5 * (which + 1)) % NODES;
}

static float feature_of(int64_t node)
{
    return (float)(node % 5 - 2);
}

static float label_of(int64_t node)
{
    return 3 * feature_of(node) + 1;
}

static void send_batch(gw_outbox *outbox, int trainer, uint64_t epoch, int64_t first)
{
    size_t count = NODES - first < BATCH ? (size_t)(NODES - first) : BATCH;
    float labels[BATCH];
    int64_t neighbours[BATCH][FANOUT];
    for (size_t i = 0; i < count; i++) {
        int64_t node = first + (int64_t)i;
        labels[i] = label_of(node);
        for (int64_t j = 0; j < FANOUT; j++)
            neighbours[i][j] = neighbour_of(node, (node + (int64_t)epoch + 3 * j) % DEGREE);
    }
    gw_array arrays[] = {
        {.name = "labels", .type = GW_F32, .dimensions = 1, .shape = {count}, .data = labels},
        {.name = "neighbours",
         .type = GW_I64,
         .dimensions = 2,
         .shape = {count, FANOUT},
         .data = neighbours},
    };
    /* This returns at once, unless the trainer has fallen far behind. */
    check(gw_outbox_send(outbox, trainer, &(gw_parcel){"batch", epoch, arrays, 2},
                         GW_DEFAULT_TIMEOUT));
}

static void sample(gw_comm *comm, const gw_box_options *trainers, int share, int shares)
{
    gw_outbox *outbox;
    check(gw_outbox_open(comm, BATCH_TAG, trainers, &outbox));
    size_t sent = 0;
    for (uint64_t epoch = 0; epoch < EPOCHS; epoch++) {
        for (int64_t first = share * BATCH; first < NODES; first += shares * BATCH)
            send_batch(outbox, trainers->peers[sent++ % trainers->peer_count], epoch, first);
        check(gw_outbox_end_epoch(outbox, epoch, GW_DEFAULT_TIMEOUT));
    }
    check(gw_outbox_close(outbox, GW_DEFAULT_TIMEOUT));
}

/* Returns the number of nodes. The arrays are read where they arrived. */
static int64_t learn(const gw_delivery *batch, float model[2])
{
    gw_array labels, neighbours;
    check(gw_delivery_find(batch, "labels", GW_F32, &labels));
    check(gw_delivery_find(batch, "neighbours", GW_I64, &neighbours));
    const int64_t *ids = neighbours.data;
    size_t fanout = neighbours.shape[1];
    for (size_t i = 0; i < labels.count; i++) {
        float mean = 0;
        for (size_t j = 0; j < fanout; j++)
            mean += feature_of(ids[i * fanout + j]) / (float)fanout;
        float error = model[0] * mean + model[1] - ((const float *)labels.data)[i];
        model[0] -= 0.05F * error * mean;
        model[1] -= 0.05F * error;
    }
    return (int64_t)labels.count;
}

static void train(gw_comm *comm, const gw_box_options *samplers, gw_comm *trainers)
{
    gw_inbox *inbox;
    check(gw_inbox_open(comm, BATCH_TAG, samplers, &inbox));
    float model[2] = {0};
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        int64_t nodes = 0;
        for (;;) {
            gw_delivery got;
            check(gw_inbox_next(inbox, GW_ANY_PEER, GW_DEFAULT_TIMEOUT, &got));
            if (got.event == GW_EVENT_EPOCH_END)
                break;
            if (got.event == GW_EVENT_PARCEL)
                nodes += learn(&got, model);
            if (got.event == GW_EVENT_DIED)
                fprintf(stderr, "samplers: going on without rank %d\n", got.sender);
            gw_delivery_release(&got);
        }
        check(gw_allreduce(trainers, model, model, 2, GW_F32, GW_MEAN));
        check(gw_allreduce(trainers, &nodes, &nodes, 1, GW_I64, GW_SUM));
        if (gw_rank(trainers) == 0)
            printf("epoch %d: %d nodes, label = %.2f x + %.2f\n", epoch, (int)nodes, model[0],
                   model[1]);
    }
    gw_inbox_close(inbox);
}

int main(void)
{
    gw_comm *comm, *trainers;
    check(gw_open(NULL, &comm));
    int rank = gw_rank(comm), size = gw_size(comm), trainer_count = size / 2;
    int *ranks = malloc((size_t)size * sizeof *ranks);
    if (size < 2 || !ranks) {
        fprintf(stderr, "samplers: %s\n", ranks ? "start two ranks or more" : "out of memory");
        exit(EXIT_FAILURE);
    }
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    check(gw_split(comm, rank < trainer_count ? 0 : GW_NO_GROUP, rank, &trainers));

    gw_box_options other_side = GW_BOX_OPTIONS;
    other_side.peers = trainers ? ranks + trainer_count : ranks;
    other_side.peer_count = (size_t)(trainers ? size - trainer_count : trainer_count);
    if (trainers)
        train(comm, &other_side, trainers);
    else
        sample(comm, &other_side, rank - trainer_count, size - trainer_count);

    free(ranks);
    check(gw_close(trainers));
    check(gw_close(comm));
    return EXIT_SUCCESS;
}
