/* The length of a JSON header, the header, and then the tensors that it lists, without gaps. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/atomic_file.h"
#include "trainer/json_text.h"
#include "trainer/output/output.h"

enum {
    HEADER_ALIGNMENT = 8,
    USUAL_HEADER_BYTES = 1 << 16,
};

struct contents {
    json_t *header;
    float *values;
    size_t count;
    bool out_of_memory;
};

static size_t value_count(const struct job *job)
{
    return job->model->parameters + 2 * job->data.features;
}

uint64_t safetensors_bytes(const struct job *job)
{
    return USUAL_HEADER_BYTES + value_count(job) * sizeof(float);
}

/* Returns where the tensor's values go. */
static float *add_tensor(struct contents *contents, const char *name, const size_t *shape,
                         size_t dimensions)
{
    json_t *sizes = json_array();
    size_t first = contents->count, count = 1;
    for (size_t i = 0; i < dimensions; i++) {
        contents->out_of_memory |=
            json_array_append_new(sizes, json_integer((json_int_t)shape[i])) < 0;
        count *= shape[i];
    }
    contents->count += count;
    json_int_t width = sizeof(float);
    json_t *entry = json_pack("{s:s, s:o, s:[I,I]}", "dtype", "F32", "shape", sizes, "data_offsets",
                              width * (json_int_t)first, width * (json_int_t)contents->count);
    contents->out_of_memory |= json_object_set_new(contents->header, name, entry) < 0;
    return contents->values + first;
}

static void add_input_scaling(struct contents *contents, const struct dataset *data)
{
    float *mean = add_tensor(contents, "input.mean", &data->features, 1);
    float *scale = add_tensor(contents, "input.scale", &data->features, 1);
    for (size_t i = 0; i < data->features; i++) {
        mean[i] = data->mean[i];
        scale[i] = data->scales ? data->scales[i] : data->scale;
    }
}

/* A JSON array, as a string. NULL if the classes have no names. */
static json_t *class_names(const struct dataset *data)
{
    json_t *names = json_array();
    for (size_t i = 0; data->class_names && i < data->classes; i++)
        json_array_append_new(names, json_text(data->class_names[i]));
    char *text = json_array_size(names) == data->classes ? json_dumps(names, JSON_COMPACT) : NULL;
    json_t *string = json_string(text);
    free(text);
    json_decref(names);
    return string;
}

/* Values must be strings. One that is not UTF-8 is left out. */
static json_t *metadata(const struct job *job)
{
    /* Loaders of PyTorch models ask for this, which says that the shapes are PyTorch's. */
    json_t *object = json_pack("{s:s}", "format", "pt");
    for (size_t i = 0; i < job->facts.count; i++)
        json_object_set_new(object, job->facts.items[i].name,
                            json_string(job->facts.items[i].value));
    json_object_set_new(object, "classes", class_names(&job->data));
    json_object_set_new(object, "test accuracy",
                        json_sprintf("%.9g", job->outcome->last.test_accuracy));
    return object;
}

static int write_file(const struct contents *contents, const char *header, const char *path,
                      struct failure *failure)
{
    struct atomic_file file;
    int result = atomic_file_open(&file, path, failure);
    if (result < 0)
        return result;
    size_t length = strlen(header), padding = -length % HEADER_ALIGNMENT;
    uint64_t padded = length + padding;
    atomic_file_write(&file, &padded, sizeof padded);
    atomic_file_write(&file, header, length);
    atomic_file_write(&file, "        ", padding);
    atomic_file_write(&file, contents->values, contents->count * sizeof(float));
    return atomic_file_commit(&file, failure);
}

int safetensors_write(const struct job *job, const float *parameters, const char *path)
{
    struct contents contents = {.values = malloc(value_count(job) * sizeof(float))};
    if (!contents.values)
        return FAIL_NO_MEMORY(job->failure, path);
    contents.header = json_pack("{s:o}", "__metadata__", metadata(job));
    for (size_t i = 0; i < job->model->tensor_count; i++) {
        const struct model_tensor *tensor = &job->model->tensors[i];
        model_tensor_export(tensor, parameters,
                            add_tensor(&contents, tensor->name, tensor->shape, tensor->dimensions));
    }
    add_input_scaling(&contents, &job->data);

    char *header = contents.out_of_memory ? NULL : json_dumps(contents.header, JSON_COMPACT);
    int result = header ? write_file(&contents, header, path, job->failure)
                        : FAIL_NO_MEMORY(job->failure, path);
    free(header);
    free(contents.values);
    json_decref(contents.header);
    return result;
}
