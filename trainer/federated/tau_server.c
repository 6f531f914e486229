/* The server of adaptive tau. Each other rank is one client, and all take part in every round. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/clock.h"
#include "trainer/federated/server.h"
#include "trainer/federated/tau_control.h"

enum {
    TESTS_PER_BUDGET = 10,
};

/* Read in place, and kept until the round ends: delta needs all gradients and their mean. */
struct answer {
    gw_delivery delivery;
    double weight;
    const float *parameters; /* NULL if the client has gone */
    const float *gradient;   /* NULL without estimates */
    double seconds, loss, best_loss, beta, rho;
};

struct tau_server {
    struct server *server;
    const struct tau_settings *settings;
    size_t count; /* of parameters */
    struct answer *answers;
    double *mean;
    float *best;
    uint32_t *taus;
    size_t tau_room;

    uint64_t run; /* from 1 */
    struct tau_control control;
    bool has_best, last_is_best, has_overflowed;
    uint64_t best_round;
};

static int tell_of_run(const struct tau_server *self, size_t client, int rank)
{
    const struct train_settings *settings = self->server->job->settings;
    struct event event = {.type = EVENT_TAU_RUN};
    clients_add_share(&self->server->clients, client, &event);
    event_add_count(&event, "batch", settings->batch);
    event_add_real(&event, "learning rate", settings->learning_rate);
    event_add_count(&event, "estimates", self->control.fixed == TAU_ADAPTIVE);
    event_add_count(&event, "batch reuse", self->settings->batch_reuse);
    self->server->executors[rank].run = self->run;
    return server_send(self->server, rank, &event);
}

static int describe(void *context, size_t client, int rank, struct event *task)
{
    const struct tau_server *self = context;
    bool is_new = self->server->executors[rank].run != self->run;
    task->type = EVENT_TAU_ROUND;
    event_add_count(task, "tau", self->control.tau);
    event_add_count(task, "last is best", self->last_is_best);
    if (is_new && self->has_best)
        event_add_array(task, "best", GW_F32, self->best, self->count);
    return is_new ? tell_of_run(self, client, rank) : 0;
}

static int take(void *context, size_t client, gw_delivery *delivery)
{
    struct tau_server *self = context;
    struct answer *answer = &self->answers[client];
    answer->delivery = *delivery;
    *delivery = (gw_delivery){0};
    struct reader reader = {.delivery = &answer->delivery};
    answer->weight = (double)clients_share(&self->server->clients, client);
    answer->parameters = reader_floats(&reader, "parameters", self->count);
    answer->seconds = reader_real(&reader, "seconds");
    answer->loss = reader_real(&reader, "loss");
    answer->best_loss = reader_real(&reader, "best loss");
    if (reader_has(&reader, "gradient")) {
        answer->gradient = reader_floats(&reader, "gradient", self->count);
        answer->beta = reader_real(&reader, "beta");
        answer->rho = reader_real(&reader, "rho");
    }
    int result = reader_check(&reader, self->server->job->failure);
    return result < 0 ? result : ANSWER_COUNTS;
}

#define EACH_ANSWER(answer, self)                                                                  \
    for (struct answer *answer = (self)->answers; /* NOLINT(bugprone-macro-parentheses) */         \
         (answer) < (self)->answers + (self)->server->clients.count; (answer)++)

/* Into `mean`, in the clients' order. Returns the weight of those that have the vector. */
static double take_mean(const struct tau_server *self, bool of_gradients)
{
    double total = 0;
    memset(self->mean, 0, self->count * sizeof *self->mean);
    EACH_ANSWER (answer, self) {
        const float *values = of_gradients ? answer->gradient : answer->parameters;
        if (!values)
            continue;
        total += answer->weight;
        for (size_t i = 0; i < self->count; i++)
            self->mean[i] += answer->weight * values[i];
    }
    for (size_t i = 0; i < self->count && total > 0; i++)
        self->mean[i] /= total;
    return total;
}

static struct tau_estimates estimate(const struct tau_server *self)
{
    double total = take_mean(self, true);
    if (total == 0)
        return (struct tau_estimates){NAN, NAN, NAN};
    struct tau_estimates sums = {0};
    EACH_ANSWER (answer, self) {
        if (!answer->gradient)
            continue;
        double squares = 0;
        for (size_t i = 0; i < self->count; i++)
            squares +=
                (answer->gradient[i] - self->mean[i]) * (answer->gradient[i] - self->mean[i]);
        sums.beta += answer->weight * answer->beta;
        sums.delta += answer->weight * sqrt(squares);
        sums.rho += answer->weight * answer->rho;
    }
    return (struct tau_estimates){sums.beta / total, sums.delta / total, sums.rho / total};
}

/* Both losses are from the same clients and batches. Returns that of the model that was sent. */
static double keep_if_best(struct tau_server *self)
{
    double total = 0, loss = 0, best_loss = 0;
    EACH_ANSWER (answer, self) {
        total += answer->weight;
        loss += answer->weight * answer->loss;
        best_loss += answer->weight * answer->best_loss;
    }
    self->last_is_best = !self->settings->keeps_last && (!self->has_best || loss < best_loss);
    if (self->last_is_best) {
        memcpy(self->best, self->server->parameters, self->count * sizeof *self->best);
        self->best_round = self->server->round - 1;
        self->has_best = true;
    }
    return loss / total;
}

