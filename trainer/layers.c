#include "trainer/layers.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* "fc1" stands for "fc1.weight" and "fc1.bias". */
static bool matches(const char *pattern, const char *name)
{
    size_t stem = strcspn(name, ".");
    return fnmatch(pattern, name, 0) == 0 ||
           (strlen(pattern) == stem && strncmp(pattern, name, stem) == 0);
}

static int apply_rule(struct layers *layers, const struct layer_rule *rule, struct failure *failure)
{
    char names[640] = "";
    bool used = false;
    for (struct layer *layer = layers->items; layer < layers->items + layers->count; layer++) {
        if (matches(rule->pattern, layer->name)) {
            layer->codec = rule->codec;
            used = true;
        }
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "", layer->name);
    }
    if (used)
        return 0;
    return FAIL(failure, -EINVAL, "--layer-codec names '%s', but this model's tensors are %s",
                rule->pattern, names);
}

int layers_make(struct layers *layers, const struct model *model, const char *codec,
                const struct layer_rules *rules, struct failure *failure)
{
    codec = codec ? codec : "none";
    if (rules->count == 0 && rules->uncompressed_below == 0) {
        layers->count = 1;
        layers->items[0] =
            (struct layer){.name = "all", .count = model->parameters, .codec = codec};
        return 0;
    }
    layers->count = model->tensor_count;
    for (size_t i = 0; i < layers->count; i++) {
        const struct model_tensor *tensor = &model->tensors[i];
        layers->items[i] = (struct layer){
            .name = tensor->name,
            .offset = tensor->offset,
            .count = tensor->count,
            .codec = tensor->count < rules->uncompressed_below ? "none" : codec,
        };
    }
    int result = 0;
    for (size_t i = 0; i < rules->count && result == 0; i++)
        result = apply_rule(layers, &rules->items[i], failure);
    return result;
}
