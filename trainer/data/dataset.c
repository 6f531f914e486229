#include "trainer/data/dataset.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "trainer/data/client_map.h"
#include "trainer/data/files.h"
#include "trainer/data/moments.h"
#include "trainer/data/source.h"

struct loading {
    struct dataset *data;
    const struct dataset_request *request;
    struct failure *failure;
    struct source source;
    struct moments moments;
    void *sample;
    uint32_t *owners[DATA_SPLITS]; /* the rank of each sample */
    struct client_map map;
};

static size_t sample_bytes(const struct dataset *data)
{
    return data->features * (data->real ? sizeof(float) : 1);
}

static int open_source(struct loading *loading)
{
    static __typeof__(idx_source_open) *const openers[] = {[DATA_IDX] = idx_source_open,
                                                           [DATA_CIFAR] = cifar_source_open,
                                                           [DATA_CSV] = csv_source_open};
    const struct dataset_request *request = loading->request;
    int format = data_format_of(request->path, loading->failure);
    if (format < 0)
        return format;
    if (request->label_column && format != DATA_CSV)
        return FAIL(loading->failure, -EINVAL,
                    "the data set in %s is not CSV; leave out --label-column, or give --data a CSV "
                    "file",
                    request->path);
    return openers[format](&loading->source, loading->data, request, loading->failure);
}

static int deal(struct loading *loading, enum data_split split, struct samples *samples)
{
    const struct dataset_request *request = loading->request;
    size_t limit = split == DATA_TRAINING ? request->training_limit : request->test_limit;
    size_t available = loading->source.counts[split];
    samples->total = limit && limit < available ? limit : available;
    if (split == DATA_TRAINING && samples->total < (size_t)request->ranks)
        return FAIL(loading->failure, -EINVAL,
                    "%d ranks cannot share %zu training samples; use fewer ranks or more samples",
                    request->ranks, samples->total);

    struct deal deal = {
        .partition = split == DATA_TRAINING ? request->partition : (struct partition){0},
        .seed = request->seed,
        .ranks = (size_t)request->ranks,
        .labels = loading->source.labels[split],
        .count = samples->total,
    };
    if (deal.partition.kind == PARTITION_FILE) {
        int result = client_map_read(&loading->map, deal.partition.path, deal.count, limit > 0,
                                     loading->failure);
        if (result < 0)
            return result;
        if (loading->map.clients < deal.ranks)
            return FAIL(loading->failure, -EINVAL,
                        "%s names only %zu clients, not %zu; use no more ranks",
                        deal.partition.path, loading->map.clients, deal.ranks);
        deal.clients = loading->map.owners;
    }
    uint32_t *owners = loading->owners[split] = malloc(deal.count * sizeof *owners);
    if (!owners || !partition_deal(&deal, owners, &samples->shares))
        return FAIL_NO_MEMORY(loading->failure, "the partition");

    samples->checksum = (uint32_t)crc32_z(0, deal.labels, deal.count);
    /* Another host may have another file, or round the C library's logarithm differently. */
    if (deal.partition.kind == PARTITION_DIRICHLET || deal.partition.kind == PARTITION_FILE)
        samples->checksum =
            (uint32_t)crc32_z(samples->checksum, (uint8_t *)owners, deal.count * sizeof *owners);
    return 0;
}

static int read_share(struct loading *loading, enum data_split split, struct samples *samples)
{
    const struct source *source = &loading->source;
    const uint32_t *owners = loading->owners[split], rank = (uint32_t)loading->request->rank;
    size_t bytes = sample_bytes(loading->data), room = 1;
    for (size_t i = 0; i < samples->total; i++)
        room += owners[i] == rank || owners[i] == PARTITION_EVERYONE;
    bool keeps_values = !loading->request->labels_only;
    samples->values = malloc(keeps_values ? room * bytes : 1);
    samples->labels = malloc(room);
    if (!samples->values || !samples->labels)
        return FAIL_NO_MEMORY(loading->failure,
                              "this rank's samples; use more hosts or fewer samples");

    for (size_t i = 0; i < samples->total; i++) {
        int result = source->read(source->reader, split, i, loading->sample, loading->failure);
        if (result < 0)
            return result;
        samples->checksum = (uint32_t)crc32_z(samples->checksum, loading->sample, bytes);
        if (split == DATA_TRAINING)
            moments_add(&loading->moments, loading->sample);
        if (owners[i] != rank && owners[i] != PARTITION_EVERYONE)
            continue;
        if (keeps_values)
            memcpy((uint8_t *)samples->values + samples->count * bytes, loading->sample, bytes);
        samples->labels[samples->count++] = source->labels[split][i];
    }
    return 0;
}

static int load(struct loading *loading)
{
    struct dataset *data = loading->data;
    loading->sample = malloc(sample_bytes(data));
    data->mean = malloc(data->features * sizeof *data->mean);
    if (loading->source.separate_scales)
        data->scales = malloc(data->features * sizeof *data->scales);
    if (!loading->sample || !data->mean || (loading->source.separate_scales && !data->scales) ||
        !moments_init(&loading->moments, data->features, data->real))
        return FAIL_NO_MEMORY(loading->failure, "a sample");

    for (enum data_split split = 0; split < DATA_SPLITS; split++) {
        struct samples *samples = split == DATA_TRAINING ? &data->training : &data->test;
        int result = deal(loading, split, samples);
        if (result == 0)
            result = read_share(loading, split, samples);
        if (result < 0)
            return result;
    }
    moments_means(&loading->moments, data->mean);
    if (data->scales)
        moments_separate_scales(&loading->moments, data->scales);
    data->scale = data->scales ? 1 : moments_common_scale(&loading->moments);
    if (loading->request->uncentred && !data->scales) {
        memset(data->mean, 0, data->features * sizeof *data->mean);
        data->scale = data->real ? 1 : 1.0f / UINT8_MAX;
    }
    return 0;
}

int dataset_load(struct dataset *data, const struct dataset_request *request,
                 struct failure *failure)
{
    *data = (struct dataset){0};
    struct loading loading = {.data = data, .request = request, .failure = failure};
    int result = open_source(&loading);
    if (result == 0)
        result = load(&loading);

    if (loading.source.reader)
        loading.source.close(loading.source.reader);
    for (enum data_split split = 0; split < DATA_SPLITS; split++) {
        free(loading.source.labels[split]);
        free(loading.owners[split]);
    }
    moments_free(&loading.moments);
    free(loading.sample);
    free(loading.map.owners);
    return result;
}

void dataset_inputs(const struct dataset *data, const struct samples *samples, size_t index,
                    float *restrict inputs)
{
    if (data->real) {
        const float *values = (const float *)samples->values + index * data->features;
        for (size_t i = 0; i < data->features; i++)
            inputs[i] = (values[i] - data->mean[i]) * data->scale;
    } else {
        const uint8_t *values = (const uint8_t *)samples->values + index * data->features;
        for (size_t i = 0; i < data->features; i++)
            inputs[i] = ((float)values[i] - data->mean[i]) * data->scale;
    }
    for (size_t i = 0; data->scales && i < data->features; i++)
        inputs[i] *= data->scales[i];
}

void dataset_free(struct dataset *data)
{
    for (size_t i = 0; data->class_names && i < data->classes; i++)
        free(data->class_names[i]);
    free(data->class_names);
    free(data->training.values);
    free(data->training.labels);
    free(data->test.values);
    free(data->test.labels);
    free(data->mean);
    free(data->scales);
    *data = (struct dataset){0};
}
