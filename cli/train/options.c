#include "cli/train/options.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/launch/options.h"
#include "cli/train/exchange.h"
#include "cli/train/served.h"
#include "cli/usage.h"
#include "trainer/data/dataset.h"

#define COMMAND "train"

static const struct train_settings defaults = {
    .data = DATA_DEFAULT_FOLDER,
    .batch = TRAIN_BATCH_UNSET,
    .seed = 1,
    .learning_rate = NAN, /* the model's */
    .momentum = NAN,
    .weight_decay = NAN,
};

enum {
    USUAL_BATCH = 64,
    EPOCHS_MAX = 1000000,
    BATCH_MAX = 1 << 20,
    WIDTH_MAX = 1 << 20,
    LEARNING_RATE_MAX = 1000000,
};

enum {
    OPTION_DATA = LAUNCH_OPTIONS_END,
    OPTION_LABEL_COLUMN,
    OPTION_PARTITION,
    OPTION_MODEL,
    OPTION_HIDDEN,
    OPTION_ALGORITHM,
    OPTION_EPOCHS,
    OPTION_BATCH,
    OPTION_LEARNING_RATE,
    OPTION_MOMENTUM,
    OPTION_WEIGHT_DECAY,
    OPTION_SEED,
    OPTION_STEPS,
    OPTION_SAMPLES,
    OPTION_TRAIN_SAMPLES,
    OPTION_TEST_SAMPLES,
    OPTION_CHECKPOINT,
    OPTION_CHECKPOINT_EVERY,
    OPTION_RESUME,
    OPTION_SAVE,
    OPTION_REPORT,
    OPTION_JSON,
};

