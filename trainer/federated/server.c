#include "trainer/federated/server.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "trainer/clock.h"
#include "trainer/federated/worker.h"
#include "trainer/output/output.h"

/* For executors to take their last events. One that does not sees the server close. */
#define FAREWELL_SECONDS 1.0

enum {
    USUAL_CLIENTS = 100,
};

/* ---- Opening and closing ---- */

static int load(struct job *job)
{
    const struct train_settings *settings = job->settings;
    struct dataset_request request = {
        .path = settings->data,
        .label_column = settings->label_column,
        .training_limit = settings->training_limit,
        .test_limit = settings->test_limit,
        .seed = settings->seed,
        .ranks = 1,
        .uncentred = settings->model->uncentred,
        .labels_only = true,
    };
    int result = dataset_load(&job->data, &request, job->failure);
    struct model_shape shape = worker_shape(&job->data, settings->hidden);
    shape.batch = 1;
    if (result == 0)
        result = settings->model->create(&shape, &job->model, job->failure);
    if (result < 0)
        return result;
    job->plan = (struct train_plan){
        .ranks = gw_size(job->comm),
        .layout = job->model->layout,
        .parameters = job->model->parameters,
        .layers = &job->learner.layers,
        .data_origin = job->data.origin,
        .training_samples = job->data.training.total,
        .test_samples = job->data.test.total,
        .classes = job->data.classes,
        .batch = settings->batch,
    };
    return layers_make(&job->learner.layers, job->model, settings->exchange.codec,
                       &settings->exchange.layer_rules, job->failure);
}

/* Any coder decodes all. Trying each codec says once what every executor would say. */
static int open_decoder(struct server *server)
{
    const struct layers *layers = server->job->plan.layers;
    int result = 0;
    for (size_t i = 0; i < layers->count && result == 0; i++) {
        gw_coder_close(server->decoder);
        server->decoder = NULL;
        result = gw_coder_open(server->job->comm, layers->items[i].codec, NULL, &server->decoder);
    }
    return failure_from_library(server->job->failure, result);
}

static int open_server(struct server *server)
{
    struct job *job = server->job;
    gw_box_options options = GW_BOX_OPTIONS;
    options.awaits_rejoin = 1;
    int result = gw_inbox_open(job->comm, EVENT_TAG, &options, &server->inbox);
    if (result == 0)
        result = gw_outbox_open(job->comm, EVENT_TAG, &options, &server->outbox);
    if (result < 0)
        return failure_from_library(job->failure, result);
    if (sodium_init() < 0)
        return FAIL(job->failure, -EIO, "libsodium cannot start");
    if ((result = load(job)) < 0 || (result = open_decoder(server)) < 0)
        return result;
    server->executors = calloc((size_t)server->ranks, sizeof *server->executors);
    server->parameters = calloc(job->plan.parameters, sizeof *server->parameters);
    if (!server->executors || !server->parameters)
        return FAIL_NO_MEMORY(job->failure, "the model; use smaller layers");
    return 0;
}

static void close_server(struct server *server)
{
    struct job *job = server->job;
    for (int rank = 1; server->outbox && rank < server->ranks; rank++)
        gw_outbox_send(server->outbox, rank, &(gw_parcel){.type = EVENT_SHUT_DOWN}, 0);
    gw_outbox_close(server->outbox, FAREWELL_SECONDS);
    gw_inbox_close(server->inbox);
    gw_coder_close(server->decoder);
    clients_free(&server->clients);
    free(server->executors);
    free(server->parameters);
    free(job->history);
    if (job->model)
        job->model->destroy(job->model);
    dataset_free(&job->data);
}

int server_run(struct job *job)
{
    struct server server = {.job = job, .ranks = gw_size(job->comm)};
    server.first_late = server.ranks - train_late_ranks();
    int result = open_server(&server);
    if (result == 0)
        result = job->settings->algorithm->serve(&server);
    close_server(&server);
    return result;
}

int server_send_setup(const struct server *server, int rank)
{
    const struct job *job = server->job;
    const struct train_settings *settings = job->settings;
    struct event setup = {.type = EVENT_SETUP};
    event_add_count(&setup, "seed", settings->seed);
    event_add_count(&setup, "training limit", settings->training_limit);
    event_add_count(&setup, "test limit", settings->test_limit);
    if (settings->label_column)
        event_add_text(&setup, "label column", settings->label_column);
    event_add_count(&setup, "training data", job->data.training.checksum);
    event_add_count(&setup, "test data", job->data.test.checksum);
    event_add_text(&setup, "model", settings->model->name);

    uint64_t widths[MODEL_HIDDEN_MAX], sizes[MODEL_TENSORS_MAX];
    for (size_t i = 0; i < settings->hidden.count; i++)
        widths[i] = settings->hidden.widths[i];
    event_add_array(&setup, "hidden", GW_I64, widths, settings->hidden.count);
    const struct layers *layers = job->plan.layers;
    for (size_t i = 0; i < layers->count; i++) {
        sizes[i] = layers->items[i].count;
        event_add_text(&setup, "codec", layers->items[i].codec);
    }
    event_add_array(&setup, "layers", GW_I64, sizes, layers->count);
    return server_send(server, rank, &setup);
}

/* ---- Runs ---- */

