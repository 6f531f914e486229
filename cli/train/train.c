/* `gradwire train`. Rank 0 speaks for the job; another rank only says what it alone knows. */
#include <signal.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/train/format.h"
#include "cli/train/options.h"
#include "cli/train/progress.h"
#include "trainer/model/blas.h"

struct screen {
    const struct train_options *options;
    const struct train_format *format;
    struct progress progress;
    const struct train_outcome *outcome;
};

/* When rank 0 has died, the lowest that is left. */
static bool speaks(const struct screen *screen)
{
    return gw_rank(screen->outcome->comm) == 0;
}

static void on_noted(void *context, const char *text)
{
    struct screen *screen = context;
    progress_erase(&screen->progress);
    fprintf(stderr, "gradwire train: %s\n", text);
}

static void on_started(void *context, const struct train_plan *plan)
{
    struct screen *screen = context;
    if (!speaks(screen))
        return;
    if (screen->options->neighbour_flags_unused)
        fprintf(stderr,
                "gradwire train: --graph, --method, --consensus-step, --push-sum and --overlap "
                "have no effect on --algorithm %s\n",
                screen->options->settings.algorithm->name);
    if (*screen->options->unused_flags)
        fprintf(stderr, "gradwire train: --algorithm %s has no use for %s\n",
                screen->options->settings.algorithm->name, screen->options->unused_flags);
    screen->format->start(&screen->options->settings, plan);
    progress_start(&screen->progress, plan);
}

static void on_stepped(void *context, uint64_t steps, double batch_loss)
{
    struct screen *screen = context;
    progress_step(&screen->progress, steps, batch_loss);
}

static void on_epoch_ended(void *context, const struct train_report *report)
{
    struct screen *screen = context;
    progress_erase(&screen->progress);
    if (speaks(screen))
        screen->format->epoch(report);
}

static void on_round_ended(void *context, const struct round_report *report)
{
    const struct screen *screen = context;
    screen->format->round(report);
}

static void on_run_ended(void *context, const struct run_report *report)
{
    const struct screen *screen = context;
    struct bench_routes routes = bench_routes_of(screen->outcome->comm);
    screen->format->run(report, &routes);
}

static void show_failure(struct screen *screen, const struct train_outcome *outcome, int result)
{
    progress_erase(&screen->progress);
    fprintf(stderr, "gradwire train: %s\n", outcome->failure.text);
    /* While a server lives, the run goes on without a rank, and the last line is the server's. */
    bool run_goes_on = screen->options->settings.algorithm->serve &&
                       (outcome->comm ? !speaks(screen) && result != -ECONNRESET : train_is_late());
    if (screen->format->error && !run_goes_on)
        screen->format->error(outcome, result == -EDOM);
}

static int train_and_show(gw_comm *comm, struct screen *screen, struct train_outcome *outcome)
{
    struct train_observer observer = {
        .context = screen,
        .noted = on_noted,
        .started = on_started,
        .stepped = on_stepped,
        .epoch_ended = on_epoch_ended,
        .round_ended = on_round_ended,
        .run_ended = on_run_ended,
    };
    screen->outcome = outcome;
    int result = train(comm, &screen->options->settings, &observer, outcome);
    if (result < 0 && (speaks(screen) || !outcome->failed_together))
        show_failure(screen, outcome, result);
    /* A launcher ends the job when its first rank fails, which must not silence rank 0. */
    if (outcome->failed_together)
        gw_barrier(outcome->comm);
    return result;
}

static int run_rank(const struct train_options *options)
{
    struct screen screen = {
        .options = options,
        .format = options->json ? &train_json_format : &train_text_format,
    };
    /* Ranks share standard output, so each line leaves in one write. */
    static char line_buffer[1 << 15];
    setvbuf(stdout, line_buffer, _IOLBF, sizeof line_buffer);
    /* A limit on the size of files then gives an error that names the file. */
    signal(SIGXFSZ, SIG_IGN);

    struct train_outcome outcome = {0};
    gw_comm *comm = NULL;
    int result = blas_load(&outcome.failure);
    if (result == 0)
        result = failure_from_library(&outcome.failure, gw_open(NULL, &comm));
    if (result < 0) {
        show_failure(&screen, &outcome, result);
        return CLI_FAILED;
    }

    result = train_and_show(comm, &screen, &outcome);
    if (result == 0 && speaks(&screen) && !options->settings.algorithm->serve) {
        struct bench_routes routes = bench_routes_of(comm);
        screen.format->result(&outcome, &routes);
    }
    /* A rank that missed something of ours fails by itself. */
    if (outcome.comm != comm)
        gw_close(outcome.comm);
    gw_close(comm);
    return result < 0 ? CLI_FAILED : 0;
}

int cli_train(int argc, char **argv)
{
    struct train_options options;
    if (!train_options_read(argc, argv, &options))
        return CLI_BAD_USAGE;
    if (options.help) {
        train_options_help();
        return 0;
    }
    int status;
    return launch_self(&options.launch, argc, argv, &status) ? status : run_rank(&options);
}
