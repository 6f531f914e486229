#include "trainer/federated/executor.h"

#include <string.h>

enum {
    FINISHED = 1,
    WIDTH_MAX = 1 << 20,
};

static const struct model_kind *read_model(struct reader *setup, struct hidden_layers *hidden)
{
    const uint64_t *widths = reader_array(setup, "hidden", GW_I64, &hidden->count);
    bool good = hidden->count <= MODEL_HIDDEN_MAX;
    for (size_t i = 0; good && i < hidden->count; i++) {
        hidden->widths[i] = widths[i];
        good = widths[i] >= 1 && widths[i] <= WIDTH_MAX;
    }
    const char *name = reader_text(setup, "model", 0);
    for (size_t i = 0; good && name && model_kind_at(i); i++)
        if (strcmp(model_kind_at(i)->name, name) == 0)
            return model_kind_at(i);
    return NULL;
}

static int compare_data(const struct executor *executor, struct reader *setup, const char *name,
                        const struct samples *samples)
{
    if (samples->checksum == reader_count(setup, name, 0, UINT32_MAX))
        return 0;
    return FAIL(executor->failure, -EPROTO,
                "rank %d: the %s in %s are not the server's; give every rank the same files",
                gw_rank(executor->job->comm), name, executor->job->settings->data);
}

static int load(struct executor *executor, struct reader *setup)
{
    struct hidden_layers hidden;
    const struct model_kind *kind = read_model(setup, &hidden);
    if (!kind) {
        setup->flawed = "model";
        return reader_check(setup, executor->failure);
    }
    executor->seed = reader_count(setup, "seed", 0, UINT64_MAX);
    struct dataset_request request = {
        .path = executor->job->settings->data,
        .training_limit = reader_count(setup, "training limit", 0, SIZE_MAX),
        .test_limit = reader_count(setup, "test limit", 0, SIZE_MAX),
        .seed = executor->seed,
        .ranks = 1,
        .uncentred = kind->uncentred,
    };
    if (reader_has(setup, "label column"))
        request.label_column = reader_text(setup, "label column", 0);

    struct worker *worker = &executor->worker;
    int result = reader_check(setup, executor->failure);
    if (result == 0)
        result = dataset_load(&worker->data, &request, executor->failure);
    if (result == 0)
        result = compare_data(executor, setup, "training data", &worker->data.training);
    if (result == 0)
        result = compare_data(executor, setup, "test data", &worker->data.test);
    struct model_shape shape = worker_shape(&worker->data, hidden);
    if (result == 0)
        result = kind->create(&shape, &worker->model, executor->failure);
    return result < 0 ? result : worker_open(worker, executor->failure);
}

static int open_coders(struct executor *executor, struct reader *setup)
{
    size_t count, left = executor->worker.sgd.count;
    const uint64_t *sizes = reader_array(setup, "layers", GW_I64, &count);
    for (size_t i = 0; i < count && i < MODEL_TENSORS_MAX && sizes[i] <= left; i++) {
        gw_coder_options options = GW_CODER_OPTIONS;
        options.seed = executor->seed << 8 | i;
        int result = gw_coder_open(executor->job->comm, reader_text(setup, "codec", i), &options,
                                   &executor->coders[i]);
        if (result < 0)
            return failure_from_library(executor->failure, result);
        executor->layer_sizes[executor->layer_count++] = sizes[i];
        left -= sizes[i];
    }
    if (left > 0 || executor->layer_count < count)
        setup->flawed = "layers";
    return reader_check(setup, executor->failure);
}

static int tell(const struct executor *executor, const struct event *event)
{
    return event_send(executor->outbox, &(int){SERVER_RANK}, 1, event, executor->failure);
}

static int set_up(struct executor *executor, struct reader *setup)
{
    executor->is_set_up = true;
    int result = load(executor, setup);
    if (result == 0)
        result = open_coders(executor, setup);
    return result < 0 ? result : tell(executor, &(struct event){.type = EVENT_READY});
}

