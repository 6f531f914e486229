/* An executor's tasks, from the fields of the event to those of the answer. */
#include "trainer/federated/executor.h"

static int become_client(struct executor *executor, struct reader *event, struct random shuffler)
{
    size_t count = 0, batch = reader_count(event, "batch", 0, LOCAL_BATCH_MAX);
    bool has_all = !reader_has(event, "samples");
    const uint32_t *indices = has_all ? NULL : reader_array(event, "samples", GW_I32, &count);
    executor->worker.sgd.learning_rate = (float)reader_real(event, "learning rate");
    if (!worker_take_share(&executor->worker, indices, count, batch, shuffler))
        event->flawed = "samples";
    return reader_check(event, executor->failure);
}

/* The gradient of FedProx's penalty, mu / 2 |w_i - w|^2. */
static void pull_back(const struct worker *worker, float mu)
{
    float *restrict gradient = worker->sgd.gradient;
    for (size_t i = 0; i < worker->sgd.count; i++)
        gradient[i] += mu * (worker->sgd.parameters[i] - worker->global[i]);
}

/* The change travels, since a codec would wipe out most parameters. */
static void add_change(const struct executor *executor, struct event *answer)
{
    const struct worker *worker = &executor->worker;
    float *restrict change = worker->sgd.gradient;
    for (size_t i = 0; i < worker->sgd.count; i++)
        change[i] = worker->sgd.parameters[i] - worker->global[i];
    for (size_t i = 0, at = 0; i < executor->layer_count; at += executor->layer_sizes[i++])
        event_add_array(answer, "change", GW_F32, change + at, executor->layer_sizes[i])->coder =
            executor->coders[i];
}

int executor_train(struct executor *executor, struct reader *task, struct event *answer)
{
    struct worker *worker = &executor->worker;
    uint64_t steps = reader_count(task, "steps", 1, LOCAL_STEPS_MAX);
    float mu = (float)reader_real(task, "mu");
    worker->sgd.momentum = (float)reader_real(task, "momentum");
    worker->sgd.weight_decay = (float)reader_real(task, "weight decay");
    struct random shuffler = {reader_count(task, "shuffler", 0, UINT64_MAX)};
    int result = become_client(executor, task, shuffler);
    if (result < 0)
        return result;

    double loss = 0;
    worker_restart(worker);
    for (uint64_t step = 0; step < steps; step++) {
        worker_draw(worker);
        loss += worker_gradient(worker);
        if (mu > 0)
            pull_back(worker, mu);
        sgd_update(&worker->sgd);
    }
    event_add_real(answer, "loss", loss / (double)steps);
    add_change(executor, answer);
    return 0;
}

int executor_test(struct executor *executor, struct reader *task, struct event *answer)
{
    struct worker *worker = &executor->worker;
    bool on_training = reader_count(task, "on training data", 0, 1);
    struct batch batch = {.samples = on_training ? &worker->data.training : &worker->data.test};
    batch.first = reader_count(task, "first", 0, batch.samples->count);
    batch.count = reader_count(task, "count", 0, batch.samples->count - batch.first);
    struct score score = worker_score(worker, worker->global, batch, NULL);
    event_add_real(answer, "loss", score.loss);
    event_add_real(answer, "correct", score.correct);
    return reader_check(task, executor->failure);
}

int executor_tau_run(struct executor *executor, struct reader *event)
{
    struct tau_run run = {
        .estimates = reader_count(event, "estimates", 0, 1),
        .batch_reuse = reader_count(event, "batch reuse", 1, UINT64_MAX),
    };
    /* One stream for all clients, so that those with the same samples draw the same batches. */
    int result = become_client(executor, event, random_stream(executor->seed, RANDOM_BATCHES, 0));
    return result < 0 ? result
                      : tau_client_start(&executor->tau, &executor->worker, run, executor->failure);
}

int executor_tau_round(struct executor *executor, struct reader *task, struct event *answer)
{
    struct worker *worker = &executor->worker;
    struct tau_client *client = &executor->tau;
    if (!client->start)
        return event_refuse(task->delivery, executor->failure);
    size_t count = worker->sgd.count;
    uint64_t tau = reader_count(task, "tau", 1, LOCAL_STEPS_MAX);
    bool last_is_best = reader_count(task, "last is best", 0, 1);
    const float *best = reader_has(task, "best") ? reader_floats(task, "best", count) : NULL;
    int result = reader_check(task, executor->failure);
    if (result < 0)
        return result;

    if (best || last_is_best)
        tau_client_keep(client, worker, best);
    struct tau_answer found = tau_client_round(client, worker, tau);
    event_add_array(answer, "parameters", GW_F32, worker->sgd.parameters, count);
    event_add_real(answer, "seconds", found.seconds);
    event_add_real(answer, "loss", found.loss);
    event_add_real(answer, "best loss", found.best_loss);
    if (found.has_estimates) {
        event_add_real(answer, "beta", found.beta);
        event_add_real(answer, "rho", found.rho);
        event_add_array(answer, "gradient", GW_F32, client->start_gradient, count);
    }
    return 0;
}
