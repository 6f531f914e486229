#include <gradwire/gradwire.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", cli_run, "Start a program as the ranks of a job on this host"},
    {"train", cli_train, "Train a classifier with decentralized or allreduce SGD"},
    {"info", cli_info, "Show what can run on this host, and every setting"},
    {"bench", cli_bench, "Time and check an operation over a sweep of sizes"},
    {"graph", cli_graph, "Show a graph's degrees, connectivity and spectral gap"},
    {"status", cli_status, "Ask a running job's ranks whom they are waiting for"},
};

enum {
    COMMANDS = sizeof commands / sizeof commands[0]
};

static void print_help(FILE *to)
{
    fputs("Usage: gradwire COMMAND [OPTION...]\n"
          "       gradwire --help | --version\n\n"
          "Commands:\n",
          to);
    for (size_t i = 0; i < COMMANDS; i++)
        fprintf(to, "  %-7s %s\n", commands[i].name, commands[i].summary);
    fputs("\n'gradwire COMMAND --help' lists a command's options.\n", to);
}

static int run_command(int argc, char **argv)
{
    for (size_t i = 0; i < COMMANDS; i++)
        if (strcmp(argv[0], commands[i].name) == 0)
            return commands[i].run(argc, argv);
    fprintf(stderr, "gradwire: there is no command '%s'; see 'gradwire --help'\n", argv[0]);
    return CLI_BAD_USAGE;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return CLI_BAD_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("gradwire %s\n", gw_version());
        return 0;
    }
    if (strcmp(argv[1], "help") == 0 && argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 ||
        strcmp(argv[1], "-h") == 0) {
        print_help(stdout);
        return 0;
    }
    return run_command(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0) {
        fputs("gradwire: standard output could not be written in full\n", stderr);
        return CLI_FAILED;
    }
    return status;
}
