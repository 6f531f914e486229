/* A rank of our own sends a store frames that no correct one would. Both ranks are threads. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "engine/core/progress.h"
#include "engine/store/store.h"

enum {
    SHARD_ROWS = 4,
    WIDTH = 2,
    ROW_BYTES = WIDTH * sizeof(float),
};

struct end {
    int rank;
    gw_comm *comm;
    gw_store *store;
    int error;
};

static pthread_barrier_t barrier;
static const void *offered[2];

static int trade(void *context, const void *mine, void *all, size_t bytes)
{
    offered[((struct end *)context)->rank] = mine;
    pthread_barrier_wait(&barrier);
    for (size_t rank = 0; rank < 2; rank++)
        memcpy((char *)all + rank * bytes, offered[rank], bytes);
    pthread_barrier_wait(&barrier);
    return 0;
}

static void *open_end(void *argument)
{
    struct end *end = argument;
    gw_config *config;
    gw_config_new(&config);
    gw_config_set(config, "GW_RANK", end->rank ? "1" : "0");
    gw_config_set(config, "GW_SIZE", "2");
    gw_config_set(config, "GW_KEY", "store frames");
    gw_config_set(config, "GW_DRIVER", "shm");
    gw_config_set(config, "GW_OP_TIMEOUT", "20");
    gw_config_set_allgather(config, trade, end);
    gw_table_options table = {sizeof table, "t", 2 * SHARD_ROWS, WIDTH, .type = GW_F32};
    if (!(end->error = gw_open(config, &end->comm)) &&
        !(end->error = gw_store_open(end->comm, GW_STORE_SERVER | GW_STORE_CLIENT, &end->store)))
        end->error = gw_store_create(end->store, &table);
    gw_config_free(config);
    return NULL;
}

struct forgery {
    const char *complaint;
    struct gw_header header;
    size_t bytes;
    uint64_t word;   /* all through the payload */
    bool asked;      /* it answers a pull of one row */
    unsigned frames; /* after the first, numbered on */
};

#define PULL(...) .header = {.kind = GW_FRAME_PULL, __VA_ARGS__}
#define PUSH(...) .header = {.kind = GW_FRAME_PUSH, .credit = 1, .flow = WIDTH, __VA_ARGS__}
#define ROWS(...) .header = {.kind = GW_FRAME_ROWS, __VA_ARGS__}

static const struct forgery forgeries[] = {
    {"without rows", PULL(.flow = WIDTH)},
    {"window", PULL(.sequence = 1, .credit = 1, .flow = WIDTH), .bytes = 8},
    {"window", PULL(.credit = 1, .flow = WIDTH), .bytes = 8, .frames = GW_STORE_WINDOW},
    {"does not fit", PULL(.credit = 1, .flow = WIDTH), .bytes = 8, SHARD_ROWS},
    {"does not fit", PULL(.credit = 2, .flow = WIDTH), .bytes = 8},
    {"does not fit", PULL(.credit = GW_PIECE_ROWS + 1, .flow = WIDTH),
     .bytes = (GW_PIECE_ROWS + 1) * 8},
    {"does not fit", PULL(.credit = 1, .flow = WIDTH + 1), .bytes = 8},
    {"does not fit", PULL(.credit = 1, .flow = WIDTH, .offset = UINT64_MAX), .bytes = 8},
    {"does not fit", PULL(.credit = 1, .flow = WIDTH, .type = GW_PLANE_SUMS), .bytes = 8},
    {"does not fit", PUSH(.operation = GW_UPDATE_ADD), .bytes = ROW_BYTES + 8, UINT64_MAX},
    {"does not fit", PUSH(.operation = GW_UPDATE_ADD), .bytes = ROW_BYTES + 7, 1},
    {"does not fit", PUSH(.operation = GW_UPDATE_ADAGRAD), .bytes = ROW_BYTES + 8, 1},
    {"does not fit", PUSH(.operation = GW_UPDATE_CALLBACK), .bytes = ROW_BYTES + 8, 1},
    {"does not fit", PUSH(.operation = 200), .bytes = ROW_BYTES + 8, 1},
    {"not asked for", ROWS(.sequence = 0), .bytes = ROW_BYTES},
    {"not asked for", ROWS(.sequence = 1), .bytes = ROW_BYTES, .asked = true},
    {"wrong length", ROWS(.sequence = 0), .bytes = ROW_BYTES + 1, 1, .asked = true},
    {"unknown refusal", ROWS(.operation = GW_REFUSED_TABLE), .asked = true},
};

