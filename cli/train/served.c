#include "cli/train/served.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/usage.h"

#define COMMAND "train"
#define AT(field) offsetof(struct train_settings, field)

enum users {
    FEDAVG = 1,
    FEDPROX = 2,
    FEDYOGI = 4,
    TAU = 8,
    FEDERATED = FEDAVG | FEDPROX | FEDYOGI,
};

enum kind {
    COUNT,
    REAL,     /* from `least` to below `most` */
    POSITIVE, /* above 0, and up to `most` */
    SWITCH,
    PATH,
    TAUS,
};

enum {
    REJOIN_FLAG = 1
};

static const struct flag {
    const char *name;
    enum users users;
    enum kind kind;
    size_t offset;
    double least, most, usual;
} flags[] = {
    {"--test-every", FEDERATED | TAU, COUNT, AT(server.test_every), 1, INT_MAX, 0},
    [REJOIN_FLAG] = {"--rejoin-timeout", FEDERATED | TAU, REAL, AT(server.rejoin_timeout), 0, 1e6,
                     60},
    {"--clients", FEDERATED, COUNT, AT(federated.clients), 1, 1e8, 0},
    {"--clients-per-round", FEDERATED, COUNT, AT(federated.clients_per_round), 1, 1e8, 0},
    {"--rounds", FEDERATED, COUNT, AT(federated.rounds), 1, INT_MAX, 0},
    {"--min-executors", FEDERATED, COUNT, AT(federated.min_executors), 1, INT_MAX, 0},
    {"--over-commit", FEDERATED, REAL, AT(federated.over_commit), 1, 1000, 1},
    {"--deadline", FEDERATED, POSITIVE, AT(federated.deadline), 0, 1e6, 0},
    {"--quorum", FEDERATED, COUNT, AT(federated.quorum), 1, 1e8, 1},
    {"--equal-weights", FEDERATED, SWITCH, AT(federated.equal_weights), 0, 0, 0},
    {"--lr-decay", FEDERATED, POSITIVE, AT(federated.learning_rate_decay), 0, 1, 1},
    {"--client-settings", FEDERATED, PATH, AT(federated.client_settings), 0, 0, 0},
    {"--server-lr", FEDERATED, POSITIVE, AT(federated.server_rate), 0, 1e6, NAN},
    {"--mu", FEDPROX, REAL, AT(federated.mu), 0, 1e6, 0.1},
    {"--beta1", FEDYOGI, REAL, AT(federated.beta1), 0, 1, 0.9},
    {"--beta2", FEDYOGI, REAL, AT(federated.beta2), 0, 1, 0.99},
    {"--epsilon", FEDYOGI, POSITIVE, AT(federated.epsilon), 0, 1e6, 1e-8},
    {"--tau", TAU, TAUS, AT(tau), 0, 0, 0},
    {"--tau-max", TAU, COUNT, AT(tau.tau_max), 1, LOCAL_STEPS_MAX, 100},
    {"--budget", TAU, POSITIVE, AT(tau.budget), 0, 1e9, 15},
    {"--step-cost", TAU, POSITIVE, AT(tau.step_cost), 0, 1e9, NAN},
    {"--round-cost", TAU, REAL, AT(tau.round_cost), 0, 1e9, NAN},
    {"--phi", TAU, POSITIVE, AT(tau.phi), 0, 1e6, NAN},
    {"--smoothing", TAU, REAL, AT(tau.smoothing), 0, 1, 0},
    {"--batch-reuse", TAU, COUNT, AT(tau.batch_reuse), 1, INT_MAX, 3},
    {"--no-min-loss", TAU, SWITCH, AT(tau.keeps_last), 0, 0, 0},
};

_Static_assert(sizeof flags / sizeof flags[0] == SERVED_OPTIONS, "one entry for each");

