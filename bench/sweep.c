#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/bench.h"
#include "bench/job.h"
#include "bench/routes.h"
#include "bench/table.h"

#define JSON_FORMAT (JSON_COMPACT | JSON_REAL_PRECISION(9))

static json_t *describe_setup(const struct bench_operation *operation, const struct bench_job *job)
{
    const struct bench_options *options = job->options;
    struct bench_routes routes = bench_routes_of(job->comm);
    json_t *setup = json_pack(
        "{ss ss ss ss si si ss ss}", "operation", operation->name, "version", gw_version(),
        "driver", routes.drivers, "device", routes.devices, "ranks", job->size, "lanes",
        (int)strtol(gw_setting_value(NULL, "GW_LANES", NULL), NULL, 10), "progress",
        gw_setting_value(NULL, "GW_PROGRESS", NULL), "kernels", gw_simd_name());
    if (operation->takes & BENCH_TAKES_SIZES)
        json_object_set_new(setup, "memory", json_string(bench_memory_name(options->memory)));
    /* An average has its codec in a column. */
    if (!(operation->takes & BENCH_TAKES_GOSSIP) && strcmp(options->codec, "none") != 0)
        json_object_set_new(setup, "codec", json_string(options->codec));
    if (operation->takes & BENCH_TAKES_GOSSIP) {
        json_t *graph = json_string(options->graph);
        json_object_set_new(setup, "graph", graph ? graph : json_string("(not UTF-8)"));
    }
    return setup;
}

/* The header waits for the first row, since peers connect, and so get a driver, on first use. */
static int print_row(const struct bench_operation *operation, struct bench_job *job, json_t *row,
                     bool is_first)
{
    json_t *setup = describe_setup(operation, job);
    if (job->options->json) {
        json_object_update(setup, row);
        json_dumpf(setup, stdout, JSON_FORMAT);
        putchar('\n');
    } else {
        if (is_first)
            bench_print_header(operation, setup);
        bench_print_row(operation->columns, row);
    }
    json_decref(setup);
    if (fflush(stdout) != 0)
        return bench_fail(job, -EIO, "cannot write the results: %s", strerror(errno));
    return 0;
}

static int measure_size(const struct bench_operation *operation, struct bench_job *job,
                        size_t index)
{
    json_t *row = json_object();
    int error = operation->measure(job, job->options->sizes[index], row);
    if (!error && job->rank == 0)
        error = print_row(operation, job, row, index == 0);
    json_decref(row);
    return error;
}

/* Sets *fits on all ranks alike. At worst, time grows as the size does. */
static int next_size_fits(struct bench_job *job, size_t next, double elapsed, double last,
                          bool *fits)
{
    const struct bench_options *options = job->options;
    double growth = (double)options->sizes[next] / (double)options->sizes[next - 1];
    double end = elapsed + last * growth;
    int error = job->ranks.combine(job->ranks.context, &end, 1, BENCH_MAXIMUM);
    *fits = end <= options->sweep_seconds;
    if (!error && !*fits && job->rank == 0)
        fprintf(stderr,
                "# sizes from %zu bytes on were left out, to end within about %g s; "
                "ask for them with --max\n",
                options->sizes[next], options->sweep_seconds);
    return error;
}

static int sweep(const struct bench_operation *operation, struct bench_job *job)
{
    if (job->size < operation->ranks_min)
        return bench_fail(job, -EINVAL, "%s needs at least %d ranks; add -n %d or use a launcher",
                          operation->name, operation->ranks_min, operation->ranks_min);
    const struct bench_options *options = job->options;
    int error = gw_barrier(job->comm);
    double start = bench_now();
    bool fits = true;
    for (size_t i = 0; i < options->size_count && fits && !error; i++) {
        double before = bench_now();
        error = measure_size(operation, job, i);
        double after = bench_now();
        if (!error && options->sweep_seconds > 0 && i + 1 < options->size_count)
            error = next_size_fits(job, i + 1, after - start, after - before, &fits);
    }
    return error;
}

bool bench_run(const struct bench_operation *operation, const struct bench_options *options)
{
    gw_comm *comm;
    if (gw_open(NULL, &comm) < 0) {
        fprintf(stderr, "gradwire bench: %s\n", gw_last_error());
        return false;
    }
    struct bench_job job;
    bench_job_init(&job, comm, options);
    int error = sweep(operation, &job);
    if (error)
        fprintf(stderr, "gradwire bench: rank %d: %s\n", job.rank,
                job.failure[0] ? job.failure : gw_last_error());
    if (job.wrong > 0 && job.rank == 0)
        fprintf(stderr, "gradwire bench: FAILED: %" PRIu64 " wrong elements\n", job.wrong);
    if (gw_close(comm) < 0 && !error) {
        fprintf(stderr, "gradwire bench: rank %d: %s\n", job.rank, gw_last_error());
        return false;
    }
    return !error && job.wrong == 0;
}
