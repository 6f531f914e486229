#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "bench/bench.h"
#include "cli/commands.h"
#include "cli/launch/options.h"
#include "cli/usage.h"

#define SHORT_OPTIONS ":n:b:e:f:s:t:i:w:d:o:h"
#define DEFAULT_SECONDS 0.1
#define DEFAULT_SWEEP_SECONDS 10.0

static const char options_help[] =
    "\nThe job:\n"
    "  -n, --ranks N         Start N ranks here; without it, join the launcher's job\n"
    "      --driver NAME     Set GW_DRIVER\n"
    "      --no-pin          Do not share the cores out among the ranks of -n\n"
    "Sizes, in bytes, with K, M and G for powers of 1024:\n"
    "  -b, --min SIZE        The first size\n"
    "  -e, --max SIZE        The last; without it, a slow sweep stops after about 10 s\n"
    "  -f, --factor F        Each size is F times the one before (default 2)\n"
    "  -s, --sizes LIST      Just these, such as 64,1M,102228128\n"
    "For each size:\n"
    "  -t, --seconds S       Go on for this long, checks included (default 0.1)\n"
    "  -i, --iterations N    Time this many iterations instead\n"
    "  -w, --warmup N        Iterations before those (default: for a fifth of the seconds)\n"
    "The data:\n"
    "      --memory KIND     pool (default), from gw_alloc, or heap\n"
    "  -d, --type TYPE       f32 (default), f64, bf16, f16; for allreduce also i32, i64\n"
    "  -o, --op OP           For allreduce: sum (default), mean, min, max\n"
    "      --graph GRAPH     For average and consensus: ring (default); see 'gradwire graph -h'\n"
    "      --codec CODEC     For those and allreduce: none (default), or one from 'gradwire info'\n"
    "      --model resnet50  For average, instead of sizes: that model's tensors, as a list\n"
    "      --rows N          For store, whose sizes are of one row: rows in a batch (default "
    "1024)\n"
    "      --table SIZE      For store: the whole table (default 256M)\n"
    "Output:\n"
    "      --json            One JSON object per size, instead of a table\n"
    "  -h, --help            Show this help\n";

enum {
    OPTION_MEMORY = LAUNCH_OPTIONS_END,
    OPTION_GRAPH,
    OPTION_CODEC,
    OPTION_MODEL,
    OPTION_ROWS,
    OPTION_TABLE,
    OPTION_JSON,
};

