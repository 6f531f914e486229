#include "trainer/trainer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "trainer/clock.h"
#include "trainer/federated/roles.h"
#include "trainer/job.h"
#include "trainer/output/output.h"

static long setting(const char *name)
{
    return strtol(gw_setting_value(NULL, name, NULL), NULL, 10);
}

int train_late_ranks(void)
{
    return (int)setting("GW_LATE_RANKS");
}

bool train_is_late(void)
{
    return setting("GW_RANK") > 0 && train_late_ranks() > 0 &&
           setting("GW_RANK") >= setting("GW_SIZE") - train_late_ranks();
}

/* Batches are always full: one that reaches the end of the share goes on into the next pass. */
static void fill_batch(struct job *job)
{
    const struct dataset *data = &job->data;
    for (size_t i = 0; i < job->plan.batch; i++) {
        if (job->position == 0)
            random_shuffle(&job->shuffler, job->order, data->training.count);
        size_t sample = job->order[job->position];
        job->position = (job->position + 1) % data->training.count;
        dataset_inputs(data, &data->training, sample, job->inputs + i * data->features);
        job->labels[i] = data->training.labels[sample];
    }
}

/* Returns the batch's mean loss. */
static double compute_gradient(struct job *job)
{
    struct model *model = job->model;
    const struct sgd *sgd = &job->learner.sgd;
    size_t batch = job->plan.batch;
    fill_batch(job);
    float *logits = model->forward(model, sgd->parameters, job->inputs, batch);
    struct score score =
        model_score(model, sgd->parameters, logits, job->labels, batch, job->data.classes);
    model->backward(model, sgd->parameters, job->inputs, batch, sgd->gradient);
    job->tally.loss += score.loss;
    job->tally.samples += (double)batch;
    return score.loss / (double)batch;
}

static int check_neighbours(struct job *job)
{
    int lost;
    if (!job->learner.gossip || gw_gossip_lost(job->learner.gossip, &lost, 1) <= 0)
        return 0;
    if (job->team.survives) {
        if (lost != job->team.last_lost)
            job_note(job, "rank %d lost its neighbour, rank %d, in step %" PRIu64 ", and goes on",
                     gw_rank(job->learner.comm), lost, job->steps);
        job->team.last_lost = lost;
        return 0;
    }
    return FAIL(job->failure, -ECONNRESET,
                "rank %d lost its neighbour, rank %d, in step %" PRIu64
                "; look for the cause in that rank's messages and on its host",
                gw_rank(job->comm), lost, job->steps);
}

/* A rank that has diverged stops computing, but serves the others until the epoch ends. */
static int take_step(struct job *job)
{
    const struct algorithm *algorithm = job->settings->algorithm;
    struct step step = {.number = job->steps + 1};
    step.ends_run = step.number == job->plan.steps;
    step.ends_epoch = step.ends_run || step.number % job->plan.steps_per_epoch == 0;
    int result = algorithm->begin_step ? algorithm->begin_step(&job->learner, step) : 0;
    if (result < 0)
        return failure_from_library(job->failure, result);

    double loss = job->diverged_at ? NAN : compute_gradient(job);
    job->learner.sgd.learning_rate =
        (float)(job->settings->learning_rate * sgd_schedule(job->steps, job->plan.steps));
    result = algorithm->end_step(&job->learner, step);
    if (result < 0 && result != -EDOM)
        return failure_from_library(job->failure, result);

    job->steps++;
    if (!job->diverged_at && (result == -EDOM || !isfinite(loss)))
        job->diverged_at = job->steps;
    job->observer->stepped(job->observer->context, job->steps, loss);
    return check_neighbours(job);
}

static uint64_t wire_bytes_sent(const gw_comm *comm)
{
    uint64_t bytes = 0;
    gw_counter(comm, "wire_bytes_sent", &bytes);
    return bytes;
}

