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

static void set_served(json_t *line, const struct train_settings *settings,
                       const struct train_plan *plan)
{
    set_count(line, "clients", plan->clients);
    set_count(line, "clients_per_round", plan->clients_per_round);
    if (plan->rounds > 0) {
        set_count(line, "rounds", plan->rounds);
        return;
    }
    set_real(line, "budget", settings->tau.budget);
    set_real(line, "step_cost", settings->tau.step_cost);
    set_real(line, "round_cost", settings->tau.round_cost);
    set_real(line, "phi", settings->tau.phi);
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
    if (settings->algorithm->serve) {
        set_served(line, settings, plan);
    } else {
        set_count(line, "epochs", plan->epochs);
        set_count(line, "steps", plan->steps);
        set_count(line, "resumed_steps", plan->resumed_steps);
    }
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

static void print_with_origin(json_t *line, const struct bench_routes *routes, const char *hash)
{
    set_text(line, "driver", routes->drivers);
    set_text(line, "device", routes->devices);
    set_text(line, "blas_kernels", blas_kernels());
    set_text(line, "parameter_hash", hash);
    print_line(line);
}

static void print_result(const struct train_outcome *outcome, const struct bench_routes *routes)
{
    print_with_origin(report_event("result", &outcome->last), routes, outcome->parameter_hash);
}

static void set_updates(json_t *line, const struct task_counts *updates)
{
    set_count(line, "updates", updates->counted);
    set_count(line, "late", updates->late);
    set_count(line, "rejected", updates->rejected);
    set_count(line, "reassigned", updates->reassigned);
}

static void print_round(const struct round_report *report)
{
    json_t *line = event("round");
    set_count(line, "round", report->round);
    set_real(line, "train_loss", report->train_loss);
    set_real(line, "test_loss", report->test_loss);
    set_real(line, "test_accuracy", report->test_accuracy);
    set_updates(line, &report->updates);
    set_count(line, "executors", (uint64_t)report->executors);
    set_count(line, "wire_bytes", report->wire_bytes);
    set_real(line, "seconds", report->seconds);
    if (report->tau > 0) {
        set_count(line, "tau", report->tau);
        set_real(line, "beta", report->beta);
        set_real(line, "delta", report->delta);
        set_real(line, "rho", report->rho);
        set_real(line, "step_cost", report->step_cost);
        set_real(line, "round_cost", report->round_cost);
        set_real(line, "spent", report->spent);
    }
    print_line(line);
}

static void set_taus(json_t *line, const struct run_report *report)
{
    if (report->tau == TAU_ADAPTIVE)
        set_text(line, "tau", "adaptive");
    else
        set_count(line, "tau", report->tau);
    json_t *taus = json_array();
    for (uint64_t i = 0; i < report->rounds; i++)
        json_array_append_new(taus, json_integer(report->tau_by_round[i]));
    json_object_set_new(line, "tau_by_round", taus);
    set_count(line, "model_round", report->model_round);
    set_real(line, "spent", report->spent);
}

static void print_run(const struct run_report *report, const struct bench_routes *routes)
{
    json_t *line = event("result");
    set_count(line, "rounds", report->rounds);
    set_real(line, "train_loss", report->train_loss);
    set_real(line, "test_loss", report->test_loss);
    set_real(line, "test_accuracy", report->test_accuracy);
    set_updates(line, &report->updates);
    set_count(line, "wire_bytes", report->wire_bytes);
    set_real(line, "seconds", report->seconds);
    set_count(line, "server_memory", report->server_memory);
    if (report->tau_by_round)
        set_taus(line, report);
    print_with_origin(line, routes, report->parameter_hash);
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
    .round = print_round,
    .run = print_run,
    .error = print_error,
};
