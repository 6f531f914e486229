/* The server of FedAvg, FedProx and FedYogi: each round trains a sample of the clients. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "trainer/clock.h"
#include "trainer/federated/merge.h"
#include "trainer/federated/overrides.h"
#include "trainer/federated/server.h"

enum {
    USUAL_ROUNDS = 50,
    USUAL_TEST_EVERY = 5,
    USUAL_CLIENTS_PER_ROUND = 10, /* or a tenth, if that is more */
    REPEATS_MAX = 5,              /* of a round that misses its quorum */
};

struct rounds {
    struct server *server;
    const struct federated_settings *settings;
    json_t *overrides;
    struct merge merge;
    float *change; /* of the client that is being folded in */

    uint32_t *order; /* of all clients; the round's come first */
    size_t chosen;
    struct random chooser;
    double loss; /* a weighted sum over the round */
};

static double weight_of(const struct rounds *self, size_t client)
{
    return self->settings->equal_weights ? 1
                                         : (double)clients_share(&self->server->clients, client);
}

static void choose_clients(struct rounds *self)
{
    double total = 0;
    for (size_t i = 0; i < self->chosen; i++) {
        size_t other = i + random_next(&self->chooser) % (self->server->clients.count - i);
        uint32_t client = self->order[other];
        self->order[other] = self->order[i];
        self->order[i] = client;
        total += weight_of(self, client);
    }
    merge_begin(&self->merge, total);
    self->loss = 0;
}

/* A task holds all that its client needs, so it gives the same on any executor. */
static int describe(void *context, size_t index, int rank, struct event *task)
{
    (void)rank;
    const struct rounds *self = context;
    const struct train_settings *settings = self->server->job->settings;
    uint32_t client = self->order[index];
    struct local_settings local = {
        .learning_rate = settings->learning_rate,
        .momentum = settings->momentum,
        .weight_decay = settings->weight_decay,
        .mu = self->settings->mu,
        .local_steps = (double)settings->exchange.local_steps,
        .batch = (double)settings->batch,
    };
    overrides_apply(self->overrides, client, &local);
    double decay = pow(self->settings->learning_rate_decay, (double)(task->round - 1));

    task->type = EVENT_TRAIN;
    clients_add_share(&self->server->clients, client, task);
    event_add_real(task, "learning rate", local.learning_rate * decay);
    event_add_real(task, "momentum", local.momentum);
    event_add_real(task, "weight decay", local.weight_decay);
    event_add_real(task, "mu", local.mu);
    event_add_count(task, "steps", (uint64_t)local.local_steps);
    event_add_count(task, "batch", (uint64_t)local.batch);
    uint64_t seed = task->round << 32 | settings->seed;
    event_add_count(task, "shuffler", random_stream(seed, RANDOM_BATCHES, (int)client).state);
    return 0;
}

static int decode_change(const struct rounds *self, struct reader *answer)
{
    const struct job *job = self->server->job;
    for (size_t i = 0; i < job->plan.layers->count; i++) {
        const struct layer *layer = &job->plan.layers->items[i];
        gw_array field;
        if (!reader_field(answer, "change", i, GW_F32, &field) || field.count != layer->count) {
            answer->flawed = "change";
            break;
        }
        int result =
            gw_array_read(self->server->decoder, &field, self->change + layer->offset, field.count);
        /* After -EDOM there are NaNs, as there would be without a codec. */
        if (result < 0 && result != -EDOM)
            return failure_from_library(job->failure, result);
    }
    return reader_check(answer, job->failure);
}

static int take(void *context, size_t index, gw_delivery *delivery)
{
    struct rounds *self = context;
    struct reader answer = {.delivery = delivery};
    double loss = reader_real(&answer, "loss"), weight = weight_of(self, self->order[index]);
    int result = decode_change(self, &answer);
    if (result < 0)
        return result;
    if (isfinite(loss) && merge_add(&self->merge, self->change, weight)) {
        self->loss += weight * loss;
        return ANSWER_COUNTS;
    }
    if (self->server->updates.rejected == 0)
        job_note(self->server->job,
                 "client %" PRIu32 " overflowed in round %" PRIu64 "; such updates are left out",
                 self->order[index] + 1, self->server->round);
    return ANSWER_REJECTED;
}

static int gather(struct rounds *self)
{
    struct server *server = self->server;
    struct work work = {
        .count = self->chosen,
        .wanted = server->job->plan.clients_per_round,
        .deadline = self->settings->deadline,
        .are_updates = true,
        .context = self,
        .describe = describe,
        .take = take,
    };
    uint64_t quorum = self->settings->quorum;
    for (int repeats = 0;; repeats++) {
        choose_clients(self);
        int result = server_dispatch(server, &work);
        if (result < 0)
            return result;
        if (work.counted >= quorum)
            break;
        if (!work.timed_out)
            return server_diverged(server);
        if (repeats == REPEATS_MAX)
            return FAIL(server->job->failure, -ETIMEDOUT,
                        "round %" PRIu64 " has missed its quorum of %" PRIu64
                        " in %d tries; raise --deadline (now %g s) or lower --quorum",
                        server->round, quorum, REPEATS_MAX + 1, work.deadline);
        job_note(server->job,
                 "round %" PRIu64 " had %zu of %" PRIu64
                 " updates at its deadline, and starts again",
                 server->round, work.counted, quorum);
    }
    server->updates.counted += work.counted;
    return 0;
}

