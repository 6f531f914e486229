#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <gradwire/gradwire.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/usage.h"

#define COMMAND "graph"

static const char help[] =
    "Usage: gradwire graph GRAPH -n N [OPTION...]\n\n"
    "Show a graph's degrees, connectivity and spectral gap. No rank is started. The exit status "
    "is\n"
    "1 if a job could not use the graph.\n\n"
    "  -n, --ranks N     The size of the job\n"
    "      --seed S      Of a random graph (default 0)\n"
    "      --neighbours  List whom each rank hears, and with which weight\n"
    "      --round R     List them for this round (default 0)\n"
    "      --json        One JSON object for each rank listed, and then the facts\n"
    "  -h, --help        Show this help\n\n"
    "GRAPH is file:PATH, directed:PATH, adjacency:PATH, or such as:\n ";

enum {
    RANKS_MAX = 65536,
    HELP_WIDTH = 70,
};

enum {
    OPTION_SEED = 256,
    OPTION_NEIGHBOURS,
    OPTION_ROUND,
    OPTION_JSON,
};

static const struct option long_options[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"seed", required_argument, NULL, OPTION_SEED},
    {"neighbours", no_argument, NULL, OPTION_NEIGHBOURS},
    {"round", required_argument, NULL, OPTION_ROUND},
    {"json", no_argument, NULL, OPTION_JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

struct request {
    const char *graph;
    int ranks, round;
    uint64_t seed;
    bool neighbours, json, wants_help;
};

static struct usage_value value_of(const char *option)
{
    return (struct usage_value){COMMAND, option, optarg};
}

static bool take_seed(uint64_t *seed)
{
    char *end;
    errno = 0;
    *seed = strtoull(optarg, &end, 10);
    return (isdigit((unsigned char)*optarg) && !*end && !errno) ||
           usage_error(COMMAND, "--seed takes a whole number of up to 64 bits, not '%s'", optarg);
}

static bool take_option(int option, char **argv, struct request *request)
{
    switch (option) {
    case 'n':
        return usage_integer(value_of("-n"), 1, RANKS_MAX, &request->ranks);
    case OPTION_SEED:
        return take_seed(&request->seed);
    case OPTION_ROUND:
        request->neighbours = true;
        return usage_integer(value_of("--round"), 0, INT_MAX, &request->round);
    case OPTION_NEIGHBOURS:
        request->neighbours = true;
        return true;
    case OPTION_JSON:
        request->json = true;
        return true;
    case 'h':
        request->wants_help = true;
        return true;
    default:
        return usage_bad_option(COMMAND, option, argv);
    }
}

static bool parse(int argc, char **argv, struct request *request)
{
    int option;
    while ((option = getopt_long(argc, argv, ":n:h", long_options, NULL)) != -1)
        if (!take_option(option, argv, request))
            return false;
    request->graph = argv[optind];
    if (request->wants_help)
        return true;
    if (argc - optind != 1)
        return usage_error(COMMAND, "name one graph, such as ring or file:PATH");
    return request->ranks || usage_error(COMMAND, "give the number of ranks with -n");
}

static void print_help(void)
{
    fputs(help, stdout);
    int column = 0;
    for (size_t i = 0; gw_graph_name(i); i++) {
        if (column > HELP_WIDTH)
            column = printf("\n ");
        column += printf(" %s", gw_graph_name(i));
    }
    putchar('\n');
}

static void print_json(json_t *object)
{
    json_dumpf(object, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
    putchar('\n');
    json_decref(object);
}

static void print_rank(int rank, const gw_neighbour *sources, int count)
{
    printf("%d hears", rank);
    for (int i = 0; i < count; i++)
        printf(" %d (%.4g)", sources[i].rank, sources[i].weight);
    puts(count ? "" : " nobody");
}

static void print_rank_as_json(int rank, int round, const gw_neighbour *sources, int count)
{
    json_t *ranks = json_array(), *weights = json_array();
    for (int i = 0; i < count; i++) {
        json_array_append_new(ranks, json_integer(sources[i].rank));
        json_array_append_new(weights, json_real(sources[i].weight));
    }
    print_json(json_pack("{si si so so}", "rank", rank, "round", round, "sources", ranks, "weights",
                         weights));
}

static bool print_neighbours(const struct request *request, gw_topology *topology)
{
    gw_neighbour *sources = calloc((size_t)request->ranks, sizeof *sources);
    if (!sources) {
        fputs("gradwire graph: out of memory\n", stderr);
        return false;
    }
    for (int rank = 0; rank < request->ranks; rank++) {
        int count = gw_topology_sources(topology, (uint64_t)request->round, rank, sources,
                                        (size_t)request->ranks);
        if (request->json)
            print_rank_as_json(rank, request->round, sources, count);
        else
            print_rank(rank, sources, count);
    }
    free(sources);
    if (!request->json)
        putchar('\n');
    return true;
}

static void print_mixing(const gw_topology_facts *facts)
{
    double gap = facts->spectral_gap;
    printf("spectral gap  %s%.5g\n", facts->gap_is_estimate ? "about " : "", gap);
    if (gap == 1 && facts->period)
        printf("agreement     exact after %d round%s\n", facts->period,
               facts->period == 1 ? "" : "s");
    else if (gap > 0 && gap < 1)
        printf("agreement     ten times closer every %.1f rounds\n", -log(10) / log1p(-gap));
}

static void print_facts(const struct request *request, const gw_topology_facts *facts)
{
    printf("ranks         %d\n", request->ranks);
    printf("kind          %s, ", facts->directed ? "directed" : "undirected");
    if (facts->period > 1)
        printf("repeats after %d rounds\n", facts->period);
    else
        puts(facts->period ? "fixed" : "new in each round");
    printf("edges         %" PRIu64 "%s\n", facts->edges, facts->changing ? " in a round" : "");
    if (facts->least_degree == facts->greatest_degree)
        printf("degree        %d\n", facts->least_degree);
    else
        printf("degree        %d to %d, mean %.2f\n", facts->least_degree, facts->greatest_degree,
               facts->mean_degree);
    if (facts->connected)
        puts("connected     yes");
    else
        printf("connected     no, in %d parts\n", facts->parts);
    printf("keeps mean    %s\n", facts->keeps_mean ? "yes" : "only with push-sum");
    print_mixing(facts);
}

static void print_facts_as_json(const struct request *request, const gw_topology_facts *facts)
{
    /* The name is null if its path is not UTF-8. */
    print_json(json_pack(
        "{so? si sI si sf si sb sb si si sb si sb sf sb}", "graph", json_string(request->graph),
        "ranks", request->ranks, "edges", (json_int_t)facts->edges, "least_degree",
        facts->least_degree, "mean_degree", facts->mean_degree, "greatest_degree",
        facts->greatest_degree, "directed", facts->directed, "changing", facts->changing, "period",
        facts->period, "rounds", facts->rounds, "connected", facts->connected, "parts",
        facts->parts, "keeps_mean", facts->keeps_mean, "spectral_gap", facts->spectral_gap,
        "gap_is_estimate", facts->gap_is_estimate));
}

int cli_graph(int argc, char **argv)
{
    struct request request = {0};
    if (!parse(argc, argv, &request))
        return CLI_BAD_USAGE;
    if (request.wants_help) {
        print_help();
        return 0;
    }
    gw_topology *topology;
    gw_topology_facts facts;
    bool done = gw_topology_open(request.graph, request.ranks, request.seed, &topology) == 0 &&
                gw_topology_describe(topology, &facts) == 0;
    if (!done)
        fprintf(stderr, "gradwire graph: %s\n", gw_last_error());
    if (done && request.neighbours)
        done = print_neighbours(&request, topology);
    if (done)
        (request.json ? print_facts_as_json : print_facts)(&request, &facts);
    gw_topology_close(topology);
    return done && facts.connected ? 0 : CLI_FAILED;
}
