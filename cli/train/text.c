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

static void print_start(const struct train_settings *settings, const struct train_plan *plan)
{
    printf("model      %s %s, %zu parameters\n", settings->model->name, plan->layout,
           plan->parameters);
    printf("data       %zu training and %zu test samples in %zu classes, from %s\n",
           plan->training_samples, plan->test_samples, plan->classes, plan->data_origin);
    printf("partition  %s, %zu", partition_name(settings->partition).text, plan->shares.smallest);
    if (plan->shares.largest > plan->shares.smallest)
        printf(" to %zu", plan->shares.largest);
    puts(" training samples per rank");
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

static void print_result(const struct train_outcome *outcome, const struct bench_routes *routes)
{
    const struct train_report *last = &outcome->last;
    printf("\ndriver %s, device %s, BLAS kernels %s, parameter hash %s\n", routes->drivers,
           routes->devices, blas_kernels(), outcome->parameter_hash);
    printf("test accuracy %.2f%% after %.1f s of training and %s on the wire\n",
           100 * last->test_accuracy, last->seconds, size_text(last->wire_bytes).text);
}

const struct train_format train_text_format = {
    .start = print_start,
    .epoch = print_epoch,
    .result = print_result,
};
