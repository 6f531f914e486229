/* The flags of `gradwire train`. */
#ifndef GW_CLI_TRAIN_OPTIONS_H
#define GW_CLI_TRAIN_OPTIONS_H

#include "cli/launch.h"
#include "trainer/trainer.h"

#define TRAIN_BATCH_UNSET UINT64_MAX

struct train_options {
    struct launch_options launch;
    struct train_settings settings; /* its strings point into argv */
    bool json;
    bool help;
    bool neighbour_flags_unused;
    uint64_t served_flags;  /* a bit for each that was given */
    char unused_flags[512]; /* any others, as a list in words */
};

/* A false result has been explained on standard error. */
bool train_options_read(int argc, char **argv, struct train_options *options);

void train_options_help(void);

#endif
