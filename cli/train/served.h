/* The flags of `gradwire train` for the algorithms that have a server. */
#ifndef GW_CLI_TRAIN_SERVED_H
#define GW_CLI_TRAIN_SERVED_H

#include <getopt.h>

#include "cli/train/options.h"

enum {
    SERVED_OPTION_FIRST = 1024,
    SERVED_OPTIONS = 26,
};

/* Write SERVED_OPTIONS entries for getopt_long. */
void served_long_options(struct option *options);

/* For a result of getopt_long from SERVED_OPTION_FIRST up. A false result has been explained. */
bool served_take_option(int option, struct train_options *options);

/* Fill in the defaults, and list the flags that the algorithm has no use for. Returns as above. */
bool served_complete(struct train_options *options);

#endif
