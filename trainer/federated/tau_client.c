#include "trainer/federated/tau_client.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/clock.h"

#define DISTANCE_MIN 1e-10
#define BETA_MIN 1e-5

enum {
    VECTORS = 5,
};

int tau_client_start(struct tau_client *client, const struct worker *worker, struct tau_run run,
                     struct failure *failure)
{
    size_t count = worker->sgd.count;
    float *vectors = client->start ? client->start : calloc(VECTORS * count, sizeof(float));
    if (!vectors)
        return FAIL_NO_MEMORY(failure, "the model; use smaller layers");
    *client = (struct tau_client){
        .run = run,
        .start = vectors,
        .start_gradient = vectors + count,
        .end = vectors + 2 * count,
        .end_gradient = vectors + 3 * count,
        .best = vectors + 4 * count,
    };
    return 0;
}

void tau_client_close(struct tau_client *client)
{
    free(client->start);
}

static void copy(float *to, const float *from, const struct worker *worker)
{
    memcpy(to, from, worker->sgd.count * sizeof *to);
}

void tau_client_keep(struct tau_client *client, const struct worker *worker, const float *best)
{
    copy(client->best, best ? best : client->start, worker);
    client->best_loss = best ? NAN : client->start_loss;
    client->has_best = true;
}

/* A round starts on the last one's final batch, so that the estimates compare like with like. */
static void choose_batch(struct tau_client *client, struct worker *worker, uint64_t step,
                         uint64_t tau)
{
    bool worn_out = tau == 1 && client->batch_uses >= client->run.batch_reuse;
    if (!client->run.estimates || step > 0 || client->batch_uses == 0 || worn_out) {
        worker_draw(worker);
        client->batch_uses = 0;
    }
    client->batch_uses++;
}

static double score_best(struct tau_client *client, struct worker *worker)
{
    if (!client->has_best)
        return NAN;
    struct batch batch = worker->share.batch;
    if (batch.count < worker->share.count || isnan(client->best_loss))
        client->best_loss =
            worker_score(worker, client->best, batch, NULL).loss / (double)batch.count;
    return client->best_loss;
}

static double distance(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
    return sqrt(sum);
}

static void estimate(const struct tau_client *client, size_t count, struct tau_answer *answer)
{
    double apart = distance(client->end, client->start, count), beta = 0, rho = 0;
    if (apart > DISTANCE_MIN) {
        beta = distance(client->end_gradient, client->start_gradient, count) / apart;
        rho = fabs(client->end_loss - client->start_loss) / apart;
    }
    answer->has_estimates = true;
    answer->beta = beta >= BETA_MIN ? beta : BETA_MIN;
    answer->rho = isnan(rho) ? 0 : rho;
}

struct tau_answer tau_client_round(struct tau_client *client, struct worker *worker, uint64_t tau)
{
    struct tau_answer answer = {0};
    double began = clock_seconds();
    worker_restart(worker);
    for (uint64_t step = 0; step < tau; step++) {
        choose_batch(client, worker, step, tau);
        double loss = worker_gradient(worker);
        if (step == 0) {
            copy(client->start, worker->global, worker);
            copy(client->start_gradient, worker->sgd.gradient, worker);
            answer.loss = client->start_loss = loss;
            answer.best_loss = score_best(client, worker);
        }
        sgd_update(&worker->sgd);
    }
    /* What follows does not grow with tau, so it is part of the round's cost. */
    answer.seconds = clock_seconds() - began;
    if (!client->run.estimates)
        return answer;

    if (client->has_end)
        estimate(client, worker->sgd.count, &answer);
    client->has_end = true;
    client->end_loss = worker_gradient(worker);
    copy(client->end, worker->sgd.parameters, worker);
    copy(client->end_gradient, worker->sgd.gradient, worker);
    return answer;
}
