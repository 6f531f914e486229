/* What is reported about a job. None of this traffic or time counts as training. */
#include <math.h>
#include <sodium.h>
#include <stdlib.h>

#include "trainer/job.h"
#include "trainer/model/loss.h"

enum sum {
    TRAIN_LOSS,
    TRAIN_SAMPLES,
    TEST_LOSS,
    TEST_CORRECT,
    TEST_SAMPLES,
    SQUARED_DISTANCE,
    WIRE_BYTES,
    SECONDS,
    COMMUNICATING,
    SUMS,
};

static struct score test_share(struct job *job, const float *parameters)
{
    const struct dataset *data = &job->data;
    struct score total = {0};
    for (size_t first = 0; first < data->test.count; first += job->plan.batch) {
        size_t left = data->test.count - first;
        size_t count = left < job->plan.batch ? left : job->plan.batch;
        for (size_t i = 0; i < count; i++)
            dataset_inputs(data, &data->test, first + i, job->inputs + i * data->features);
        float *logits = job->model->forward(job->model, parameters, job->inputs, count);
        struct score score = model_score(job->model, parameters, logits, data->test.labels + first,
                                         count, data->classes);
        total.loss += score.loss;
        total.correct += score.correct;
    }
    return total;
}

static double squared_distance(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double difference = (double)a[i] - b[i];
        sum += difference * difference;
    }
    return sum;
}

int job_measure(struct job *job, struct train_report *report)
{
    const struct sgd *sgd = &job->learner.sgd;
    float *mean = sgd->gradient;
    int result = gw_allreduce(job->comm, sgd->parameters, mean, sgd->count, GW_F32, GW_MEAN);
    if (result < 0)
        return failure_from_library(job->failure, result);

    struct score test = test_share(job, mean);
    double sums[SUMS] = {
        [TRAIN_LOSS] = job->tally.loss,
        [TRAIN_SAMPLES] = job->tally.samples,
        [TEST_LOSS] = test.loss,
        [TEST_CORRECT] = test.correct,
        [TEST_SAMPLES] = (double)job->data.test.count,
        [SQUARED_DISTANCE] = squared_distance(sgd->parameters, mean, sgd->count),
        [WIRE_BYTES] = (double)job->tally.wire_bytes,
        [SECONDS] = job->tally.seconds,
        [COMMUNICATING] = job->learner.communicating,
    };
    result = gw_allreduce(job->comm, sums, sums, SUMS, GW_F64, GW_SUM);
    if (result < 0)
        return failure_from_library(job->failure, result);

    /* Ranks that have died took their shares of the test samples with them. */
    double tested = fmax(sums[TEST_SAMPLES], 1);
    int ranks = gw_size(job->comm);
    report->steps = job->steps;
    report->train_loss = sums[TRAIN_LOSS] / sums[TRAIN_SAMPLES];
    report->test_loss = sums[TEST_LOSS] / tested;
    report->test_accuracy = sums[TEST_CORRECT] / tested;
    report->distance = sqrt(sums[SQUARED_DISTANCE] / ranks);
    /* A checkpoint may have held any count. */
    report->wire_bytes = (uint64_t)fmin(sums[WIRE_BYTES], 0x1p62);
    report->seconds = sums[SECONDS] / ranks;
    report->communication_share = sums[SECONDS] > 0 ? sums[COMMUNICATING] / sums[SECONDS] : 0;
    return 0;
}

int job_hash_parameters(struct job *job)
{
    enum {
        HASH_BYTES = sizeof job->outcome->parameter_hash / 2,
    };
    size_t all_bytes = (size_t)gw_size(job->comm) * HASH_BYTES;
    uint8_t *all = malloc(all_bytes);
    if (!all)
        return FAIL_NO_MEMORY(job->failure, "the ranks' hashes");

    const struct sgd *sgd = &job->learner.sgd;
    _Alignas(int64_t) uint8_t hash[HASH_BYTES];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)sgd->parameters,
                       sgd->count * sizeof(float), NULL, 0);
    int result = gw_allgather(job->comm, hash, all, sizeof hash / sizeof(int64_t), GW_I64);
    if (result == 0) {
        crypto_generichash(hash, sizeof hash, all, all_bytes, NULL, 0);
        sodium_bin2hex(job->outcome->parameter_hash, sizeof job->outcome->parameter_hash, hash,
                       sizeof hash);
    }
    free(all);
    return failure_from_library(job->failure, result);
}