static int run_round(struct rounds *self)
{
    struct server *server = self->server;
    double began = clock_seconds();
    server->round++;
    int result = gather(self);
    if (result < 0)
        return result;
    if (!merge_apply(&self->merge, server->parameters))
        return server_diverged(server);
    server->model_version++;

    struct round_report report = server_end_round(server, began);
    uint64_t every = server->job->settings->server.test_every;
    report.train_loss = self->loss / self->merge.weight;
    report.tested = server->round % (every ? every : USUAL_TEST_EVERY) == 0 ||
                    server->round == server->job->plan.rounds;
    result = server_report_round(server, &report);
    return result == 0 && report.tested && !isfinite(report.test_loss) ? server_diverged(server)
                                                                       : result;
}

/* In an epoch the clients take as many samples as there are, on average. */
static uint64_t count_rounds(const struct server *server)
{
    const struct train_settings *settings = server->job->settings;
    const struct train_plan *plan = &server->job->plan;
    uint64_t rounds = settings->federated.rounds, steps = settings->exchange.local_steps;
    if (rounds == 0 && settings->epochs > 0) {
        double batches = 0;
        for (size_t client = 0; client < plan->clients; client++) {
            size_t share = clients_share(&server->clients, client);
            batches += (double)(plan->batch && plan->batch < share ? plan->batch : share);
        }
        rounds = (uint64_t)ceil((double)(settings->epochs * plan->training_samples) *
                                (double)plan->clients /
                                (batches * (double)(steps * plan->clients_per_round)));
    }
    rounds = rounds ? rounds : USUAL_ROUNDS;
    uint64_t most = (settings->step_limit + steps - 1) / steps;
    return most > 0 && most < rounds ? most : rounds;
}

static int plan_rounds(struct rounds *self)
{
    struct job *job = self->server->job;
    const struct federated_settings *settings = self->settings;
    uint64_t clients = job->plan.clients, wanted = settings->clients_per_round;
    if (wanted > clients)
        return FAIL(job->failure, -EINVAL,
                    "--clients-per-round is %" PRIu64 ", but there are only %" PRIu64
                    " clients; lower it",
                    wanted, clients);
    if (wanted == 0)
        wanted =
            (uint64_t)fmin((double)clients, fmax(USUAL_CLIENTS_PER_ROUND, (double)clients / 10));
    if (settings->quorum > wanted)
        return FAIL(job->failure, -EINVAL,
                    "--quorum is %" PRIu64 ", but a round counts only %" PRIu64
                    " clients; lower it, or raise --clients-per-round",
                    settings->quorum, wanted);
    /* So that 1.15 times 100 is not 114. */
    self->chosen = (size_t)fmin((double)clients, settings->over_commit * (double)wanted + 1e-6);
    job->plan.clients_per_round = wanted;
    job->plan.rounds = count_rounds(self->server);

    facts_add(&job->facts, "clients per round", "%" PRIu64 " of %zu", wanted, self->chosen);
    facts_add(&job->facts, "number of rounds", "%" PRIu64, job->plan.rounds);
    facts_add(&job->facts, "weighting", "%s", settings->equal_weights ? "equal" : "samples");
    facts_add_real(&job->facts, "learning rate decay", settings->learning_rate_decay);
    facts_add_real(&job->facts, "server's learning rate", settings->server_rate);
    facts_add_real(&job->facts, "mu", settings->mu);
    return 0;
}

static int open_rounds(struct rounds *self)
{
    struct server *server = self->server;
    struct job *job = server->job;
    const char *file = self->settings->client_settings;
    int result = server_deal(server, self->settings->clients, false);
    if (result == 0)
        result = plan_rounds(self);
    if (result == 0 && file)
        result = overrides_read(&self->overrides, file, server->clients.count, job->failure);
    if (result < 0)
        return result;

    self->change = calloc(job->plan.parameters, sizeof *self->change);
    self->order = calloc(server->clients.count, sizeof *self->order);
    bool yogi = job->settings->algorithm == &fedyogi_algorithm;
    if (!self->change || !self->order ||
        !merge_open(&self->merge, self->settings, job->plan.parameters, yogi))
        return FAIL_NO_MEMORY(job->failure, "the model; use smaller layers");
    for (size_t client = 0; client < server->clients.count; client++)
        self->order[client] = (uint32_t)client;
    self->chooser = random_stream(job->settings->seed, RANDOM_CLIENTS, 0);
    return server_start(server, self->settings->min_executors);
}

static int serve(struct server *server)
{
    struct rounds self = {.server = server, .settings = &server->job->settings->federated};
    int result = open_rounds(&self);
    if (result == 0)
        server_begin_run(server);
    while (result == 0 && server->round < server->job->plan.rounds)
        result = run_round(&self);
    if (result == 0)
        result = server_end_run(server, &(struct run_report){0});
    json_decref(self.overrides);
    merge_close(&self.merge);
    free(self.change);
    free(self.order);
    return result;
}

/* FedProx differs by its mu alone. */
const struct algorithm fedavg_algorithm = {.name = "fedavg", .serve = serve};
const struct algorithm fedprox_algorithm = {.name = "fedprox", .serve = serve};
const struct algorithm fedyogi_algorithm = {.name = "fedyogi", .serve = serve};
