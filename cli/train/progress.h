/* A progress bar on standard error, drawn only if that is a terminal. */
#ifndef GW_CLI_TRAIN_PROGRESS_H
#define GW_CLI_TRAIN_PROGRESS_H

#include "trainer/trainer.h"

/* A zeroed one draws nothing. */
struct progress {
    bool enabled, on_screen;
    uint64_t epochs, steps_per_epoch, steps, resumed_steps;
    double started, drawn;
    double loss; /* smoothed */
};

void progress_start(struct progress *progress, const struct train_plan *plan);
void progress_step(struct progress *progress, uint64_t steps, double batch_loss);

/* Make room for other output. The next step draws the bar again. */
void progress_erase(struct progress *progress);

#endif