static int update(struct executor *executor, struct reader *event)
{
    struct worker *worker = &executor->worker;
    const float *parameters = reader_floats(event, "parameters", worker->sgd.count);
    if (parameters)
        memcpy(worker->global, parameters, worker->sgd.count * sizeof *parameters);
    return reader_check(event, executor->failure);
}

static int carry_out(struct executor *executor, struct reader *task)
{
    static const struct {
        const char *type;
        __typeof__(executor_train) *run;
    } kinds[] = {
        {EVENT_TRAIN, executor_train},
        {EVENT_TEST, executor_test},
        {EVENT_TAU_ROUND, executor_tau_round},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        if (!event_is(task->delivery, kinds[i].type))
            continue;
        struct event answer = {.type = EVENT_ANSWER, .round = task->delivery->round};
        int result = kinds[i].run(executor, task, &answer);
        return result < 0 ? result : tell(executor, &answer);
    }
    return event_refuse(task->delivery, executor->failure);
}

static int obey(struct executor *executor, const gw_delivery *delivery)
{
    struct reader reader = {.delivery = delivery};
    if (event_is(delivery, EVENT_SHUT_DOWN))
        return FINISHED;
    /* After a restart, what was meant for the rank's earlier life may come first. */
    if (event_is(delivery, EVENT_SETUP))
        return executor->is_set_up ? 0 : set_up(executor, &reader);
    if (!executor->is_set_up)
        return 0;
    if (event_is(delivery, EVENT_UPDATE))
        return update(executor, &reader);
    if (event_is(delivery, EVENT_TAU_RUN))
        return executor_tau_run(executor, &reader);
    return carry_out(executor, &reader);
}

static int mourn(const struct executor *executor)
{
    gw_member_status server = {0};
    gw_member(executor->job->comm, SERVER_RANK, &server);
    return FAIL(executor->failure, -ECONNRESET,
                "rank %d has lost its server, as rank 0 %s; look for the cause on that host, and "
                "start the job again",
                gw_rank(executor->job->comm), *server.reason ? server.reason : "has died");
}

static int take_event(struct executor *executor)
{
    gw_delivery delivery;
    int result = gw_inbox_next(executor->inbox, SERVER_RANK, GW_DEFAULT_TIMEOUT, &delivery);
    if (result < 0)
        return failure_from_library(executor->failure, result);
    /* A server does not wait for a straggler to read that it should shut down. */
    if (delivery.event == GW_EVENT_CLOSED)
        return FINISHED;
    if (delivery.event != GW_EVENT_PARCEL)
        return mourn(executor);
    result = obey(executor, &delivery);
    gw_delivery_release(&delivery);
    return result;
}

static int enlist(struct executor *executor)
{
    gw_box_options options = GW_BOX_OPTIONS;
    options.peers = &(int){SERVER_RANK};
    options.peer_count = 1;
    int result = gw_inbox_open(executor->job->comm, EVENT_TAG, &options, &executor->inbox);
    if (result == 0)
        result = gw_outbox_open(executor->job->comm, EVENT_TAG, &options, &executor->outbox);
    if (result < 0)
        return failure_from_library(executor->failure, result);
    struct event event = {.type = EVENT_REGISTER};
    event_add_count(&event, "version", EVENT_VERSION);
    return tell(executor, &event);
}

int executor_run(const struct job *job)
{
    struct executor executor = {.job = job, .failure = job->failure};
    int result = enlist(&executor);
    while (result == 0)
        result = take_event(&executor);

    gw_outbox_close(executor.outbox, 0);
    gw_inbox_close(executor.inbox);
    for (size_t i = 0; i < executor.layer_count; i++)
        gw_coder_close(executor.coders[i]);
    tau_client_close(&executor.tau);
    worker_close(&executor.worker);
    return result == FINISHED ? 0 : result;
}
