#include <getopt.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/launch/options.h"
#include "cli/usage.h"

static const char help[] =
    "Usage: gradwire run -n N [OPTION...] -- PROGRAM [ARG...]\n\n"
    "Start PROGRAM as the N ranks of a job on this host. Rank 0 gets standard input.\n"
    "The exit status is 0 if every rank's was, and else that of the first rank to fail.\n\n"
    "  -n, --ranks N        The number of ranks\n"
    "      --driver NAME    Set GW_DRIVER. Without GW_DPDK_PORT, dpdk gets a virtual network\n"
    "      --keep-going     Let the other ranks go on when one fails\n"
    "      --restarts N     With that, restart each rank that fails up to N times, to rejoin\n"
    "      --no-pin         Do not share the cores out among the ranks\n"
    "      --grace SECONDS  Time that ranks get to end before they are killed (default 3)\n"
    "  -h, --help           Show this help\n";

enum {
    RESTARTS_MAX = 1000000
};

enum {
    OPTION_KEEP_GOING = LAUNCH_OPTIONS_END,
    OPTION_RESTARTS,
    OPTION_GRACE,
};

static const struct option long_options[] = {
    LAUNCH_LONG_OPTIONS,
    {"keep-going", no_argument, NULL, OPTION_KEEP_GOING},
    {"restarts", required_argument, NULL, OPTION_RESTARTS},
    {"grace", required_argument, NULL, OPTION_GRACE},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static bool take_option(int option, char **argv, struct launch_options *options)
{
    switch (option) {
    case OPTION_KEEP_GOING:
        options->keep_going = true;
        return true;
    case OPTION_RESTARTS:
        return usage_integer((struct usage_value){"run", "--restarts", optarg}, 0, RESTARTS_MAX,
                             &options->restarts);
    case OPTION_GRACE:
        return usage_seconds((struct usage_value){"run", "--grace", optarg}, &options->grace);
    default:
        return launch_take_option("run", option, argv, 1, options);
    }
}

int cli_run(int argc, char **argv)
{
    struct launch_options options = {0};
    int option;
    while ((option = getopt_long(argc, argv, "+:n:h", long_options, NULL)) != -1) {
        if (option == 'h') {
            fputs(help, stdout);
            return 0;
        }
        if (!take_option(option, argv, &options))
            return CLI_BAD_USAGE;
    }
    if (options.ranks == 0 || optind == argc) {
        usage_error("run", "%s",
                    options.ranks ? "name a program after --" : "give the number of ranks with -n");
        return CLI_BAD_USAGE;
    }
    if (options.restarts > 0 && !options.keep_going) {
        usage_error("run", "--restarts needs --keep-going, so that there is a job to rejoin");
        return CLI_BAD_USAGE;
    }
    return launch_program(&options, argv + optind);
}
