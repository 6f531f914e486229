/* The parts of the algorithms with a server that need no other rank. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/trainer/data_folder.h"
#include "trainer/data/client_map.h"
#include "trainer/federated/merge.h"
#include "trainer/federated/tau_client.h"
#include "trainer/federated/tau_control.h"

static const struct tau_settings usual = {
    .budget = 15, .step_cost = 0.013, .round_cost = 0.13, .phi = 0.025, .tau_max = 100};

/* After a first round, which gives the costs. */
static struct tau_control control_at(const struct tau_settings *settings, uint64_t fixed,
                                     uint64_t tau)
{
    struct tau_control control = tau_control_start(settings, 0.01, fixed);
    tau_control_advance(&control, &(struct tau_round){.estimates = {NAN, NAN, NAN}});
    control.tau = tau;
    return control;
}

static void the_controller_minimises_the_bound(void **state)
{
    (void)state;
    static const struct {
        struct tau_estimates estimates;
        uint64_t tau;
        double gap_at_10;
        uint64_t next;
    } rows[] = {
        {{10, 0.5, 0.5}, 1, 7.779577, 10}, {{10, 0.5, 0.5}, 10, 7.779577, 14},
        {{10, 3, 2}, 10, 16.296071, 6},    {{30, 3, 2}, 10, 33.655043, 4},
        {{1e-5, 0, 0}, 10, 7.000067, 100}, {{1e300, 3, 2}, 10, INFINITY, 1},
    };
    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        struct tau_control control = control_at(&usual, TAU_ADAPTIVE, rows[i].tau);
        tau_control_advance(&control, &(struct tau_round){.estimates = rows[i].estimates});
        double gap = tau_control_gap(&control, 10);
        assert_true(gap == rows[i].gap_at_10 || fabs(gap - rows[i].gap_at_10) < 1e-6);
        assert_int_equal(control.tau, rows[i].next);
    }
}

static void estimates_are_smoothed(void **state)
{
    (void)state;
    struct tau_settings settings = usual;
    settings.smoothing = 0.75;
    struct tau_control control = control_at(&settings, TAU_ADAPTIVE, 1);
    tau_control_advance(&control, &(struct tau_round){.estimates = {8, 4, 2}});
    tau_control_advance(&control, &(struct tau_round){.estimates = {16, NAN, 6}});
    assert_true(control.estimates.beta == 10 && control.estimates.delta == 4 &&
                control.estimates.rho == 3);
}

static void an_overflow_costs_one_round_of_one_step(void **state)
{
    (void)state;
    struct tau_control control = control_at(&usual, 7, 7);
    tau_control_advance(&control, &(struct tau_round){.overflowed = true});
    assert_int_equal(control.tau, 1);
    tau_control_advance(&control, &(struct tau_round){0});
    assert_int_equal(control.tau, 7);
}

static void measured_costs_fit_the_budget(void **state)
{
    (void)state;
    struct tau_settings settings = {.budget = 20, .step_cost = NAN, .round_cost = NAN};
    struct tau_control control = tau_control_start(&settings, 0.01, 8);
    static const uint64_t taus[] = {8, 8, 8, 5, 1};
    for (size_t i = 0; i < sizeof taus / sizeof taus[0]; i++) {
        assert_int_not_equal(control.stage, TAU_DONE);
        assert_int_equal(control.tau, taus[i]);
        double local = 0.5 * (double)control.tau;
        tau_control_advance(&control,
                            &(struct tau_round){.seconds = local + 1, .local_seconds = local});
    }
    assert_int_equal(control.stage, TAU_DONE);
    assert_true(control.spent == 20);
}

/* ---- Minibatches ---- */

enum {
    SAMPLES = 200,
    BATCH = 2,
};

/* A sample's one feature is its number. Each new batch that the model sees gets the next letter. */
static struct {
    __typeof__(((struct model *)NULL)->forward) forward;
    float batches[26][BATCH];
    size_t count;
    char seen[64];
} spy;

static float *spy_forward(struct model *model, const float *parameters, const float *inputs,
                          size_t count)
{
    assert_int_equal(count, BATCH);
    size_t known = 0;
    while (known < spy.count &&
           (spy.batches[known][0] != inputs[0] || spy.batches[known][1] != inputs[1]))
        known++;
    if (known == spy.count)
        memcpy(spy.batches[spy.count++], inputs, sizeof spy.batches[0]);
    spy.seen[strlen(spy.seen)] = (char)('a' + known);
    return spy.forward(model, parameters, inputs, count);
}