/* False if the mean has overflowed. The old model then stays. */
static bool average(struct tau_server *self)
{
    struct server *server = self->server;
    take_mean(self, false);
    for (size_t i = 0; i < self->count; i++) {
        if (isfinite(self->mean[i]))
            continue;
        if (!self->has_overflowed)
            job_note(server->job,
                     "the parameters overflowed in round %" PRIu64
                     ", so the server keeps those from before; lower --learning-rate",
                     server->round);
        self->has_overflowed = true;
        return false;
    }
    for (size_t i = 0; i < self->count; i++)
        server->parameters[i] = (float)self->mean[i];
    server->model_version++;
    return true;
}

static void release_answers(const struct tau_server *self)
{
    EACH_ANSWER (answer, self) {
        gw_delivery_release(&answer->delivery);
        *answer = (struct answer){0};
    }
}

/* If all clients die, the round is repeated with those that rejoin. */
static int gather(struct tau_server *self, double *began)
{
    struct server *server = self->server;
    struct work work = {
        .count = server->clients.count,
        .wanted = server->clients.count,
        .are_updates = true,
        .pinned = true,
        .context = self,
        .describe = describe,
        .take = take,
    };
    int result = 0;
    while (result == 0 && work.counted == 0) {
        result = server_await(server, 1);
        *began = clock_seconds();
        if (result == 0)
            result = server_dispatch(server, &work);
    }
    server->updates.counted += work.counted;
    return result;
}

static int note_tau(struct tau_server *self)
{
    struct server *server = self->server;
    if (server->round >= self->tau_room) {
        uint32_t *taus = realloc(self->taus, (2 * self->tau_room + 1) * sizeof *taus);
        if (!taus)
            return FAIL_NO_MEMORY(server->job->failure, "so many rounds");
        self->taus = taus;
        self->tau_room = 2 * self->tau_room + 1;
    }
    self->taus[server->round++] = (uint32_t)self->control.tau;
    return 0;
}

static bool test_is_due(const struct tau_server *self, double spent_before)
{
    uint64_t every = self->server->job->settings->server.test_every;
    double part = self->settings->budget / TESTS_PER_BUDGET;
    if (self->control.stage == TAU_DONE)
        return true;
    return every ? self->server->round % every == 0
                 : floor(self->control.spent / part) > floor(spent_before / part);
}

static int run_round(struct tau_server *self)
{
    struct tau_control *control = &self->control;
    double began = 0, spent_before = control->spent;
    int result = note_tau(self);
    if (result < 0 || (result = gather(self, &began)) < 0)
        return result;

    double loss = keep_if_best(self);
    struct tau_round round = {.overflowed = !average(self)};
    round.estimates = estimate(self);
    EACH_ANSWER (answer, self)
        round.local_seconds = fmax(round.local_seconds, answer->seconds);
    release_answers(self);
    round.seconds = clock_seconds() - began;

    struct round_report report = server_end_round(self->server, began);
    report.train_loss = loss;
    report.tau = control->tau;
    tau_control_advance(control, &round);
    report.beta = control->estimates.beta;
    report.delta = control->estimates.delta;
    report.rho = control->estimates.rho;
    report.step_cost = control->step_cost;
    report.round_cost = control->round_cost;
    report.spent = control->spent;
    report.tested = test_is_due(self, spent_before);
    return server_report_round(self->server, &report);
}

static int run_once(struct tau_server *self, uint64_t tau)
{
    struct server *server = self->server;
    self->run++;
    self->control = tau_control_start(self->settings, server->job->settings->learning_rate, tau);
    self->has_best = self->last_is_best = self->has_overflowed = false;
    server_begin_run(server);
    while (self->control.stage != TAU_DONE) {
        int result = run_round(self);
        if (result < 0)
            return result;
    }
    if (self->has_best) {
        memcpy(server->parameters, self->best, self->count * sizeof *self->best);
        server->model_version++;
    }
    struct run_report report = {
        .tau = tau,
        .tau_by_round = self->taus,
        .model_round = self->has_best ? self->best_round : server->round,
        .spent = self->control.spent,
    };
    return server_end_run(server, &report);
}

static void add_facts(struct facts *facts, const struct tau_settings *settings)
{
    if (settings->taus[0] == TAU_ADAPTIVE)
        facts_add_real(facts, "phi", settings->phi);
    else
        facts_add(facts, "tau", "%" PRIu64, settings->taus[0]);
    facts_add_real(facts, "budget", settings->budget);
    if (!isnan(settings->step_cost))
        facts_add_real(facts, "step cost", settings->step_cost);
    if (!isnan(settings->round_cost))
        facts_add_real(facts, "round cost", settings->round_cost);
}

static int serve(struct server *server)
{
    struct job *job = server->job;
    size_t clients = (size_t)server->ranks - 1;
    int result = server_deal(server, clients, true);
    if (result < 0)
        return result;
    struct tau_server self = {
        .server = server,
        .settings = &job->settings->tau,
        .count = job->plan.parameters,
        .answers = calloc(clients, sizeof *self.answers),
        .mean = calloc(job->plan.parameters, sizeof *self.mean),
        .best = calloc(job->plan.parameters, sizeof *self.best),
    };
    add_facts(&job->facts, self.settings);
    result = self.answers && self.mean && self.best
                 ? server_start(server, clients)
                 : FAIL_NO_MEMORY(job->failure, "the model; use smaller layers");
    for (size_t i = 0; result == 0 && i < self.settings->runs; i++)
        result = run_once(&self, self.settings->taus[i]);
    if (self.answers)
        release_answers(&self);
    free(self.answers);
    free(self.mean);
    free(self.best);
    free(self.taus);
    return result;
}

const struct algorithm adaptive_tau_algorithm = {.name = "adaptive-tau", .serve = serve};
