#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "cli/train/format.h"
#include "trainer/json_text.h"
#include "trainer/model/blas.h"

static void print_line(json_t *line)
{
    json_dumpf(line, stdout, JSON_COMPACT | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(line);
}

static json_t *event(const char *name)
{
    return json_pack("{s:s}", "event", name);
}

static void set_count(json_t *line, const char *name, uint64_t count)
{
    json_object_set_new(line, name, json_integer((json_int_t)count));
}

static void set_text(json_t *line, const char *name, const char *string)
{
    json_object_set_new(line, name, json_text(string));
}

static void set_real(json_t *line, const char *name, double number)
{
    json_t *value = json_real(number);
    json_object_set_new(line, name, value ? value : json_null());
}

static json_t *report_event(const char *name, const struct train_report *report)
{
    json_t *line = event(name);
    set_count(line, "epoch", report->epoch);
    set_count(line, "steps", report->steps);
    set_real(line, "train_loss", report->train_loss);
    set_real(line, "test_loss", report->test_loss);
    set_real(line, "test_accuracy", report->test_accuracy);
    set_real(line, "distance", report->distance);
    set_count(line, "wire_bytes", report->wire_bytes);
    set_real(line, "communication_share", report->communication_share);
    set_real(line, "seconds", report->seconds);
    return line;
}

static void set_exchange(json_t *line, const struct exchange *exchange, const struct layers *layers)
{
    set_text(line, "graph", exchange->graph);
    set_text(line, "codec", exchange->codec);
    set_text(line, "method", exchange->method);
    json_object_set_new(line, "push_sum", json_boolean(exchange->push_sum));
    set_count(line, "overlap", (uint64_t)exchange->overlap);
    set_count(line, "local_steps", exchange->local_steps);

    json_t *list = json_array();
    for (const struct layer *layer = layers->items; layer < layers->items + layers->count;
         layer++) {
        json_t *item = json_object();
        set_text(item, "name", layer->name);
        set_count(item, "parameters", layer->count);
        set_text(item, "codec", layer->codec);
        set_real(item, "consensus_step", layer->consensus_step > 0 ? layer->consensus_step : NAN);
        json_array_append_new(list, item);
    }
    json_object_set_new(line, "layers", list);
}

static void print_start(const struct train_settings *settings, const struct train_plan *plan)
{
    json_t *line = event("start");
    set_count(line, "ranks", (uint64_t)plan->ranks);
    set_text(line, "data", settings->data);
    set_count(line, "train_samples", plan->training_samples);
    set_count(line, "test_samples", plan->test_samples);
    set_text(line, "data_origin", plan->data_origin);
    set_count(line, "classes", plan->classes);
    set_text(line, "partition", partition_name(settings->partition).text);
    set_count(line, "smallest_share", plan->shares.smallest);
    set_count(line, "largest_share", plan->shares.largest);
    set_text(line, "model", settings->model->name);
    set_text(line, "layout", plan->layout);
    set_count(line, "parameters", plan->parameters);
    set_text(line, "algorithm", settings->algorithm->name);
    set_exchange(line, &settings->exchange, plan->layers);
    set_count(line, "epochs", plan->epochs);
    set_count(line, "steps", plan->steps);
    set_count(line, "resumed_steps", plan->resumed_steps);
    set_count(line, "batch", plan->batch);
    set_real(line, "learning_rate", settings->learning_rate);
    set_real(line, "momentum", settings->momentum);
    set_real(line, "weight_decay", settings->weight_decay);
    set_count(line, "seed", settings->seed);
    print_line(line);
}

static void print_epoch(const struct train_report *report)
{
    print_line(report_event("epoch", report));
}

static void print_result(const struct train_outcome *outcome, const struct bench_routes *routes)
{
    json_t *line = report_event("result", &outcome->last);
    set_text(line, "driver", routes->drivers);
    set_text(line, "device", routes->devices);
    set_text(line, "blas_kernels", blas_kernels());
    set_text(line, "parameter_hash", outcome->parameter_hash);
    print_line(line);
}

/* It has the result's fields, but no score that a script could take for the run's. */
static void print_error(const struct train_outcome *outcome, bool diverged)
{
    struct train_report report = outcome->last;
    report.train_loss = report.test_loss = report.test_accuracy = report.distance = NAN;
    json_t *line = report_event("error", &report);
    json_object_set_new(line, "diverged", json_boolean(diverged));
    set_text(line, "error", outcome->failure.text);
    print_line(line);
}

const struct train_format train_json_format = {
    .start = print_start,
    .epoch = print_epoch,
    .result = print_result,
    .error = print_error,
};
