/* The options of every command that starts ranks: -n, --driver and --no-pin. */
#ifndef GW_CLI_LAUNCH_OPTIONS_H
#define GW_CLI_LAUNCH_OPTIONS_H

#include <getopt.h>

#include "cli/launch.h"

enum {
    LAUNCH_OPTION_DRIVER = 256,
    LAUNCH_OPTION_NO_PIN,
    LAUNCH_OPTIONS_END, /* a command numbers its own from here */
};

// clang-format off
#define LAUNCH_LONG_OPTIONS                                     \
    {"ranks", required_argument, NULL, 'n'},                    \
    {"driver", required_argument, NULL, LAUNCH_OPTION_DRIVER},  \
    {"no-pin", no_argument, NULL, LAUNCH_OPTION_NO_PIN}
// clang-format on

/*
 * For a result of getopt_long that is not the command's own. False, with the reason on standard
 * error, if it is none of these either or its value is bad.
 */
bool launch_take_option(const char *command, int option, char *const *argv, int fewest_ranks,
                        struct launch_options *options);

#endif
