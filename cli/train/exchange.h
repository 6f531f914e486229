/* The flags of `gradwire train` that say what the ranks exchange, and when. */
#ifndef GW_CLI_TRAIN_EXCHANGE_H
#define GW_CLI_TRAIN_EXCHANGE_H

#include <getopt.h>

#include "trainer/algorithm.h"

enum {
    EXCHANGE_OPTION_GRAPH = 512,
    EXCHANGE_OPTION_CODEC,
    EXCHANGE_OPTION_LAYER_CODEC,
    EXCHANGE_OPTION_UNCOMPRESSED_BELOW,
    EXCHANGE_OPTION_METHOD,
    EXCHANGE_OPTION_CONSENSUS_STEP,
    EXCHANGE_OPTION_PUSH_SUM,
    EXCHANGE_OPTION_OVERLAP,
    EXCHANGE_OPTION_LOCAL_STEPS,
};

// clang-format off
#define EXCHANGE_LONG_OPTIONS                                                             \
    {"graph", required_argument, NULL, EXCHANGE_OPTION_GRAPH},                            \
    {"codec", required_argument, NULL, EXCHANGE_OPTION_CODEC},                            \
    {"layer-codec", required_argument, NULL, EXCHANGE_OPTION_LAYER_CODEC},                \
    {"uncompressed-below", required_argument, NULL, EXCHANGE_OPTION_UNCOMPRESSED_BELOW},  \
    {"method", required_argument, NULL, EXCHANGE_OPTION_METHOD},                          \
    {"consensus-step", required_argument, NULL, EXCHANGE_OPTION_CONSENSUS_STEP},          \
    {"push-sum", no_argument, NULL, EXCHANGE_OPTION_PUSH_SUM},                            \
    {"overlap", optional_argument, NULL, EXCHANGE_OPTION_OVERLAP},                        \
    {"local-steps", required_argument, NULL, EXCHANGE_OPTION_LOCAL_STEPS}
// clang-format on

/* For a result of getopt_long from EXCHANGE_OPTION_GRAPH up. A false result has been explained. */
bool exchange_take_option(int option, char **argv, struct exchange *exchange);

/* Fill in the defaults. Returns whether flags were dropped, as `algorithm` has no use for them. */
bool exchange_complete(struct exchange *exchange, const struct algorithm *algorithm);

#endif
