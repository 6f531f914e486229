#include "cli/train/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "trainer/clock.h"

#define REDRAW_SECONDS 0.1
#define ERASE_REST_OF_LINE "\033[K"

enum {
    BAR_WIDTH = 24,
    USUAL_COLUMNS = 80,
};

void progress_start(struct progress *progress, const struct train_plan *plan)
{
    const char *terminal = getenv("TERM");
    *progress = (struct progress){
        .enabled = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
        .epochs = plan->epochs,
        .steps_per_epoch = plan->steps_per_epoch,
        .steps = plan->steps,
        .resumed_steps = plan->resumed_steps,
        .started = clock_seconds(),
    };
}

static int columns(void)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

static void draw(const struct progress *progress, uint64_t steps, double elapsed)
{
    double done = (double)steps / (double)progress->steps;
    double seconds_per_step = elapsed / (double)(steps - progress->resumed_steps);
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', (size_t)(done * BAR_WIDTH));

    char line[160];
    snprintf(line, sizeof line, "epoch %" PRIu64 "/%" PRIu64 " [%s] %3d%%  loss %.4g  %.0f s left",
             (steps - 1) / progress->steps_per_epoch + 1, progress->epochs, bar, (int)(100 * done),
             progress->loss, seconds_per_step * (double)(progress->steps - steps));
    /* A line that wrapped could not be drawn over. */
    fprintf(stderr, "\r%.*s" ERASE_REST_OF_LINE, columns() - 1, line);
}

void progress_step(struct progress *progress, uint64_t steps, double batch_loss)
{
    if (!progress->enabled)
        return;
    bool first = steps == progress->resumed_steps + 1;
    progress->loss = first ? batch_loss : 0.95 * progress->loss + 0.05 * batch_loss;
    double now = clock_seconds();
    if (progress->on_screen && now - progress->drawn < REDRAW_SECONDS)
        return;
    draw(progress, steps, now - progress->started);
    progress->drawn = now;
    progress->on_screen = true;
}

void progress_erase(struct progress *progress)
{
    if (progress->on_screen)
        fputs("\r" ERASE_REST_OF_LINE, stderr);
    progress->on_screen = false;
}
