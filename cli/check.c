#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/check/check.h"
#include "cli/commands.h"
#include "cli/launch/options.h"
#include "cli/usage.h"

#define COMMAND "bench check"
#define DEFAULT_SECONDS 0.2
#define GBPS_MAX 1e6

static const char help[] =
    "Usage: gradwire bench check [OPTION...]\n\n"
    "Test both directions between every pair of ranks, then incast and all-to-all. Name the links\n"
    "that are broken or slow, and the NICs' error counters that rose. The exit status is 1 if a\n"
    "link is broken, spoils data or is below the minimum.\n\n"
    "  -n, --ranks N      Start N ranks here; without it, join the launcher's job\n"
    "      --driver NAME  Set GW_DRIVER\n"
    "      --no-pin       Do not share the cores out among the ranks of -n\n"
    "      --min-gbps G   Fail if a rank receives less than G Gbit/s in any test\n"
    "  -t, --seconds S    For each measurement (default 0.2); N ranks take about 3 N of them\n"
    "  -s, --size SIZE    The longest message, from 64K (default 16M); a rank holds two\n"
    "      --json         One JSON object per result, and a summary\n"
    "  -h, --help         Show this help\n";

enum {
    BYTES_MIN = 64 << 10,
    DEFAULT_BYTES = 16 << 20,
};

enum {
    OPTION_MIN_GBPS = LAUNCH_OPTIONS_END,
    OPTION_JSON,
};

static const struct option long_options[] = {
    LAUNCH_LONG_OPTIONS,
    {"min-gbps", required_argument, NULL, OPTION_MIN_GBPS},
    {"seconds", required_argument, NULL, 't'},
    {"size", required_argument, NULL, 's'},
    {"json", no_argument, NULL, OPTION_JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

struct request {
    struct launch_options launch;
    struct check_options check;
    bool wants_help;
};

static struct usage_value value_of(const char *option)
{
    return (struct usage_value){COMMAND, option, optarg};
}

static bool take_rate(double *gbps)
{
    char *end;
    *gbps = strtod(optarg, &end);
    return (end != optarg && !*end && *gbps >= 0 && *gbps <= GBPS_MAX) ||
           usage_error(COMMAND, "--min-gbps takes Gbit/s, such as 80 or 0.5, not '%s'", optarg);
}

static bool take_option(int option, char **argv, struct request *request)
{
    struct check_options *check = &request->check;
    switch (option) {
    case 't':
        return usage_seconds(value_of("--seconds"), &check->seconds);
    case 's':
        return usage_bytes(value_of("--size"), &check->bytes) &&
               (check->bytes >= BYTES_MIN || usage_error(COMMAND, "--size must be at least 64K"));
    case OPTION_MIN_GBPS:
        return take_rate(&check->min_gbps);
    case OPTION_JSON:
        check->json = true;
        return true;
    case 'h':
        request->wants_help = true;
        return true;
    default:
        return launch_take_option(COMMAND, option, argv, 2, &request->launch);
    }
}

int cli_check(int argc, char **argv)
{
    struct request request = {.check = {.seconds = DEFAULT_SECONDS, .bytes = DEFAULT_BYTES}};
    int option;
    while ((option = getopt_long(argc, argv, ":n:t:s:h", long_options, NULL)) != -1)
        if (!take_option(option, argv, &request))
            return CLI_BAD_USAGE;
    if (request.wants_help) {
        fputs(help, stdout);
        return 0;
    }
    if (argc - optind != 1) {
        usage_error(COMMAND, "'%s' is not an option", argv[argc - 1]);
        return CLI_BAD_USAGE;
    }
    int status;
    if (launch_self(&request.launch, argc, argv, &status))
        return status;
    return check_run(&request.check) ? 0 : CLI_FAILED;
}
