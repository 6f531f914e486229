#include "trainer/federated/worker.h"

#include <stdlib.h>
#include <string.h>

enum {
    INPUT_BYTES_KEPT = 16 << 20,
};

struct model_shape worker_shape(const struct dataset *data, struct hidden_layers hidden)
{
    return (struct model_shape){data->features, data->classes, hidden, WORKER_CHUNK, data->image};
}

int worker_open(struct worker *worker, struct failure *failure)
{
    size_t count = worker->model->parameters, row_bytes = worker->data.features * sizeof(float);
    worker->global = calloc(count, sizeof(float));
    worker->chunk_gradient = calloc(count, sizeof(float));
    worker->sgd = (struct sgd){
        .count = count,
        .parameters = calloc(count, sizeof(float)),
        .gradient = calloc(count, sizeof(float)),
        .velocity = calloc(count, sizeof(float)),
    };
    worker->share.order = calloc(worker->data.training.count, sizeof(uint32_t));
    worker->rows = (INPUT_BYTES_KEPT / row_bytes / WORKER_CHUNK + 1) * WORKER_CHUNK;
    worker->inputs = calloc(worker->rows, row_bytes);
    worker->labels = calloc(worker->rows, 1);
    worker->origins = calloc(worker->rows, sizeof *worker->origins);
    if (!worker->global || !worker->chunk_gradient || !worker->sgd.parameters ||
        !worker->sgd.gradient || !worker->sgd.velocity || !worker->share.order || !worker->inputs ||
        !worker->labels || !worker->origins)
        return FAIL_NO_MEMORY(failure, "the model; use smaller layers");
    return 0;
}

void worker_close(struct worker *worker)
{
    free(worker->global);
    free(worker->chunk_gradient);
    free(worker->sgd.parameters);
    free(worker->sgd.gradient);
    free(worker->sgd.velocity);
    free(worker->share.order);
    free(worker->inputs);
    free(worker->labels);
    free(worker->origins);
    if (worker->model)
        worker->model->destroy(worker->model);
    dataset_free(&worker->data);
}

static void load_row(struct worker *worker, const struct batch *batch, size_t place)
{
    size_t row = place % worker->rows;
    size_t sample = batch->indices ? batch->indices[place] : batch->first + place;
    const uint8_t *origin = batch->samples->labels + sample;
    if (worker->origins[row] == origin)
        return;
    worker->origins[row] = origin;
    worker->labels[row] = *origin;
    dataset_inputs(&worker->data, batch->samples, sample,
                   worker->inputs + row * worker->data.features);
}

static void add_scaled(float *restrict sum, const float *values, float factor, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] += factor * values[i];
}

struct score worker_score(struct worker *worker, const float *parameters, struct batch batch,
                          float *gradient)
{
    struct model *model = worker->model;
    bool in_parts = gradient && batch.count > WORKER_CHUNK;
    if (in_parts)
        memset(gradient, 0, model->parameters * sizeof *gradient);
    struct score total = {0};
    for (size_t done = 0; done < batch.count; done += WORKER_CHUNK) {
        size_t count = batch.count - done < WORKER_CHUNK ? batch.count - done : WORKER_CHUNK;
        for (size_t i = 0; i < count; i++)
            load_row(worker, &batch, done + i);
        size_t row = done % worker->rows;
        const float *inputs = worker->inputs + row * worker->data.features;
        float *logits = model->forward(model, parameters, inputs, count);
        struct score score = model_score(model, parameters, logits, worker->labels + row, count,
                                         worker->data.classes);
        total.loss += score.loss;
        total.correct += score.correct;
        if (gradient)
            model->backward(model, parameters, inputs, count,
                            in_parts ? worker->chunk_gradient : gradient);
        if (in_parts)
            add_scaled(gradient, worker->chunk_gradient, (float)count / (float)batch.count,
                       model->parameters);
    }
    return total;
}

bool worker_take_share(struct worker *worker, const uint32_t *indices, size_t count, size_t batch,
                       struct random shuffler)
{
    struct share *share = &worker->share;
    const struct samples *samples = &worker->data.training;
    count = indices ? count : samples->count;
    if (count == 0 || count > samples->count)
        return false;
    for (size_t i = 0; i < count; i++) {
        share->order[i] = indices ? indices[i] : (uint32_t)i;
        if (share->order[i] >= samples->count)
            return false;
    }
    share->count = share->next = count;
    share->shuffler = shuffler;
    bool whole = batch == 0 || batch >= count;
    share->batch = (struct batch){samples, whole ? share->order : NULL, 0, whole ? count : batch};
    return true;
}

void worker_draw(struct worker *worker)
{
    struct share *share = &worker->share;
    if (share->batch.count == share->count)
        return;
    if (share->next + share->batch.count > share->count) {
        random_shuffle(&share->shuffler, share->order, share->count);
        share->next = 0;
    }
    share->batch.indices = share->order + share->next;
    share->next += share->batch.count;
}

void worker_restart(struct worker *worker)
{
    memcpy(worker->sgd.parameters, worker->global, worker->sgd.count * sizeof(float));
    memset(worker->sgd.velocity, 0, worker->sgd.count * sizeof(float));
}

double worker_gradient(struct worker *worker)
{
    struct batch batch = worker->share.batch;
    return worker_score(worker, worker->sgd.parameters, batch, worker->sgd.gradient).loss /
           (double)batch.count;
}