static const struct option long_options[] = {
    LAUNCH_LONG_OPTIONS,
    {"min", required_argument, NULL, 'b'},
    {"max", required_argument, NULL, 'e'},
    {"factor", required_argument, NULL, 'f'},
    {"sizes", required_argument, NULL, 's'},
    {"seconds", required_argument, NULL, 't'},
    {"iterations", required_argument, NULL, 'i'},
    {"warmup", required_argument, NULL, 'w'},
    {"memory", required_argument, NULL, OPTION_MEMORY},
    {"type", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"graph", required_argument, NULL, OPTION_GRAPH},
    {"codec", required_argument, NULL, OPTION_CODEC},
    {"model", required_argument, NULL, OPTION_MODEL},
    {"rows", required_argument, NULL, OPTION_ROWS},
    {"table", required_argument, NULL, OPTION_TABLE},
    {"json", no_argument, NULL, OPTION_JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

struct request {
    const struct bench_operation *operation;
    struct launch_options launch;
    struct bench_options bench;
    size_t min_bytes, max_bytes; /* 0 when not given, as is the factor */
    int factor;
    bool has_own_length; /* the user said how long a size takes */
    bool wants_help;
};

static void print_help(void)
{
    puts(
        "Usage: gradwire bench OPERATION [OPTION...]\n\n"
        "Time an operation over a sweep of sizes, and check every result. The exit status is 1 if\n"
        "any was wrong.\n\n"
        "Operations:");
    for (size_t i = 0; bench_operation_at(i); i++)
        printf("  %-10s %s\n", bench_operation_at(i)->name, bench_operation_at(i)->summary);
    puts("  check      Find broken and slow links; see 'gradwire bench check --help'");
    puts("  codec      Each codec's bytes, error and speed; see 'gradwire bench codec --help'");
    fputs(options_help, stdout);
}

static const char *operation_name(size_t index)
{
    return bench_operation_at(index) ? bench_operation_at(index)->name : NULL;
}

static struct usage_value value_of(const char *option, const char *text)
{
    return (struct usage_value){"bench", option, text};
}

static bool take_sizes(struct bench_options *options, const char *list)
{
    options->size_count = 0;
    do {
        char item[64];
        size_t length = strcspn(list, ",");
        if (options->size_count == BENCH_SIZES_MAX || length >= sizeof item)
            return usage_error("bench", "--sizes takes up to %d sizes, separated by commas",
                               BENCH_SIZES_MAX);
        snprintf(item, sizeof item, "%.*s", (int)length, list);
        if (!usage_bytes(value_of("--sizes", item), &options->sizes[options->size_count++]))
            return false;
        list += length;
    } while (*list++ == ',');
    return true;
}

static bool take_bound(const char *option, size_t *bytes)
{
    return usage_bytes(value_of(option, optarg), bytes) &&
           (*bytes > 0 || usage_error("bench", "%s must be above 0; --sizes takes 0", option));
}

static bool take_choice(int option, struct bench_options *options)
{
    size_t index;
    if (option == 'd' && usage_choice(value_of("--type", optarg), bench_type_name, &index))
        options->type = (gw_dtype)index;
    else if (option == 'o' && usage_choice(value_of("--op", optarg), bench_op_name, &index))
        options->op = (gw_op)index;
    else if (option == OPTION_MEMORY &&
             usage_choice(value_of("--memory", optarg), bench_memory_name, &index))
        options->memory = (enum bench_memory)index;
    else if (option == OPTION_MODEL &&
             usage_choice(value_of("--model", optarg), bench_model_name, &index))
        bench_model_lay_out(index, &options->model);
    else
        return false;
    return true;
}

static bool take_option(int option, char **argv, struct request *request)
{
    struct bench_options *bench = &request->bench;
    switch (option) {
    case 'b':
        return take_bound("--min", &request->min_bytes);
    case 'e':
        return take_bound("--max", &request->max_bytes);
    case 'f':
        return usage_integer(value_of("--factor", optarg), 2, 1 << 30, &request->factor);
    case 's':
        return take_sizes(bench, optarg);
    case 't':
        request->has_own_length = true;
        return usage_seconds(value_of("--seconds", optarg), &bench->limits.seconds);
    case 'i':
        request->has_own_length = true;
        return usage_integer(value_of("--iterations", optarg), 1, BENCH_ITERATIONS_MAX,
                             &bench->limits.iterations);
    case 'w':
        return usage_integer(value_of("--warmup", optarg), 0, BENCH_ITERATIONS_MAX,
                             &bench->limits.warmup);
    case 'd':
    case 'o':
    case OPTION_MEMORY:
    case OPTION_MODEL:
        return take_choice(option, bench);
    case OPTION_GRAPH:
        bench->graph = optarg;
        return true;
    case OPTION_CODEC:
        bench->codec = optarg;
        return true;
    case OPTION_ROWS:
        return usage_integer(value_of("--rows", optarg), 1, 1 << 30, &bench->rows);
    case OPTION_TABLE:
        return usage_bytes(value_of("--table", optarg), &bench->table_bytes);
    case OPTION_JSON:
        bench->json = true;
        return true;
    case 'h':
        request->wants_help = true;
        return true;
    default:
        return launch_take_option("bench", option, argv, 1, &request->launch);
    }
}

/* An option that an operation would ignore is refused, or its user would trust a wrong figure. */
static bool check_options_apply(const struct request *request, const bool *given)
{
    static const struct {
        int option;
        unsigned needs;
    } rules[] = {
        {'b', BENCH_TAKES_SIZES},
        {'e', BENCH_TAKES_SIZES},
        {'f', BENCH_TAKES_SIZES},
        {'s', BENCH_TAKES_SIZES},
        {OPTION_MEMORY, BENCH_TAKES_SIZES},
        {'d', BENCH_TAKES_TYPE},
        {'o', BENCH_TAKES_OP},
        {OPTION_GRAPH, BENCH_TAKES_GOSSIP},
        {OPTION_CODEC, BENCH_TAKES_CODEC},
        {OPTION_MODEL, BENCH_TAKES_MODEL},
        {OPTION_ROWS, BENCH_TAKES_TABLE},
        {OPTION_TABLE, BENCH_TAKES_TABLE},
    };
    const struct bench_operation *operation = request->operation;
    for (const struct option *option = long_options; option->name; option++)
        for (size_t i = 0; i < sizeof rules / sizeof rules[0]; i++)
            if (rules[i].option == option->val && given[option->val] &&
                !(operation->takes & rules[i].needs))
                return usage_error("bench", "%s takes no --%s", operation->name, option->name);

    gw_dtype type = request->bench.type;
    if ((operation->takes & BENCH_TAKES_GOSSIP) && (type == GW_I32 || type == GW_I64))
        return usage_error("bench", "%s takes a floating-point --type", operation->name);
    if (request->launch.ranks > 0 && request->launch.ranks < operation->ranks_min)
        return usage_error("bench", "%s needs at least %d ranks", operation->name,
                           operation->ranks_min);
    return true;
}

static bool plan_sizes(struct request *request)
{
    struct bench_options *bench = &request->bench;
    bool has_range = request->min_bytes || request->max_bytes || request->factor;
    if (bench->model.tensors > 0 && (has_range || bench->size_count > 0))
        return usage_error("bench", "a --model has its own size");
    if (bench->model.tensors > 0)
        bench->sizes[bench->size_count++] = bench->model.total * gw_dtype_size(bench->type);
    if (bench->size_count > 0)
        return !has_range ||
               usage_error("bench", "give either --sizes, or --min, --max and --factor");
    if (request->max_bytes && request->min_bytes > request->max_bytes)
        return usage_error("bench", "--min is above --max");

    size_t size = request->min_bytes ? request->min_bytes : request->operation->min_bytes;
    size_t last = request->max_bytes ? request->max_bytes : request->operation->max_bytes;
    size_t factor = request->factor ? (size_t)request->factor : 2;
    if (request->max_bytes && size > last)
        size = last;
    bench->sizes[bench->size_count++] = size;
    while (size > 0 && size <= last / factor) {
        size *= factor;
        bench->sizes[bench->size_count++] = size;
    }
    if (!request->max_bytes && !request->has_own_length)
        bench->sweep_seconds = DEFAULT_SWEEP_SECONDS;
    return true;
}

static bool parse(int argc, char **argv, struct request *request)
{
    bool given[OPTION_JSON + 1] = {false};
    int option;
    while ((option = getopt_long(argc, argv, SHORT_OPTIONS, long_options, NULL)) != -1) {
        if (!take_option(option, argv, request))
            return false;
        given[option] = true;
    }
    if (request->wants_help)
        return true;
    if (argc - optind != 1)
        return usage_error("bench", "name one operation");
    size_t index;
    if (!usage_choice(value_of("the operation", argv[optind]), operation_name, &index))
        return false;
    request->operation = bench_operation_at(index);
    return check_options_apply(request, given) && plan_sizes(request);
}

/* Options may come before the operation, and their values are no operations. */
static bool names(const char *operation, int argc, char **argv)
{
    int option;
    while ((option = getopt_long(argc, argv, "-" SHORT_OPTIONS, long_options, NULL)) != -1)
        if (option == 1 && strcmp(optarg, operation) == 0)
            break;
    optind = 0;
    return option == 1;
}

int cli_bench(int argc, char **argv)
{
    if (names("check", argc, argv))
        return cli_check(argc, argv);
    if (names("codec", argc, argv))
        return cli_bench_codec(argc, argv);
    struct request request = {
        .bench = {.limits = {BENCH_AUTOMATIC, BENCH_AUTOMATIC, DEFAULT_SECONDS},
                  .memory = BENCH_POOL,
                  .type = GW_F32,
                  .op = GW_SUM,
                  .graph = "ring",
                  .codec = "none",
                  .rows = 1024,
                  .table_bytes = (size_t)256 << 20},
    };
    if (!parse(argc, argv, &request))
        return CLI_BAD_USAGE;
    if (request.wants_help) {
        print_help();
        return 0;
    }
    int status;
    if (launch_self(&request.launch, argc, argv, &status))
        return status;
    return bench_run(request.operation, &request.bench) ? 0 : CLI_FAILED;
}