static void open_spied_worker(struct worker *worker)
{
    struct samples training = {
        .count = SAMPLES, .values = malloc(SAMPLES), .labels = calloc(SAMPLES, 1)};
    for (int i = 0; training.values && i < SAMPLES; i++)
        ((uint8_t *)training.values)[i] = (uint8_t)i;
    *worker = (struct worker){
        .data = {
            .features = 1, .training = training, .mean = calloc(1, sizeof(float)), .scale = 1}};
    struct failure failure;
    struct model_shape shape = worker_shape(&worker->data, (struct hidden_layers){0});
    assert_int_equal(svm_create(&shape, &worker->model, &failure), 0);
    assert_int_equal(worker_open(worker, &failure), 0);
    memset(&spy, 0, sizeof spy);
    spy.forward = worker->model->forward;
    worker->model->forward = spy_forward;
    worker->sgd.learning_rate = 1e-5f;
    assert_true(worker_take_share(worker, NULL, 0, BATCH, (struct random){1}));
}

/* `taus` has a digit for each round, and a star where the round before started from the best. */
static void assert_batches(struct tau_run run, const char *taus, const char *expected)
{
    struct worker worker;
    struct tau_client client = {0};
    struct failure failure;
    open_spied_worker(&worker);
    assert_int_equal(tau_client_start(&client, &worker, run, &failure), 0);
    for (const char *tau = taus; *tau; tau++) {
        if (*tau == '*') {
            tau_client_keep(&client, &worker, NULL);
            continue;
        }
        struct tau_answer answer = tau_client_round(&client, &worker, (uint64_t)(*tau - '0'));
        assert_int_equal(answer.has_estimates, run.estimates && tau > taus);
        spy.seen[strlen(spy.seen)] = ' ';
    }
    assert_string_equal(spy.seen, expected);
    tau_client_close(&client);
    worker_close(&worker);
}

/* A round's last letter is the extra gradient at its end. */
static void a_round_starts_on_the_last_batch(void **state)
{
    (void)state;
    assert_batches((struct tau_run){true, 3}, "323", "abcc cdd deff ");
}

static void single_steps_wear_a_batch_out(void **state)
{
    (void)state;
    assert_batches((struct tau_run){true, 3}, "1111111", "aa aa aa bb bb bb cc ");
    assert_batches((struct tau_run){true, 3}, "2111", "abb bb bb cc ");
    assert_batches((struct tau_run){true, 3}, "1112", "aa aa aa abb ");
    assert_batches((struct tau_run){true, 1}, "111", "aa bb cc ");
}

static void a_fixed_tau_reuses_no_batch(void **state)
{
    (void)state;
    assert_batches((struct tau_run){false, 3}, "2112", "ab c d ef ");
}

static void the_best_model_is_scored_on_the_first_batch(void **state)
{
    (void)state;
    assert_batches((struct tau_run){false, 3}, "2*22", "ab ccd eef ");
}

static void a_pass_takes_each_sample_of_the_share_once(void **state)
{
    (void)state;
    struct worker worker;
    open_spied_worker(&worker);
    uint32_t share[] = {3, 5, 7, 11, 13, 17};
    assert_true(worker_take_share(&worker, share, 6, 2, (struct random){1}));
    for (int pass = 0; pass < 3; pass++) {
        uint32_t product = 1;
        for (int batch = 0; batch < 3; batch++) {
            worker_draw(&worker);
            product *= worker.share.batch.indices[0] * worker.share.batch.indices[1];
        }
        assert_int_equal(product, 3 * 5 * 7 * 11 * 13 * 17);
    }
    share[5] = SAMPLES;
    assert_false(worker_take_share(&worker, share, 6, 2, (struct random){1}));
    worker_close(&worker);
}

/* ---- Merging and dealing ---- */

static void the_sum_of_changes_has_no_order(void **state)
{
    (void)state;
    enum {
        CLIENTS = 300,
    };
    float changes[CLIENTS];
    struct random random = {1};
    for (int i = 0; i < CLIENTS; i++)
        changes[i] = random_signed(&random);
    struct merge merge;
    double sums[2];
    assert_true(merge_open(&merge, &(struct federated_settings){.server_rate = 1}, 1, false));
    for (int backwards = 0; backwards < 2; backwards++) {
        merge_begin(&merge, 99991);
        for (int i = 0; i < CLIENTS; i++) {
            int client = backwards ? CLIENTS - 1 - i : i;
            assert_true(merge_add(&merge, &changes[client], client + 1));
        }
        assert_false(merge_add(&merge, &(float){INFINITY}, 1));
        sums[backwards] = merge.sum[0];
    }
    assert_true(sums[0] == sums[1] && sums[0] != 0);
    merge_close(&merge);
}

