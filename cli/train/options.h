/* The flags of `gradwire train`. */
#ifndef GW_CLI_TRAIN_OPTIONS_H
#define GW_CLI_TRAIN_OPTIONS_H

#include "cli/launch.h"
#include "trainer/trainer.h"

struct train_options {
    struct launch_options launch;
    struct train_settings settings; /* its strings point into argv */
    bool json;
    bool help;
    bool neighbour_flags_unused;
};

/* A false result has been explained on standard error. */
bool train_options_read(int argc, char **argv, struct train_options *options);

void train_options_help(void);

#endif
