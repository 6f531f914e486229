#include "trainer/job.h"

#include <sodium.h>
#include <stdlib.h>

#include "trainer/output/output.h"

static uint64_t divide_up(uint64_t total, uint64_t part)
{
    return (total + part - 1) / part;
}

/* The plan follows the mean share of the data, so every rank takes the same steps. */
static void make_plan(struct job *job)
{
    const struct train_settings *settings = job->settings;
    struct train_plan *plan = &job->plan;
    plan->ranks = gw_size(job->comm);
    plan->training_samples = job->data.training.total;
    plan->test_samples = job->data.test.total;
    plan->data_origin = job->data.origin;
    plan->classes = job->data.classes;
    plan->shares = job->data.training.shares;

    uint64_t share = divide_up(plan->training_samples, (uint64_t)plan->ranks);
    plan->batch = settings->batch < share ? settings->batch : share;
    plan->steps_per_epoch = divide_up(share, plan->batch);
    plan->steps = settings->epochs * plan->steps_per_epoch;
    if (settings->step_limit && settings->step_limit < plan->steps)
        plan->steps = settings->step_limit;
    plan->epochs = divide_up(plan->steps, plan->steps_per_epoch);
}

static int make_model(struct job *job)
{
    struct model_shape shape = {
        .features = job->data.features,
        .classes = job->data.classes,
        .hidden = job->settings->hidden,
        .batch = job->plan.batch,
        .image = job->data.image,
    };
    int result = job->settings->model->create(&shape, &job->model, job->failure);
    if (result < 0)
        return result;
    job->plan.layout = job->model->layout;
    job->plan.parameters = job->model->parameters;
    return 0;
}

static int make_learner(struct job *job)
{
    const struct train_settings *settings = job->settings;
    const struct exchange *exchange = &settings->exchange;
    job->learner =
        (struct learner){.comm = job->comm, .exchange = exchange, .seed = settings->seed};
    struct sgd *sgd = &job->learner.sgd;
    sgd->count = job->model->parameters;
    sgd->momentum = (float)settings->momentum;
    sgd->weight_decay = (float)settings->weight_decay;
    sgd->parameters = gw_alloc(job->comm, sgd->count * sizeof(float));
    sgd->gradient = gw_alloc(job->comm, sgd->count * sizeof(float));
    if (!sgd->parameters || !sgd->gradient)
        return failure_from_library(job->failure, -ENOMEM);
    sgd->velocity = calloc(sgd->count, sizeof(float));
    if (!sgd->velocity)
        return FAIL_NO_MEMORY(job->failure, "the model; use smaller layers");

    struct random random = random_stream(settings->seed, RANDOM_WEIGHTS, 0);
    job->model->initialise(job->model, sgd->parameters, &random);
    job->plan.layers = &job->learner.layers;
    return layers_make(&job->learner.layers, job->model, exchange->codec, &exchange->layer_rules,
                       job->failure);
}

static int make_batches(struct job *job)
{
    size_t count = job->data.training.count;
    job->inputs = malloc(job->plan.batch * job->data.features * sizeof *job->inputs);
    job->labels = malloc(job->plan.batch);
    job->order = malloc(count * sizeof *job->order);
    if (!job->inputs || !job->labels || !job->order)
        return FAIL_NO_MEMORY(job->failure, "a batch; use a smaller one");
    for (size_t i = 0; i < count; i++)
        job->order[i] = (uint32_t)i;
    job->shuffler = random_stream(job->settings->seed, RANDOM_BATCHES, gw_rank(job->comm));
    return 0;
}

