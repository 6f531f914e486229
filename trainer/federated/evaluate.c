/* The executors score the server's model, a range of samples in each task. */
#include <stdlib.h>

#include "trainer/federated/server.h"

enum {
    SAMPLES_PER_TASK = 1024,
};

struct evaluation {
    struct server *server;
    const struct samples *samples;
    struct score *scores; /* by task, so that the sum does not depend on who was first */
};

static int describe(void *context, size_t index, int rank, struct event *task)
{
    (void)rank;
    const struct evaluation *evaluation = context;
    size_t first = index * SAMPLES_PER_TASK, left = evaluation->samples->count - first;
    task->type = EVENT_TEST;
    event_add_count(task, "on training data",
                    evaluation->samples == &evaluation->server->job->data.training);
    event_add_count(task, "first", first);
    event_add_count(task, "count", left < SAMPLES_PER_TASK ? left : SAMPLES_PER_TASK);
    return 0;
}

static int take(void *context, size_t index, gw_delivery *answer)
{
    const struct evaluation *evaluation = context;
    struct reader reader = {.delivery = answer};
    evaluation->scores[index].loss = reader_real(&reader, "loss");
    evaluation->scores[index].correct = reader_real(&reader, "correct");
    int result = reader_check(&reader, evaluation->server->job->failure);
    return result < 0 ? result : ANSWER_COUNTS;
}

int server_evaluate(struct server *server, const struct samples *samples, struct score *mean)
{
    size_t tasks = (samples->count + SAMPLES_PER_TASK - 1) / SAMPLES_PER_TASK;
    struct evaluation evaluation = {server, samples, calloc(tasks, sizeof(struct score))};
    if (!evaluation.scores)
        return FAIL_NO_MEMORY(server->job->failure, "a test");
    struct work work = {
        .count = tasks,
        .wanted = tasks,
        .deadline = server->job->settings->federated.deadline,
        .context = &evaluation,
        .describe = describe,
        .take = take,
    };
    int result = server_dispatch(server, &work);
    *mean = (struct score){0};
    for (size_t i = 0; i < tasks; i++) {
        mean->loss += evaluation.scores[i].loss;
        mean->correct += evaluation.scores[i].correct;
    }
    mean->loss /= (double)samples->count;
    mean->correct /= (double)samples->count;
    free(evaluation.scores);
    return result;
}