struct scene {
    struct end ends[2];
    const struct forgery *forgery;
    gw_store_request *pull;
    float pulled[2 * WIDTH];
};

static void forge(struct gw_lane *lane, void *argument)
{
    static uint64_t payload[GW_PAYLOAD_MAX / 8];
    const struct scene *scene = argument;
    for (size_t i = 0; i < sizeof payload / 8; i++)
        payload[i] = scene->forgery->word;
    struct gw_header header = scene->forgery->header;
    header.channel = scene->ends[1].store->comm->context;
    for (unsigned i = 0; i <= scene->forgery->frames; i++, header.sequence++)
        gw_peer_send(gw_peer_of(lane, 0), &header, payload, scene->forgery->bytes, NULL);
}

/* While the victim's lane is held, it can serve none of them before it has them all. */
static void forge_at_once(struct gw_lane *victim, void *argument)
{
    struct scene *scene = argument;
    gw_progress_call(scene->ends[1].store->lane, forge, scene);
    while (gw_lane_poll(victim))
        continue;
}

static void play(struct scene *scene)
{
    struct end *victim = &scene->ends[0], *forger = &scene->ends[1];
    /* Or it would give answers of its own, and object to the victim's. */
    gw_progress_call(forger->store->lane, gw_store_detach, forger->store);
    gw_rows theirs = {"t", &(int64_t){SHARD_ROWS}, 1, WIDTH, GW_F32};
    if (scene->forgery->asked) {
        assert_int_equal(gw_store_ipull(victim->store, &theirs, scene->pulled, &scene->pull), 0);
        /* It is sent once a later message has been. */
        assert_int_equal(gw_send(victim->comm, 1, 1, NULL, 0), 0);
    }
    gw_progress_call(victim->store->lane, forge_at_once, scene);

    assert_int_equal(gw_recv(victim->comm, 1, 1, NULL, 0, NULL), -ECONNRESET);
    if (!strstr(gw_last_error(), scene->forgery->complaint) || !strstr(gw_last_error(), "rank 1"))
        fail_msg("forgery %td: %s", scene->forgery - forgeries, gw_last_error());
    if (scene->pull)
        assert_int_equal(gw_store_wait(&scene->pull, GW_DEFAULT_TIMEOUT), -ECONNRESET);

    static const float zeros[SHARD_ROWS * WIDTH];
    float own[SHARD_ROWS * WIDTH];
    gw_rows ours = {"t", (int64_t[]){0, 1, 2, 3}, SHARD_ROWS, WIDTH, GW_F32};
    assert_int_equal(gw_store_pull(victim->store, &ours, own), 0);
    assert_memory_equal(own, zeros, sizeof own);
    assert_memory_equal(scene->pulled, zeros, sizeof scene->pulled);
}

static void each_cuts_the_link_and_changes_nothing(void **state)
{
    (void)state;
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0; i < sizeof forgeries / sizeof forgeries[0]; i++) {
        struct scene scene = {.ends = {{.rank = 0}, {.rank = 1}}, .forgery = &forgeries[i]};
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, open_end, &scene.ends[1]), 0);
        open_end(&scene.ends[0]);
        pthread_join(thread, NULL);
        assert_true(scene.ends[0].error == 0 && scene.ends[1].error == 0);
        play(&scene);
        assert_int_equal(gw_store_close(scene.ends[0].store), -ECONNRESET);
        assert_int_equal(gw_close(scene.ends[0].comm), 0);
        /* Its store is off the lane, and cannot finish. */
        scene.ends[1].store->has_finished = true;
        gw_store_close(scene.ends[1].store);
        gw_close(scene.ends[1].comm);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_cuts_the_link_and_changes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