void served_long_options(struct option *options)
{
    for (int i = 0; i < SERVED_OPTIONS; i++)
        options[i] = (struct option){flags[i].name + strlen("--"),
                                     flags[i].kind == SWITCH ? no_argument : required_argument,
                                     NULL, SERVED_OPTION_FIRST + i};
}

static bool take_real(const struct flag *flag, double *value)
{
    char *end;
    *value = strtod(optarg, &end);
    bool is_number = end != optarg && !*end;
    if (flag->kind == POSITIVE)
        return (is_number && *value > 0 && *value <= flag->most) ||
               usage_error(COMMAND, "%s takes a number above 0 and up to %.0f, not '%s'",
                           flag->name, flag->most, optarg);
    return (is_number && *value >= flag->least && *value < flag->most) ||
           usage_error(COMMAND, "%s takes a number from %.0f to below %.0f, not '%s'", flag->name,
                       flag->least, flag->most, optarg);
}

static bool take_taus(struct tau_settings *settings)
{
    static const char adaptive[] = "adaptive";
    settings->runs = 0;
    for (char *next = optarg; settings->runs < TAU_RUNS_MAX; next++) {
        uint64_t tau = TAU_ADAPTIVE;
        if (strncmp(next, adaptive, strlen(adaptive)) == 0) {
            next += strlen(adaptive);
        } else {
            tau = isdigit((unsigned char)*next) ? strtoull(next, &next, 10) : 0;
            if (tau < 1 || tau > LOCAL_STEPS_MAX)
                break;
        }
        settings->taus[settings->runs++] = tau;
        if (*next == '\0')
            return true;
        if (*next != ',')
            break;
    }
    return usage_error(COMMAND,
                       "--tau takes adaptive, a number from 1 to %d, or up to %d of them as in "
                       "adaptive,1,10, not '%s'",
                       LOCAL_STEPS_MAX, TAU_RUNS_MAX, optarg);
}

bool served_take_option(int option, struct train_options *options)
{
    const struct flag *flag = &flags[option - SERVED_OPTION_FIRST];
    void *value = (char *)&options->settings + flag->offset;
    options->served_flags |= UINT64_C(1) << (option - SERVED_OPTION_FIRST);
    int count = 0;
    switch (flag->kind) {
    case COUNT:
        if (!usage_integer((struct usage_value){COMMAND, flag->name, optarg}, (int)flag->least,
                           (int)flag->most, &count))
            return false;
        *(uint64_t *)value = (uint64_t)count;
        return true;
    case SWITCH:
        *(bool *)value = true;
        return true;
    case PATH:
        *(const char **)value = optarg;
        return true;
    case TAUS:
        return take_taus(value);
    default:
        return take_real(flag, value);
    }
}

static enum users user_of(const struct algorithm *algorithm)
{
    return (algorithm == &fedavg_algorithm ? FEDAVG : 0) |
           (algorithm == &fedprox_algorithm ? FEDPROX : 0) |
           (algorithm == &fedyogi_algorithm ? FEDYOGI : 0) |
           (algorithm == &adaptive_tau_algorithm ? TAU : 0);
}

static void note_unused(struct train_options *options, bool given, const char *name)
{
    size_t length = strlen(options->unused_flags);
    if (given)
        snprintf(options->unused_flags + length, sizeof options->unused_flags - length, "%s%s",
                 length ? ", " : "", name);
}

/* A number that the algorithm has no use for is 0. */
static void complete_flag(struct train_options *options, size_t index, enum users user)
{
    const struct flag *flag = &flags[index];
    void *value = (char *)&options->settings + flag->offset;
    bool given = options->served_flags >> index & 1, used = flag->users & user;
    note_unused(options, given && !used, flag->name);
    if (given && used)
        return;
    if (flag->kind == COUNT)
        *(uint64_t *)value = used ? (uint64_t)flag->usual : 0;
    else if (flag->kind == REAL || flag->kind == POSITIVE)
        *(double *)value = used ? flag->usual : 0;
}