static void assert_mixed(size_t ranks, const uint32_t *expected)
{
    static const uint8_t labels[] = {1, 1, 2, 2, 1, 3, 4, 4, 3, 3};
    uint32_t owners[sizeof labels];
    struct deal deal = {
        {.kind = PARTITION_MIXED}, .ranks = ranks, .labels = labels, .count = sizeof labels};
    assert_true(partition_deal(&deal, owners, &(struct share_range){0}));
    assert_memory_equal(owners, expected, sizeof owners);
}

static void mixed_suits_any_number_of_ranks(void **state)
{
    (void)state;
    assert_mixed(1, (uint32_t[10]){0});
    assert_mixed(3, (uint32_t[]){0, 1, 0, 1, 0, 2, 2, 2, 2, 2});
    assert_mixed(7, (uint32_t[]){0, 1, 4, 5, 0, 2, 3, 3, 6, 2});
}

static int read_map(const char *text, size_t samples, struct client_map *map,
                    struct failure *failure)
{
    save_bytes("map.csv", text, strlen(text));
    return client_map_read(map, "map.csv", samples, false, failure);
}

static void a_map_numbers_clients_by_first_appearance(void **state)
{
    (void)state;
    struct client_map map;
    struct failure failure;
    assert_int_equal(read_map("# id,label\r\n9,0\r\n\"a,b\",1\r\n9,1\r\n09,0", 4, &map, &failure),
                     0);
    assert_int_equal(map.clients, 3);
    assert_memory_equal(map.owners, ((uint32_t[]){0, 1, 0, 2}), 4 * sizeof(uint32_t));
    free(map.owners);

    static const char *const saved[] = {
        "\"client_id\",\"label\"\n\"a\",0\n\"b\",1\n",
        "\"id\";\"label\"\na;0\nb;0\n",
        "label\tClient_ID\n0\ta\n0\tb\n",
        "c\na\n# a remark\nb\n",
        "# a title\nclient_id,label\n\"#1\",0\nb,1\n",
    };
    for (size_t i = 0; i < sizeof saved / sizeof saved[0]; i++) {
        if (read_map(saved[i], 2, &map, &failure) < 0)
            fail_msg("%s", failure.text);
        assert_int_equal(map.clients, 2);
        free(map.owners);
    }

    static const char *const refused[][2] = {
        {"id\n#1\na\nb\n", "line 2: this could be a comment"},
        {",id\n0,a\n1,a\n", "may be row numbers"},
        {"", "has 0 rows"},
        {"id\na\n", "has 1 rows"},
        {"id\na\nb\nc\n", "line 4: there are only 2"},
        {"id,label\na,0\n,1\n", "line 3: column 1 is empty"},
        {"title\nid;label\na;0\n", "another separator"},
        {"id\na\n\"b\n", "never closed"},
    };
    for (size_t i = 0; i < sizeof refused / sizeof refused[0]; i++) {
        assert_true(read_map(refused[i][0], 2, &map, &failure) < 0);
        if (!strstr(failure.text, refused[i][1]))
            fail_msg("no '%s' in: %s", refused[i][1], failure.text);
        free(map.owners);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_controller_minimises_the_bound),
        cmocka_unit_test(estimates_are_smoothed),
        cmocka_unit_test(an_overflow_costs_one_round_of_one_step),
        cmocka_unit_test(measured_costs_fit_the_budget),
        cmocka_unit_test(a_round_starts_on_the_last_batch),
        cmocka_unit_test(single_steps_wear_a_batch_out),
        cmocka_unit_test(a_fixed_tau_reuses_no_batch),
        cmocka_unit_test(the_best_model_is_scored_on_the_first_batch),
        cmocka_unit_test(a_pass_takes_each_sample_of_the_share_once),
        cmocka_unit_test(the_sum_of_changes_has_no_order),
        cmocka_unit_test(mixed_suits_any_number_of_ranks),
        IN_A_FOLDER(a_map_numbers_clients_by_first_appearance),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
