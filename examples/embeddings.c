/*
 * Sparse embedding training on the key-value store. Users and items each have a row, and a rating
 * is the dot product of two rows. A step pulls only the rows of its batch, and pushes their
 * gradients; the servers apply Adagrad. Every rank is both a server and a trainer.
 *
 *   cc embeddings.c -o embeddings $(pkg-config --cflags --libs gradwire) -lm
 *   gradwire run -n 4 -- ./embeddings [FILE]
 *
 * With a FILE, the table starts from it if it exists, and is saved to it.
 */
#include <gradwire/gradwire.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    USERS = 2000, /* the items' rows follow theirs */
    ITEMS = 500,
    WIDTH = 16,
    BATCH = 256,
    STEPS = 1200, /* of all ranks together */
};

struct batch {
    int64_t ids[BATCH][2]; /* a user and an item */
    float rows[BATCH][2][WIDTH];
};

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "embeddings: %s\n", gw_last_error());
        exit(EXIT_FAILURE);
    }
}

/* In place of a data set: users like the items whose hidden angle is near their own. */
static float rating(const int64_t pair[2])
{
    return cosf((float)pair[0] - 3 * (float)pair[1]);
}

static gw_rows rows_of(const struct batch *batch)
{
    return (gw_rows){"embeddings", batch->ids[0], 2 * BATCH, WIDTH, GW_F32};
}

static void pull_a_batch(gw_store *store, unsigned short random[3], struct batch *batch)
{
    for (int i = 0; i < BATCH; i++) {
        batch->ids[i][0] = nrand48(random) % USERS;
        batch->ids[i][1] = USERS + nrand48(random) % ITEMS;
    }
    gw_rows rows = rows_of(batch);
    check(gw_store_pull(store, &rows, batch->rows));
}

/* Replace each row by its gradient, and return the mean squared error. */
static float differentiate(struct batch *batch)
{
    float squares = 0;
    for (int i = 0; i < BATCH; i++) {
        float *user = batch->rows[i][0], *item = batch->rows[i][1];
        float error = -rating(batch->ids[i]);
        for (int j = 0; j < WIDTH; j++)
            error += user[j] * item[j];
        for (int j = 0; j < WIDTH; j++) {
            float of_user = error * item[j];
            item[j] = error * user[j];
            user[j] = of_user;
        }
        squares += error * error;
    }
    return squares / BATCH;
}

static void train(gw_store *store, int rank, int steps)
{
    static struct batch batches[2];
    unsigned short random[3] = {1, (unsigned short)rank, 1};
    gw_store_request *push = NULL;
    for (int step = 0; step < steps; step++) {
        /* The last push may still be under way. This pull sees it all the same. */
        struct batch *batch = &batches[step % 2];
        pull_a_batch(store, random, batch);
        differentiate(batch);
        if (push)
            check(gw_store_wait(&push, GW_DEFAULT_TIMEOUT));
        gw_rows rows = rows_of(batch);
        check(gw_store_ipush(store, &rows, batch->rows, GW_UPDATE_ADAGRAD, 0.1, &push));
    }
    if (push)
        check(gw_store_wait(&push, GW_DEFAULT_TIMEOUT));
}

static void report(gw_store *store, const char *when)
{
    static struct batch batch;
    pull_a_batch(store, (unsigned short[]){2, 2, 2}, &batch);
    printf("the mean squared error %s training is %.4f\n", when, differentiate(&batch));
}

int main(int argc, char **argv)
{
    const char *file = argc > 1 ? argv[1] : NULL;
    gw_comm *comm;
    gw_store *store;
    check(gw_open(NULL, &comm));
    check(gw_store_open(comm, GW_STORE_SERVER | GW_STORE_CLIENT, &store));
    int rank = gw_rank(comm);

    gw_table_options table = GW_TABLE_OPTIONS;
    table.name = "embeddings";
    table.rows = USERS + ITEMS;
    table.width = WIDTH;
    table.sharding = GW_SHARD_HASH;
    table.init = GW_INIT_UNIFORM;
    table.low = -0.1;
    table.high = 0.1;
    table.adagrad = 1;
    check(gw_store_create(store, &table));

    if (rank == 0 && file && access(file, F_OK) == 0)
        check(gw_store_load(store, table.name, file));
    if (rank == 0)
        report(store, "before");
    check(gw_store_barrier(store));
    train(store, rank, STEPS / gw_size(comm));
    check(gw_store_barrier(store));
    if (rank == 0)
        report(store, "after");
    if (rank == 0 && file)
        check(gw_store_save(store, table.name, file));

    check(gw_store_close(store)); /* serves until every rank has come here */
    check(gw_close(comm));
    return EXIT_SUCCESS;
}