int server_deal(struct server *server, size_t count, bool in_turn)
{
    struct job *job = server->job;
    struct clients_request request = {
        .partition = job->settings->partition,
        .seed = job->settings->seed,
        .count = count,
        .usual = USUAL_CLIENTS,
        .data_are_cut = job->settings->training_limit > 0,
    };
    request.partition.in_turn = in_turn;
    int result = clients_deal(&server->clients, &job->data.training, &request, job->failure);
    if (result < 0)
        return result;
    job->plan.clients = job->plan.clients_per_round = server->clients.count;
    job->plan.shares = server->clients.shares;
    job_gather_facts(job);
    facts_add(&job->facts, "number of clients", "%zu", server->clients.count);
    return 0;
}

int server_start(struct server *server, uint64_t wanted)
{
    const struct job *job = server->job;
    int result = outputs_check_alone(job);
    if (result < 0)
        return result;
    job->observer->started(job->observer->context, &job->plan);
    return server_await(server, wanted);
}

/* All traffic has the server at one end. */
static uint64_t wire_bytes(const struct server *server)
{
    uint64_t sent = 0, received = 0;
    gw_counter(server->job->comm, "wire_bytes_sent", &sent);
    gw_counter(server->job->comm, "wire_bytes_received", &received);
    return sent + received;
}

void server_begin_run(struct server *server)
{
    struct job *job = server->job;
    struct random random = random_stream(job->settings->seed, RANDOM_WEIGHTS, 0);
    job->model->initialise(job->model, server->parameters, &random);
    server->model_version++;
    server->round = job->epochs = 0;
    server->updates = server->reported_updates = (struct task_counts){0};
    server->seconds = server->waiting = 0;
    server->wire_bytes_before = wire_bytes(server);
}

struct round_report server_end_round(struct server *server, double began)
{
    server->seconds += clock_seconds() - began;
    server->wire_bytes = wire_bytes(server) - server->wire_bytes_before;
    struct task_counts now = server->updates, before = server->reported_updates;
    server->reported_updates = now;
    return (struct round_report){
        .round = server->round,
        .test_loss = NAN,
        .test_accuracy = NAN,
        .updates = {now.counted - before.counted, now.rejected - before.rejected,
                    now.reassigned - before.reassigned, now.late - before.late},
        .executors = server_count(server, EXECUTOR_READY),
        .wire_bytes = server->wire_bytes,
        .seconds = server->seconds,
    };
}

static void record(const struct server *server, double train_loss, struct score test)
{
    server->job->outcome->last = (struct train_report){
        .epoch = server->round,
        .train_loss = train_loss,
        .test_loss = test.loss,
        .test_accuracy = test.correct,
        .wire_bytes = server->wire_bytes,
        .seconds = server->seconds,
        .communication_share = server->seconds > 0 ? server->waiting / server->seconds : 0,
    };
}

/* For the charts of --report. */
static int add_to_history(struct server *server)
{
    struct job *job = server->job;
    const struct train_report *last = &job->outcome->last;
    if (!job->settings->report || !isfinite(last->train_loss) || !isfinite(last->test_loss))
        return 0;
    if (job->epochs == server->history_room) {
        size_t room = 2 * server->history_room + 1;
        struct train_report *history = realloc(job->history, room * sizeof *history);
        if (!history)
            return FAIL_NO_MEMORY(job->failure, "so many rounds");
        job->history = history;
        server->history_room = room;
    }
    job->history[job->epochs++] = *last;
    return 0;
}

int server_report_round(struct server *server, struct round_report *report)
{
    const struct job *job = server->job;
    if (report->tested) {
        struct score test;
        int result = server_evaluate(server, &job->data.test, &test);
        if (result < 0)
            return result;
        report->test_loss = test.loss;
        report->test_accuracy = test.correct;
        record(server, report->train_loss, test);
    }
    job->observer->round_ended(job->observer->context, report);
    return report->tested ? add_to_history(server) : 0;
}

int server_diverged(const struct server *server)
{
    return FAIL(server->job->failure, -EDOM,
                "the training diverged in round %" PRIu64
                ": the loss or the parameters overflowed; lower --learning-rate (now %g)",
                server->round, server->job->settings->learning_rate);
}

static void hash_parameters(const struct server *server)
{
    struct train_outcome *outcome = server->job->outcome;
    uint8_t hash[sizeof outcome->parameter_hash / 2];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)server->parameters,
                       server->job->plan.parameters * sizeof(float), NULL, 0);
    sodium_bin2hex(outcome->parameter_hash, sizeof outcome->parameter_hash, hash, sizeof hash);
}

int server_end_run(struct server *server, struct run_report *report)
{
    const struct job *job = server->job;
    struct score training, test;
    int result = server_evaluate(server, &job->data.training, &training);
    if (result < 0 || (result = server_evaluate(server, &job->data.test, &test)) < 0)
        return result;
    if (!isfinite(training.loss) || !isfinite(test.loss))
        return server_diverged(server);
    record(server, training.loss, test);
    hash_parameters(server);
    result = job->epochs == 0 ? add_to_history(server) : 0;
    if (result < 0 || (result = outputs_write_alone(job, server->parameters)) < 0)
        return result;

    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    report->rounds = server->round;
    report->train_loss = training.loss;
    report->test_loss = test.loss;
    report->test_accuracy = test.correct;
    report->updates = server->updates;
    report->wire_bytes = server->wire_bytes;
    report->seconds = server->seconds;
    report->server_memory = (uint64_t)usage.ru_maxrss << 10;
    report->parameter_hash = job->outcome->parameter_hash;
    job->observer->run_ended(job->observer->context, report);
    return 0;
}
