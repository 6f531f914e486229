#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/train/format.h"
#include "trainer/model/blas.h"
#include "trainer/size_text.h"

static void print_codec(const struct layer *layer)
{
    printf("codec %s", layer->codec);
    if (layer->consensus_step > 0)
        printf(" with consensus step %.3g", layer->consensus_step);
}

static void print_exchange(const struct exchange *exchange, const struct layers *layers)
{
    if (exchange->graph)
        printf(", graph %s", exchange->graph);
    if (exchange->codec && layers->count == 1) {
        fputs(", ", stdout);
        print_codec(layers->items);
    }
    if (exchange->method && strcmp(exchange->method, "auto") != 0)
        printf(", method %s", exchange->method);
    if (exchange->push_sum)
        fputs(", push-sum", stdout);
    if (exchange->overlap)
        printf(", overlap %d", exchange->overlap);
    if (exchange->local_steps > 1)
        printf(", a round every %" PRIu64 " steps", exchange->local_steps);
    for (size_t i = 0; i < layers->count && layers->count > 1; i++) {
        const struct layer *layer = &layers->items[i];
        printf("\n%-10s %-12s %9zu parameters, ", i ? "" : "layers", layer->name, layer->count);
        print_codec(layer);
    }
}

static void print_served(const struct train_settings *settings, const struct train_plan *plan)
{
    printf("algorithm  %s, %" PRIu64 " client%s on %d executor%s", settings->algorithm->name,
           plan->clients, plan->clients == 1 ? "" : "s", plan->ranks - 1,
           plan->ranks == 2 ? "" : "s");
    print_exchange(&settings->exchange, plan->layers);
    if (plan->rounds > 0)
        printf("\nrounds     %" PRIu64 " with %" PRIu64 " of the clients each", plan->rounds,
               plan->clients_per_round);
    else
        printf("\nbudget     %g", settings->tau.budget);
    if (plan->batch > 0)
        printf(", batch %zu", plan->batch);
    else
        fputs(", full batches", stdout);
    printf(", learning rate %g\n\n", settings->learning_rate);
    printf("round  train loss  test loss  accuracy  clients  wire bytes  seconds%s\n",
           plan->rounds > 0 ? "" : "    tau     spent");
}

static void print_start(const struct train_settings *settings, const struct train_plan *plan)
{
    printf("model      %s %s, %zu parameters\n", settings->model->name, plan->layout,
           plan->parameters);
    printf("data       %zu training and %zu test samples in %zu classes, from %s\n",
           plan->training_samples, plan->test_samples, plan->classes, plan->data_origin);
    printf("partition  %s, %zu", partition_name(settings->partition).text, plan->shares.smallest);
    if (plan->shares.largest > plan->shares.smallest)
        printf(" to %zu", plan->shares.largest);
    printf(" training samples per %s\n", settings->algorithm->serve ? "client" : "rank");
    if (settings->algorithm->serve) {
        print_served(settings, plan);
        return;
    }
    printf("algorithm  %s on %d rank%s", settings->algorithm->name, plan->ranks,
           plan->ranks == 1 ? "" : "s");
    print_exchange(&settings->exchange, plan->layers);
    printf("\nsteps      %" PRIu64 ", batch %zu per rank, learning rate %g, momentum %g\n\n",
           plan->steps, plan->batch, settings->learning_rate, settings->momentum);
    puts("epoch  train loss  test loss  accuracy  distance  wire bytes  communicating  seconds");
}

static void print_epoch(const struct train_report *report)
{
    printf("%5" PRIu64 "  %10.4f  %9.4f  %7.2f%%  %8.2e  %10s  %12.0f%%  %7.1f\n", report->epoch,
           report->train_loss, report->test_loss, 100 * report->test_accuracy, report->distance,
           size_text(report->wire_bytes).text, 100 * report->communication_share, report->seconds);
}

static void print_ending(const struct train_report *last, const struct bench_routes *routes,
                         const char *hash)
{
    printf("\ndriver %s, device %s, BLAS kernels %s, parameter hash %s\n", routes->drivers,
           routes->devices, blas_kernels(), hash);
    printf("test accuracy %.2f%% after %.1f s of training and %s on the wire\n",
           100 * last->test_accuracy, last->seconds, size_text(last->wire_bytes).text);
}

static void print_result(const struct train_outcome *outcome, const struct bench_routes *routes)
{
    print_ending(&outcome->last, routes, outcome->parameter_hash);
}

static void print_round(const struct round_report *report)
{
    if (!report->tested)
        return;
    printf("%5" PRIu64 "  %10.4f  %9.4f  %7.2f%%  %7" PRIu64 "  %10s  %7.1f", report->round,
           report->train_loss, report->test_loss, 100 * report->test_accuracy,
           report->updates.counted, size_text(report->wire_bytes).text, report->seconds);
    if (report->tau > 0)
        printf("  %5" PRIu64 "  %8.4g", report->tau, report->spent);
    putchar('\n');
}

static void print_run(const struct run_report *report, const struct bench_routes *routes)
{
    const struct task_counts *updates = &report->updates;
    if (!report->tau_by_round)
        printf("\n%" PRIu64 " updates counted, %" PRIu64 " late, %" PRIu64 " rejected, %" PRIu64
               " reassigned",
               updates->counted, updates->late, updates->rejected, updates->reassigned);
    else if (report->tau == TAU_ADAPTIVE)
        printf("\nadaptive tau, the model of round %" PRIu64, report->model_round);
    else
        printf("\ntau %" PRIu64 ", the model of round %" PRIu64, report->tau, report->model_round);
    printf(": training loss %.6f", report->train_loss);
    struct train_report last = {
        .test_accuracy = report->test_accuracy,
        .wire_bytes = report->wire_bytes,
        .seconds = report->seconds,
    };
    print_ending(&last, routes, report->parameter_hash);
}

const struct train_format train_text_format = {
    .start = print_start,
    .epoch = print_epoch,
    .result = print_result,
    .round = print_round,
    .run = print_run,
};
