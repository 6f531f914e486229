/* What `gradwire train` writes to standard output, as a table or as JSON Lines. */
#ifndef GW_CLI_TRAIN_FORMAT_H
#define GW_CLI_TRAIN_FORMAT_H

#include "bench/routes.h"
#include "trainer/trainer.h"

struct train_format {
    void (*start)(const struct train_settings *settings, const struct train_plan *plan);
    void (*epoch)(const struct train_report *report);
    void (*result)(const struct train_outcome *outcome, const struct bench_routes *routes);
    /* A server's, in place of the last two. */
    void (*round)(const struct round_report *report);
    void (*run)(const struct run_report *report, const struct bench_routes *routes);
    /* Standard error has been told already, so this may be NULL. */
    void (*error)(const struct train_outcome *outcome, bool diverged);
};

extern const struct train_format train_text_format, train_json_format;

#endif
