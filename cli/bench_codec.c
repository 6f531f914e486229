#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "bench/codec/codec.h"
#include "cli/commands.h"
#include "cli/usage.h"

#define COMMAND "bench codec"
#define DEFAULT_SECONDS 0.5

static const char help[] =
    "Usage: gradwire bench codec [OPTION...]\n\n"
    "Encode and decode one tensor on one core, and show each codec's bytes, error and speed "
    "beside\n"
    "memcpy. It starts no job.\n\n"
    "      --codec LIST   Just these, such as int4,topk:0.01+int8 (default: one of each kind)\n"
    "  -s, --size SIZE    The tensor's bytes, with K, M and G for powers of 1024\n"
    "                     (default: 25 million values)\n"
    "  -d, --type TYPE    f32 (default), f64, bf16, f16\n"
    "  -t, --seconds S    For each codec (default 0.5); at least 3 passes are timed\n"
    "      --json         One JSON object per codec, instead of a table\n"
    "  -h, --help         Show this help\n";

enum {
    DEFAULT_COUNT = 25000000,
    OPTION_CODEC = 256,
    OPTION_JSON,
};

static const struct option long_options[] = {
    {"codec", required_argument, NULL, OPTION_CODEC},
    {"size", required_argument, NULL, 's'},
    {"type", required_argument, NULL, 'd'},
    {"seconds", required_argument, NULL, 't'},
    {"json", no_argument, NULL, OPTION_JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

struct request {
    struct bench_codec_options bench;
    size_t bytes; /* 0 when not given */
    bool wants_help;
};

static struct usage_value value_of(const char *option)
{
    return (struct usage_value){COMMAND, option, optarg};
}

static const char *float_type_name(size_t index)
{
    return index <= GW_TYPE_F16 ? gw_type_name((unsigned)index) : NULL;
}

static bool add_codecs(struct bench_codec_options *options, const char *list)
{
    do {
        char name[128], why[GW_CODEC_REASON_MAX];
        const size_t length = strcspn(list, ",");
        if (options->codec_count == BENCH_CODECS_MAX || length >= sizeof name)
            return usage_error(COMMAND, "--codec takes up to %d codecs, separated by commas",
                               BENCH_CODECS_MAX);
        snprintf(name, sizeof name, "%.*s", (int)length, list);
        if (!gw_codec_parse(name, &options->codecs[options->codec_count++], why))
            return usage_error(COMMAND, "%s", why);
        list += length;
    } while (*list++ == ',');
    return true;
}

static bool take_option(int option, char **argv, struct request *request)
{
    size_t type;
    switch (option) {
    case OPTION_CODEC:
        return add_codecs(&request->bench, optarg);
    case 's':
        return usage_bytes(value_of("--size"), &request->bytes) &&
               (request->bytes >= sizeof(double) ||
                usage_error(COMMAND, "--size must be at least 8"));
    case 'd':
        if (!usage_choice(value_of("--type"), float_type_name, &type))
            return false;
        request->bench.type = (enum gw_type)type;
        return true;
    case 't':
        return usage_seconds(value_of("--seconds"), &request->bench.seconds);
    case OPTION_JSON:
        request->bench.json = true;
        return true;
    case 'h':
        request->wants_help = true;
        return true;
    default:
        return usage_bad_option(COMMAND, option, argv);
    }
}

int cli_bench_codec(int argc, char **argv)
{
    struct request request = {.bench = {.type = GW_TYPE_F32, .seconds = DEFAULT_SECONDS}};
    struct bench_codec_options *bench = &request.bench;
    int option;
    while ((option = getopt_long(argc, argv, ":s:d:t:h", long_options, NULL)) != -1)
        if (!take_option(option, argv, &request))
            return CLI_BAD_USAGE;
    if (request.wants_help) {
        fputs(help, stdout);
        return 0;
    }
    if (argc - optind != 1) {
        usage_error(COMMAND, "'%s' is not an option; name codecs with --codec", argv[argc - 1]);
        return CLI_BAD_USAGE;
    }
    if (bench->codec_count == 0) {
        for (size_t i = 0; gw_codec_example(i); i++)
            add_codecs(bench, gw_codec_example(i));
        add_codecs(bench, "topk:0.01+int8");
    }
    bench->count = request.bytes ? request.bytes / gw_type_size(bench->type) : DEFAULT_COUNT;
    return bench_codecs(bench) ? 0 : CLI_FAILED;
}