static void default_to(double *value, double usual)
{
    *value = isnan(*value) ? usual : *value;
}

static void complete_federated(struct train_settings *settings, enum users user)
{
    settings->batch = settings->batch == TRAIN_BATCH_UNSET ? 32 : settings->batch;
    if (settings->exchange.local_steps == 0)
        settings->exchange.local_steps = 10;
    if (settings->partition.kind == PARTITION_BY_LABEL &&
        settings->model->by_label_learning_rate > 0)
        default_to(&settings->learning_rate, settings->model->by_label_learning_rate);
    default_to(&settings->learning_rate, settings->model->learning_rate);
    default_to(&settings->momentum, 0);
    default_to(&settings->weight_decay, 0);
    default_to(&settings->federated.server_rate, user == FEDYOGI ? 0.003 : 1);
}

/* Its bound holds for plain gradient descent on exact parameters. */
static void complete_tau(struct train_options *options)
{
    struct train_settings *settings = &options->settings;
    struct exchange *exchange = &settings->exchange;
    note_unused(options, settings->epochs, "--epochs");
    note_unused(options, settings->step_limit, "--steps");
    note_unused(options, settings->momentum > 0, "--momentum");
    note_unused(options, settings->weight_decay > 0, "--weight-decay");
    note_unused(options, exchange->local_steps, "--local-steps");
    note_unused(options, exchange->codec && strcmp(exchange->codec, "none") != 0, "--codec");
    note_unused(options, exchange->layer_rules.count, "--layer-codec");
    settings->momentum = settings->weight_decay = 0;
    exchange->local_steps = 0;
    exchange->codec = NULL;
    exchange->layer_rules = (struct layer_rules){0};

    settings->batch = settings->batch == TRAIN_BATCH_UNSET ? 100 : settings->batch;
    default_to(&settings->learning_rate, 0.01);
    default_to(&settings->tau.phi, settings->model->create == svm_create ? 0.025 : 5e-5);
    if (settings->tau.runs == 0)
        settings->tau.taus[settings->tau.runs++] = TAU_ADAPTIVE;
}

bool served_complete(struct train_options *options)
{
    struct train_settings *settings = &options->settings;
    enum users user = user_of(settings->algorithm);
    for (size_t i = 0; i < SERVED_OPTIONS; i++)
        complete_flag(options, i, user);
    if (!user)
        return true;
    if (user == TAU)
        complete_tau(options);
    else
        complete_federated(settings, user);
    /* With -n, the job lasts as long as its server, and no rank is restarted. */
    options->launch.follows_rank_0 = true;
    if (options->launch.ranks > 0) {
        note_unused(options, options->served_flags >> REJOIN_FLAG & 1, flags[REJOIN_FLAG].name);
        settings->server.rejoin_timeout = 0;
    }

    if (settings->checkpoint || settings->checkpoint_steps || settings->resume)
        return usage_error(COMMAND, "--algorithm %s saves no checkpoints, so leave out %s",
                           settings->algorithm->name,
                           settings->checkpoint ? "--checkpoint"
                           : settings->resume   ? "--resume"
                                                : "--checkpoint-every");
    const char *method = settings->exchange.method;
    if (method && strcmp(method, "auto") != 0 && strcmp(method, "plain") != 0)
        return usage_error(COMMAND,
                           "the clients of --algorithm %s keep nothing between rounds, so they "
                           "have no error feedback; leave out --method",
                           settings->algorithm->name);
    if (settings->exchange.local_steps > LOCAL_STEPS_MAX)
        return usage_error(COMMAND, "--local-steps takes up to %d for a client", LOCAL_STEPS_MAX);
    if (user == TAU && settings->tau.runs > 1 && (settings->save || settings->report))
        return usage_error(COMMAND, "%s is for one run, so give --tau one value",
                           settings->save ? "--save" : "--report");
    return true;
}
