#include "cli/launch/options.h"

#include "cli/usage.h"

bool launch_take_option(const char *command, int option, char *const *argv, int fewest_ranks,
                        struct launch_options *options)
{
    switch (option) {
    case 'n':
        return usage_integer((struct usage_value){command, "-n", optarg}, fewest_ranks,
                             LAUNCH_RANKS_MAX, &options->ranks);
    case LAUNCH_OPTION_DRIVER:
        options->driver = optarg;
        return true;
    case LAUNCH_OPTION_NO_PIN:
        options->unpinned = true;
        return true;
    default:
        return usage_bad_option(command, option, argv);
    }
}
