#include "trainer/federated/overrides.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/federated/settings.h"

#define FIELD(name) #name, offsetof(struct local_settings, name)
#define EXAMPLE "{\"1\": {\"learning_rate\": 0.01}}"

static const struct field {
    const char *name;
    size_t offset;
    double least, below;
    bool whole;
} fields[] = {
    {FIELD(learning_rate), 0, 1e6, false},
    {FIELD(momentum), 0, 1, false},
    {FIELD(weight_decay), 0, 1, false},
    {FIELD(mu), 0, 1e6, false},
    {FIELD(local_steps), 1, LOCAL_STEPS_MAX + 1, true},
    {FIELD(batch), 0, LOCAL_BATCH_MAX + 1, true},
};

enum {
    FIELDS = sizeof fields / sizeof fields[0],
};

struct place {
    const char *path, *client;
    struct failure *failure;
};

static int check_setting(struct place at, const char *name, const json_t *value)
{
    for (const struct field *field = fields; field < fields + FIELDS; field++) {
        if (strcmp(field->name, name) != 0)
            continue;
        double number = json_is_number(value) ? json_number_value(value) : NAN;
        if (number >= field->least && number < field->below &&
            (!field->whole || number == floor(number)))
            return 0;
        return FAIL(at.failure, -EINVAL,
                    "%s, client %s: %s takes a %snumber from %.0f to below %.0f", at.path,
                    at.client, name, field->whole ? "whole " : "", field->least, field->below);
    }
    return FAIL(at.failure, -EINVAL,
                "%s, client %s: '%.60s' is no setting; use learning_rate, momentum, weight_decay, "
                "mu, local_steps or batch",
                at.path, at.client, name);
}

static int check_client(struct place at, json_t *settings, size_t clients)
{
    char *end;
    if (*at.client < '1' || *at.client > '9' || strtoull(at.client, &end, 10) > clients || *end)
        return FAIL(at.failure, -EINVAL, "%s: '%.60s' is no client; use a number from 1 to %zu",
                    at.path, at.client, clients);
    if (!json_is_object(settings))
        return FAIL(at.failure, -EINVAL, "%s, client %s: give it an object, as in " EXAMPLE,
                    at.path, at.client);
    const char *name;
    json_t *value;
    json_object_foreach (settings, name, value) {
        int result = check_setting(at, name, value);
        if (result < 0)
            return result;
    }
    return 0;
}

int overrides_read(json_t **overrides, const char *path, size_t clients, struct failure *failure)
{
    json_error_t error;
    *overrides = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!*overrides && error.line < 1)
        return FAIL(failure, -EINVAL, "--client-settings: %s; check the path", error.text);
    if (!*overrides)
        return FAIL(failure, -EINVAL, "%s, line %d: %s; write JSON such as " EXAMPLE, path,
                    error.line, error.text);
    if (!json_is_object(*overrides))
        return FAIL(failure, -EINVAL, "%s holds a list; write an object such as " EXAMPLE, path);
    const char *client;
    json_t *settings;
    json_object_foreach (*overrides, client, settings) {
        int result = check_client((struct place){path, client, failure}, settings, clients);
        if (result < 0)
            return result;
    }
    return 0;
}

void overrides_apply(const json_t *overrides, size_t client, struct local_settings *settings)
{
    char key[24];
    snprintf(key, sizeof key, "%zu", client + 1);
    const json_t *own = json_object_get(overrides, key);
    for (const struct field *field = fields; own && field < fields + FIELDS; field++) {
        const json_t *value = json_object_get(own, field->name);
        if (value)
            *(double *)((char *)settings + field->offset) = json_number_value(value);
    }
}
