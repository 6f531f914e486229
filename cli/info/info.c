#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "bench/host/sysfs.h"
#include "cli/commands.h"
#include "cli/info/facts.h"
#include "cli/usage.h"

static const char help[] =
    "Usage: gradwire info [--json] [--sysroot DIR]\n\n"
    "Show every setting, this host's CPUs, memory, NICs and RDMA ports, and whether each\n"
    "driver can run and this rank could join its job, and if not the remedy. Nothing is sent\n"
    "but look-ups of host names, and no device is claimed.\n\n"
    "      --json         Print one JSON object instead\n"
    "      --sysroot DIR  Describe the hardware in DIR/sys, DIR/proc and DIR/dev\n"
    "  -h, --help         Show this help\n";

enum {
    OPTION_JSON = 256,
    OPTION_SYSROOT,
};

static const struct option long_options[] = {
    {"json", no_argument, NULL, OPTION_JSON},
    {"sysroot", required_argument, NULL, OPTION_SYSROOT},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static bool take_root(const char *root)
{
    sysfs_set_root(root);
    return access(sysfs_at("/sys/.").path, R_OK) == 0 ||
           usage_error("info", "--sysroot takes a folder with a readable sys in it, not '%s'",
                       root);
}

static bool parse(int argc, char **argv, bool *json, bool *wants_help)
{
    int option;
    while ((option = getopt_long(argc, argv, ":h", long_options, NULL)) != -1) {
        if (option == 'h')
            *wants_help = true;
        else if (option == OPTION_JSON)
            *json = true;
        else if (option != OPTION_SYSROOT)
            return usage_bad_option("info", option, argv);
        else if (!take_root(optarg))
            return false;
    }
    return optind == argc || usage_error("info", "'%s' is not an option", argv[optind]);
}

int cli_info(int argc, char **argv)
{
    bool json = false, wants_help = false;
    if (!parse(argc, argv, &json, &wants_help))
        return CLI_BAD_USAGE;
    if (wants_help) {
        fputs(help, stdout);
        return 0;
    }

    json_t *facts = json_object();
    facts_add_host(facts);
    facts_add_memory(facts);
    facts_add_network(facts);
    facts_add_rdma(facts);
    facts_add_library(facts);
    facts_add_warnings(facts);
    if (json) {
        json_dumpf(facts, stdout, JSON_COMPACT | JSON_REAL_PRECISION(9));
        putchar('\n');
    } else {
        facts_print(facts);
    }
    json_decref(facts);
    return 0;
}