/* Stops early for a checkpoint, whose time and traffic are not training's. */
static int take_steps(struct job *job, uint64_t until)
{
    uint64_t bytes_before = wire_bytes_sent(job->learner.comm);
    double start = clock_seconds();
    int result = 0;
    while (result == 0 && job->steps < until && !checkpoint_due(job))
        result = take_step(job);
    job->tally.seconds += clock_seconds() - start;
    job->tally.wire_bytes += wire_bytes_sent(job->learner.comm) - bytes_before;
    return result;
}

/* Collective. The report shows a divergence in the very last update, which no loss has seen. */
static int check_divergence(struct job *job, const struct train_report *report)
{
    bool finite = isfinite(report->test_loss) && isfinite(report->distance);
    int64_t step = finite ? INT64_MAX : (int64_t)job->steps;
    if (job->diverged_at)
        step = (int64_t)job->diverged_at;
    int result = gw_allreduce(job->comm, &step, &step, 1, GW_I64, GW_MIN);
    if (result < 0 || step == INT64_MAX)
        return failure_from_library(job->failure, result);

    job->outcome->failed_together = true;
    return FAIL(job->failure, -EDOM,
                "the training diverged in step %" PRId64 " of %" PRIu64
                ": the loss or the parameters overflowed; lower --learning-rate (now %g) or "
                "--momentum (now %g)",
                step, job->plan.steps, job->settings->learning_rate, job->settings->momentum);
}

static void show_epoch(struct job *job, uint64_t epoch)
{
    job->outcome->last = job->history[epoch - 1];
    job->observer->epoch_ended(job->observer->context, &job->outcome->last);
}

/* What needs every rank: the report of an epoch, or after the last one the outputs. */
static int sum_up(struct job *job)
{
    if (job->epochs == job->plan.epochs) {
        int result = job_hash_parameters(job);
        return result < 0 ? result : outputs_write(job);
    }
    struct train_report *report = &job->history[job->epochs];
    report->epoch = job->epochs + 1;
    int result = job_measure(job, report);
    return result < 0 ? result : check_divergence(job, report);
}

static void end_epoch(struct job *job)
{
    job->tally.loss = job->tally.samples = 0;
    show_epoch(job, ++job->epochs);
}

/* To the end of the epoch or the next checkpoint, whichever comes first. */
static int advance(struct job *job)
{
    const struct train_plan *plan = &job->plan;
    uint64_t epoch = job->epochs + 1;
    uint64_t until = epoch < plan->epochs ? epoch * plan->steps_per_epoch : plan->steps;
    int result = take_steps(job, until);
    if (result == 0 && job->steps == until && (result = job_meet(job, sum_up)) == 0)
        end_epoch(job);
    return result < 0 ? result : checkpoint_if_due(job);
}

static int run(struct job *job)
{
    int result = 0;
    if (job->team.is_newcomer) {
        /* It comes to the end of an epoch, or of the run. */
        result = job_meet(job, sum_up);
        if (result == 0 && job->epochs == job->plan.epochs)
            job->outcome->last = job->history[job->epochs - 1];
        if (result < 0 || job->epochs == job->plan.epochs)
            return result;
        end_epoch(job);
    } else {
        job->observer->started(job->observer->context, &job->plan);
        for (uint64_t epoch = 1; epoch <= job->epochs; epoch++)
            show_epoch(job, epoch);
    }
    while (result == 0 && job->steps < job->plan.steps)
        result = advance(job);
    return result < 0 ? result : job_meet(job, sum_up);
}

int train(gw_comm *comm, const struct train_settings *settings,
          const struct train_observer *observer, struct train_outcome *outcome)
{
    *outcome = (struct train_outcome){.comm = comm};
    struct job job = {
        .comm = comm,
        .team.last_lost = -1,
        .settings = settings,
        .observer = observer,
        .outcome = outcome,
        .failure = &outcome->failure,
    };
    if (settings->algorithm->serve)
        return roles_play(&job);
    int result = job_open(&job);
    if (result == 0)
        result = run(&job);
    job_close(&job);
    return result;
}
