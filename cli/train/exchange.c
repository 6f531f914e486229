#include "cli/train/exchange.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/usage.h"

#define COMMAND "train"

enum {
    OVERLAP_MAX = 16,
};

static bool take_count(const char *option, uint64_t *count)
{
    int value = 0;
    bool good = usage_integer((struct usage_value){COMMAND, option, optarg}, 1, INT_MAX, &value);
    *count = (uint64_t)value;
    return good;
}

static bool take_graph(struct exchange *exchange)
{
    exchange->graph = optarg;
    return strcmp(optarg, "given") != 0 ||
           usage_error(COMMAND, "--graph given is for programs that choose their own neighbours; "
                                "put the edges in a file, and give --graph file:PATH");
}

static bool take_layer_codec(struct layer_rules *rules)
{
    size_t length = strcspn(optarg, "=");
    if (length == 0 || length >= sizeof rules->items->pattern || !optarg[length] ||
        !optarg[length + 1])
        return usage_error(
            COMMAND, "--layer-codec takes NAME=CODEC, such as '*.bias=none', not '%s'", optarg);
    if (rules->count == MODEL_TENSORS_MAX)
        return usage_error(COMMAND, "--layer-codec may be given %d times at most",
                           MODEL_TENSORS_MAX);
    struct layer_rule *rule = &rules->items[rules->count++];
    snprintf(rule->pattern, sizeof rule->pattern, "%.*s", (int)length, optarg);
    rule->codec = optarg + length + 1;
    return true;
}

static bool take_consensus_step(double *step)
{
    char *end;
    *step = strtod(optarg, &end);
    return (!*end && *step > 0 && *step <= 1) ||
           usage_error(COMMAND, "--consensus-step takes a number above 0 and up to 1, not '%s'",
                       optarg);
}

/* getopt_long finds an optional value only after '='. */
static bool take_overlap(char **argv, int *rounds)
{
    const char *text = optarg;
    if (!text && argv[optind] && isdigit((unsigned char)argv[optind][0]))
        text = argv[optind++];
    return usage_integer((struct usage_value){COMMAND, "--overlap", text ? text : "1"}, 0,
                         OVERLAP_MAX, rounds);
}

bool exchange_take_option(int option, char **argv, struct exchange *exchange)
{
    switch (option) {
    case EXCHANGE_OPTION_GRAPH:
        return take_graph(exchange);
    case EXCHANGE_OPTION_CODEC:
        exchange->codec = optarg;
        return true;
    case EXCHANGE_OPTION_LAYER_CODEC:
        return take_layer_codec(&exchange->layer_rules);
    case EXCHANGE_OPTION_UNCOMPRESSED_BELOW:
        return take_count("--uncompressed-below", &exchange->layer_rules.uncompressed_below);
    case EXCHANGE_OPTION_METHOD:
        exchange->method = optarg;
        return true;
    case EXCHANGE_OPTION_CONSENSUS_STEP:
        return take_consensus_step(&exchange->consensus_step);
    case EXCHANGE_OPTION_PUSH_SUM:
        exchange->push_sum = true;
        return true;
    case EXCHANGE_OPTION_OVERLAP:
        return take_overlap(argv, &exchange->overlap);
    default:
        return take_count("--local-steps", &exchange->local_steps);
    }
}

/* So that one command line can be tried with every algorithm, unused flags only get a note. */
bool exchange_complete(struct exchange *exchange, const struct algorithm *algorithm)
{
    exchange->local_steps = exchange->local_steps ? exchange->local_steps : 1;
    if (algorithm->has_neighbours) {
        exchange->graph = exchange->graph ? exchange->graph : "ring";
        exchange->codec = exchange->codec ? exchange->codec : "none";
        exchange->method = exchange->method ? exchange->method : "auto";
        return false;
    }
    bool dropped = exchange->graph || exchange->method || exchange->consensus_step > 0 ||
                   exchange->push_sum || exchange->overlap;
    *exchange = (struct exchange){
        .codec = exchange->codec,
        .layer_rules = exchange->layer_rules,
        .local_steps = exchange->local_steps,
    };
    return dropped;
}
