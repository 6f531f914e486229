#include "bench/job.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/host/footprint.h"

static int combine(void *comm, double *values, size_t count, enum bench_combination how)
{
    return gw_allreduce(comm, values, values, count, GW_F64, how == BENCH_TOTAL ? GW_SUM : GW_MAX);
}

static uint64_t bytes_sent(void *comm)
{
    uint64_t bytes = 0;
    gw_counter(comm, "wire_bytes_sent", &bytes);
    return bytes;
}

void bench_job_init(struct bench_job *job, gw_comm *comm, const struct bench_options *options)
{
    *job = (struct bench_job){
        .comm = comm,
        .rank = gw_rank(comm),
        .size = gw_size(comm),
        .options = options,
        .ranks = {.context = comm, .combine = combine, .bytes_sent = bytes_sent},
    };
}

int bench_fail(struct bench_job *job, int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job->failure, sizeof job->failure, format, arguments);
    va_end(arguments);
    return error;
}

int bench_slots_alloc(struct bench_job *job, size_t bytes, unsigned count,
                      struct bench_slots *slots)
{
    /* The kernel grants more than it has, and then kills whoever touches it. */
    size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    *slots = (struct bench_slots){.stride = bench_stride(bytes)};
    if (slots->stride > installed / count)
        return bench_fail(job, -ENOMEM,
                          "a size of %zu bytes needs more than this host's %zu MiB of memory; "
                          "choose smaller sizes",
                          bytes, installed >> 20);

    size_t total = slots->stride * count;
    bool pooled = job->options->memory == BENCH_POOL;
    slots->memory = pooled ? gw_alloc(job->comm, total) : bench_heap_alloc(total);
    if (!slots->memory)
        return bench_fail(job, -ENOMEM, "cannot allocate %zu bytes; choose smaller sizes (%s)",
                          total, pooled ? gw_last_error() : "the heap is exhausted");
    memset(slots->memory, 0, total);
    return 0;
}

void bench_slots_free(struct bench_job *job, struct bench_slots *slots)
{
    if (job->options->memory == BENCH_POOL)
        gw_free(job->comm, slots->memory);
    else
        free(slots->memory);
    slots->memory = NULL;
}

int bench_job_measure(struct bench_job *job, const struct bench_work *work, json_t *row,
                      struct bench_result *result)
{
    int error = bench_measure(&job->ranks, work, &job->options->limits, result);
    if (error == -ENOMEM)
        return bench_fail(job, error, "out of memory; choose smaller sizes or fewer iterations");
    if (error)
        return error;
    job->wrong += result->wrong;
    json_object_set_new(row, "iterations", json_integer((json_int_t)result->iterations));
    bench_put_times(row, &result->time, 1);
    json_object_set_new(row, "wire_bytes", json_real(result->wire_bytes));
    json_object_set_new(row, "wrong", json_integer((json_int_t)result->wrong));
    return 0;
}

size_t bench_put_vector(json_t *row, size_t count, const struct bench_options *options)
{
    size_t bytes = count * gw_dtype_size(options->type);
    json_object_update_new(row, json_pack("{sI sI ss ss}", "bytes", (json_int_t)bytes, "count",
                                          (json_int_t)count, "type", bench_type_name(options->type),
                                          "codec", options->codec));
    return bytes;
}

int bench_put_footprint(struct bench_job *job, size_t slot_bytes, json_t *row)
{
    double most[] = {(double)bench_resident_bytes() - (double)slot_bytes,
                     (double)bench_open_descriptors()};
    int error = combine(job->comm, most, 2, BENCH_MAXIMUM);
    if (most[0] > 0)
        json_object_set_new(row, "other_memory_bytes", json_integer((json_int_t)most[0]));
    if (most[1] > 0)
        json_object_set_new(row, "descriptors", json_integer((json_int_t)most[1]));
    return error;
}

void bench_put_bandwidths(json_t *row, size_t bytes, const struct bench_result *result,
                          double bus_factor)
{
    double algbw = result->time.median > 0 ? (double)bytes / result->time.median * 1e-9 : 0;
    json_object_set_new(row, "algbw_gb_per_s", json_real(algbw));
    json_object_set_new(row, "busbw_gb_per_s", json_real(algbw * bus_factor));
}
