/* The subcommands of `gradwire`. Each takes its own name in argv[0] and returns the exit status. */
#ifndef GW_CLI_COMMANDS_H
#define GW_CLI_COMMANDS_H

enum {
    CLI_FAILED = 1,
    CLI_BAD_USAGE = 2,
};

int cli_run(int argc, char **argv);
int cli_train(int argc, char **argv);
int cli_bench(int argc, char **argv);
int cli_info(int argc, char **argv);
int cli_graph(int argc, char **argv);
int cli_status(int argc, char **argv);

/* `bench check` and `bench codec` have options of their own. They take all arguments of `bench`. */
int cli_check(int argc, char **argv);
int cli_bench_codec(int argc, char **argv);

#endif