static int prepare(struct job *job)
{
    if (sodium_init() < 0)
        return FAIL(job->failure, -EIO, "libsodium cannot start");
    struct dataset_request request = {
        .path = job->settings->data,
        .label_column = job->settings->label_column,
        .partition = job->settings->partition,
        .training_limit = job->settings->training_limit,
        .test_limit = job->settings->test_limit,
        .uncentred = job->settings->model->uncentred,
        .seed = job->settings->seed,
        .rank = gw_rank(job->comm),
        .ranks = gw_size(job->comm),
    };
    int result = dataset_load(&job->data, &request, job->failure);
    if (result < 0)
        return result;
    make_plan(job);
    result = make_model(job);
    if (result == 0)
        result = make_learner(job);
    if (result < 0)
        return result;
    job_gather_facts(job);
    job->history = calloc(job->plan.epochs, sizeof *job->history);
    return job->history ? make_batches(job) : FAIL_NO_MEMORY(job->failure, "so many epochs");
}

int job_agree(struct job *job, int result)
{
    int32_t ranks = gw_size(job->comm);
    /* -EPROTO may only echo another rank's failure, so any other goes before it. */
    int32_t none = 2 * ranks;
    int32_t place = result < 0 ? gw_rank(job->comm) + (result == -EPROTO ? ranks : 0) : none;
    int32_t first = place;
    struct {
        int32_t result;
        struct failure failure;
    } news = {result, *job->failure};

    int status = gw_allreduce(job->comm, &first, &first, 1, GW_I32, GW_MIN);
    if (status == 0 && first == none)
        return 0;
    int32_t failures = place / ranks == first / ranks;
    first %= ranks;
    if (status == 0)
        status = gw_allreduce(job->comm, &failures, &failures, 1, GW_I32, GW_SUM);
    if (status == 0)
        status = gw_broadcast(job->comm, &news, sizeof news / sizeof(int32_t), GW_I32, first);
    if (status < 0)
        return result < 0 ? result : failure_from_library(job->failure, status);

    job->outcome->failed_together = true;
    news.failure.text[sizeof news.failure.text - 1] = '\0';
    if (failures == ranks)
        return FAIL(job->failure, news.result, "%s", news.failure.text);
    return FAIL(job->failure, news.result, "rank %d: %s", first, news.failure.text);
}

void job_note(const struct job *job, const char *format, ...)
{
    struct failure note;
    va_list arguments;
    va_start(arguments, format);
    failure_describe_list(&note, format, arguments);
    va_end(arguments);
    job->observer->noted(job->observer->context, note.text);
}

static int rejoin(struct job *job)
{
    if (!job->team.survives)
        return FAIL(job->failure, -ECONNRESET,
                    "a rank can rejoin only with --algorithm gossip; start the whole job again");
    job->team.is_newcomer = true;
    int result = prepare(job);
    if (result == 0)
        result = job->settings->algorithm->open(&job->learner, job->failure);
    if (result == 0)
        job_note(job, "rank %d has rejoined, and waits for the end of the epoch",
                 gw_rank(job->comm));
    return result;
}

int job_open(struct job *job)
{
    gw_member_status own = {0};
    gw_member(job->comm, gw_rank(job->comm), &own);
    job->team.survives = job->settings->survives && job->settings->algorithm->has_neighbours &&
                         gw_size(job->comm) > 1;
    if (own.incarnation > 0)
        return rejoin(job);
    int result = job_agree(job, prepare(job));
    if (result == 0)
        result = job_agree(job, job_compare_with_first_rank(job));
    if (result == 0)
        result = job_agree(job, job->settings->algorithm->open(&job->learner, job->failure));
    /* This goes first, as it makes a folder that the outputs may lie in. */
    if (result == 0)
        result = checkpoints_open(job);
    return result < 0 ? result : outputs_check(job);
}

void job_close(struct job *job)
{
    checkpoints_close(job);
    job->settings->algorithm->close(&job->learner);
    gw_free(job->comm, job->learner.sgd.parameters);
    gw_free(job->comm, job->learner.sgd.gradient);
    free(job->learner.sgd.velocity);
    free(job->inputs);
    free(job->labels);
    free(job->order);
    free(job->history);
    if (job->model)
        job->model->destroy(job->model);
    dataset_free(&job->data);
}