static const struct option long_options[] = {
    LAUNCH_LONG_OPTIONS,
    EXCHANGE_LONG_OPTIONS,
    {"data", required_argument, NULL, OPTION_DATA},
    {"label-column", required_argument, NULL, OPTION_LABEL_COLUMN},
    {"partition", required_argument, NULL, OPTION_PARTITION},
    {"model", required_argument, NULL, OPTION_MODEL},
    {"hidden", required_argument, NULL, OPTION_HIDDEN},
    {"algorithm", required_argument, NULL, OPTION_ALGORITHM},
    {"epochs", required_argument, NULL, OPTION_EPOCHS},
    {"batch", required_argument, NULL, OPTION_BATCH},
    {"batch-size", required_argument, NULL, OPTION_BATCH},
    {"learning-rate", required_argument, NULL, OPTION_LEARNING_RATE},
    {"lr", required_argument, NULL, OPTION_LEARNING_RATE},
    {"momentum", required_argument, NULL, OPTION_MOMENTUM},
    {"weight-decay", required_argument, NULL, OPTION_WEIGHT_DECAY},
    {"seed", required_argument, NULL, OPTION_SEED},
    {"steps", required_argument, NULL, OPTION_STEPS},
    {"samples", required_argument, NULL, OPTION_SAMPLES},
    {"train-samples", required_argument, NULL, OPTION_TRAIN_SAMPLES},
    {"test-samples", required_argument, NULL, OPTION_TEST_SAMPLES},
    {"checkpoint", required_argument, NULL, OPTION_CHECKPOINT},
    {"checkpoint-every", required_argument, NULL, OPTION_CHECKPOINT_EVERY},
    {"resume", no_argument, NULL, OPTION_RESUME},
    {"save", required_argument, NULL, OPTION_SAVE},
    {"report", required_argument, NULL, OPTION_REPORT},
    {"json", no_argument, NULL, OPTION_JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static struct usage_value given(const char *option)
{
    return (struct usage_value){COMMAND, option, optarg};
}

static bool take_count(const char *option, int least, int most, uint64_t *count)
{
    int value;
    if (!usage_integer(given(option), least, most, &value))
        return false;
    *count = (uint64_t)value;
    return true;
}

static bool take_real(const char *option, int limit, double *value)
{
    char *end;
    *value = strtod(optarg, &end);
    if (end == optarg || *end || !(*value >= 0 && *value < limit))
        return usage_error(COMMAND, "%s takes a number from 0 to below %d, such as 0.05, not '%s'",
                           option, limit, optarg);
    return true;
}

static bool take_path(const char *option, const char **path)
{
    *path = optarg;
    return *optarg || usage_error(COMMAND, "%s takes a path, and this one is empty", option);
}

static bool take_hidden(struct hidden_layers *hidden)
{
    hidden->count = 0;
    for (char *next = optarg; isdigit((unsigned char)*next); next++) {
        unsigned long width = strtoul(next, &next, 10);
        if (width < 1 || width > WIDTH_MAX || hidden->count == MODEL_HIDDEN_MAX)
            break;
        hidden->widths[hidden->count++] = width;
        if (*next == '\0')
            return true;
        if (*next != ',' && *next != '-')
            break;
    }
    return usage_error(COMMAND,
                       "--hidden takes up to %d widths from 1 to %d, such as 256,128, not '%s'",
                       MODEL_HIDDEN_MAX, WIDTH_MAX, optarg);
}

static const char *model_name_at(size_t index)
{
    return model_kind_at(index) ? model_kind_at(index)->name : NULL;
}

static const char *algorithm_name_at(size_t index)
{
    return algorithm_at(index) ? algorithm_at(index)->name : NULL;
}

static bool take_choice(int option, struct train_settings *settings)
{
    size_t index = 0;
    bool known;
    if (option == OPTION_MODEL) {
        known = usage_choice(given("--model"), model_name_at, &index);
        settings->model = model_kind_at(index);
    } else {
        known = usage_choice(given("--algorithm"), algorithm_name_at, &index);
        settings->algorithm = algorithm_at(index);
    }
    return known;
}

static bool take_option(int option, char **argv, struct train_options *options)
{
    struct train_settings *settings = &options->settings;
    switch (option) {
    case 'h':
        options->help = true;
        return true;
    case OPTION_DATA:
        settings->data = optarg;
        return true;
    case OPTION_LABEL_COLUMN:
        settings->label_column = optarg;
        return true;
    case OPTION_PARTITION:
        return partition_parse(optarg, &settings->partition) ||
               usage_error(COMMAND, "--partition takes " PARTITION_CHOICES ", not '%s'", optarg);
    case OPTION_MODEL:
    case OPTION_ALGORITHM:
        return take_choice(option, settings);
    case OPTION_HIDDEN:
        return take_hidden(&settings->hidden);
    case OPTION_EPOCHS:
        return take_count("--epochs", 1, EPOCHS_MAX, &settings->epochs);
    case OPTION_BATCH:
        return take_count("--batch", 0, BATCH_MAX, &settings->batch);
    case OPTION_LEARNING_RATE:
        return take_real("--learning-rate", LEARNING_RATE_MAX, &settings->learning_rate);
    case OPTION_MOMENTUM:
        return take_real("--momentum", 1, &settings->momentum);
    case OPTION_WEIGHT_DECAY:
        return take_real("--weight-decay", 1, &settings->weight_decay);
    case OPTION_SEED:
        return take_count("--seed", 0, INT_MAX, &settings->seed);
    case OPTION_STEPS:
        return take_count("--steps", 1, INT_MAX, &settings->step_limit);
    case OPTION_SAMPLES:
        return take_count("--samples", 1, INT_MAX, &settings->training_limit) &&
               take_count("--samples", 1, INT_MAX, &settings->test_limit);
    case OPTION_TRAIN_SAMPLES:
        return take_count("--train-samples", 1, INT_MAX, &settings->training_limit);
    case OPTION_TEST_SAMPLES:
        return take_count("--test-samples", 1, INT_MAX, &settings->test_limit);
    case OPTION_CHECKPOINT:
        return take_path("--checkpoint", &settings->checkpoint);
    case OPTION_CHECKPOINT_EVERY:
        return take_count("--checkpoint-every", 1, INT_MAX, &settings->checkpoint_steps);
    case OPTION_RESUME:
        settings->resume = true;
        return true;
    case OPTION_SAVE:
        return take_path("--save", &settings->save);
    case OPTION_REPORT:
        return take_path("--report", &settings->report);
    case OPTION_JSON:
        options->json = true;
        return true;
    default:
        if (option >= SERVED_OPTION_FIRST)
            return served_take_option(option, options);
        if (option >= EXCHANGE_OPTION_GRAPH)
            return exchange_take_option(option, argv, &settings->exchange);
        return launch_take_option(COMMAND, option, argv, 1, &options->launch);
    }
}

static bool complete_model(struct train_settings *settings)
{
    const struct model_kind *model = settings->model;
    if (settings->hidden.count > 0 && model->hidden.count == 0)
        return usage_error(COMMAND, "--model %s has no hidden layers, so leave out --hidden",
                           model->name);
    if (settings->hidden.count == 0)
        settings->hidden = model->hidden;
    if (settings->algorithm->serve)
        return true;
    if (settings->batch == 0)
        return usage_error(COMMAND, "--batch 0 is for the algorithms with a server; give a size");
    settings->batch = settings->batch == TRAIN_BATCH_UNSET ? USUAL_BATCH : settings->batch;
    settings->momentum = isnan(settings->momentum) ? 0.9 : settings->momentum;
    settings->weight_decay = isnan(settings->weight_decay) ? 0.0005 : settings->weight_decay;
    if (settings->epochs == 0)
        settings->epochs = model->epochs;
    /* A small batch's noise, at the full rate, would switch the hidden units off for good. */
    double batch_share = fmin(1, (double)settings->batch / USUAL_BATCH);
    double rate = model->learning_rate;
    if (settings->partition.kind == PARTITION_BY_LABEL && model->by_label_learning_rate > 0)
        rate = model->by_label_learning_rate;
    if (isnan(settings->learning_rate))
        settings->learning_rate = rate * batch_share;
    return true;
}

static bool check_files(const struct train_settings *settings)
{
    if (!settings->checkpoint && (settings->resume || settings->checkpoint_steps))
        return usage_error(COMMAND, "%s needs --checkpoint DIR",
                           settings->resume ? "--resume" : "--checkpoint-every");
    if (settings->save && settings->report && strcmp(settings->save, settings->report) == 0)
        return usage_error(COMMAND, "--save and --report name the same file");
    return true;
}

bool train_options_read(int argc, char **argv, struct train_options *options)
{
    *options = (struct train_options){.settings = defaults};
    options->settings.model = model_kind_at(0);
    options->settings.algorithm = algorithm_at(0);
    struct option all[SERVED_OPTIONS + sizeof long_options / sizeof long_options[0]];
    served_long_options(all);
    memcpy(all + SERVED_OPTIONS, long_options, sizeof long_options);
    int option;
    while ((option = getopt_long(argc, argv, "+:n:h", all, NULL)) != -1) {
        if (!take_option(option, argv, options))
            return false;
        if (options->help)
            return true;
    }
    if (optind < argc)
        return usage_error(COMMAND, "'%s' is not an option; a data folder goes after --data",
                           argv[optind]);
    struct train_settings *settings = &options->settings;
    /* With -n, the first failure ends all ranks anyway. */
    settings->survives = options->launch.ranks == 0;
    if (!served_complete(options))
        return false;
    options->neighbour_flags_unused = exchange_complete(&settings->exchange, settings->algorithm);
    return check_files(settings) && complete_model(settings);
}
