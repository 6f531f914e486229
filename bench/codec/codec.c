#include "bench/codec/codec.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "bench/codec/tensor.h"
#include "bench/method/elements.h"
#include "bench/table.h"

enum {
    REPEATS_MIN = 3,
    REPEATS_MAX = 1000,
    BATCH_BYTES = 1 << 20, /* so that reading the clock does not count for small tensors */
};

/* They take turns, so that all meet the same machine. The last leaves the decoded values. */
static const struct pass {
    const char *time_key, *p99_key, *rate_key;
    bool (*run)(struct coded_tensor *tensor);
} passes[] = {
    {"memcpy_us", "memcpy_p99_us", "memcpy_gb_per_s", coded_tensor_copy},
    {"mix_us", "mix_p99_us", "mix_gb_per_s", coded_tensor_mix},
    {"encode_us", "encode_p99_us", "encode_gb_per_s", coded_tensor_encode},
    {"add_us", "add_p99_us", "add_gb_per_s", coded_tensor_add},
    {"decode_us", "decode_p99_us", "decode_gb_per_s", coded_tensor_decode},
};

enum {
    PASSES = sizeof passes / sizeof passes[0]
};

static const struct bench_operation table = {
    .legend =
        "Normally distributed values, on one core. Speeds are medians, in the tensor's own bytes.",
    .columns =
        (const struct bench_column[]){
            {"codec", NULL, "codec", 18, 0, NULL},
            {"encoded", "(B)", "encoded_bytes", 11, 0, NULL},
            {"of f32", "(%)", "percent_of_f32", 8, 3, NULL},
            {"error", "(rel.)", "relative_error", 9, 6, NULL},
            {"encode", "(GB/s)", "encode_gb_per_s", 7, 2, NULL},
            {"decode", "(GB/s)", "decode_gb_per_s", 7, 2, NULL},
            {"add", "(GB/s)", "add_gb_per_s", 7, 2, NULL},
            {"mix", "(GB/s)", "mix_gb_per_s", 7, 2, NULL},
            {"memcpy", "(GB/s)", "memcpy_gb_per_s", 7, 2, NULL},
            {0},
        },
};

__attribute__((format(printf, 1, 2))) static bool fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("gradwire bench codec: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}

static bool applies(const struct pass *pass, const struct coded_tensor *tensor)
{
    return pass->run != coded_tensor_mix || coded_tensor_can_mix(tensor);
}

static bool time_passes(struct coded_tensor *tensor, double seconds, json_t *row)
{
    const size_t bytes = tensor->count * gw_type_size(tensor->type);
    const size_t batch = 1 + BATCH_BYTES / (bytes + 1024);
    const double end = bench_now() + seconds;
    double samples[PASSES][REPEATS_MAX + 1];
    size_t taken = 0; /* the first is the warm-up */
    for (; taken <= REPEATS_MIN || (taken <= REPEATS_MAX && bench_now() < end); taken++) {
        for (size_t p = 0; p < PASSES; p++) {
            const double start = bench_now();
            for (size_t i = 0; i < batch && applies(&passes[p], tensor); i++) {
                if (!passes[p].run(tensor))
                    return fail("%s refused a shard; please report this", tensor->codec->name);
            }
            samples[p][taken] = (bench_now() - start) / (double)batch;
        }
    }
    const size_t iterations = (taken - 1) * batch;
    json_object_set_new(row, "iterations", json_integer((json_int_t)iterations));
    for (size_t p = 0; p < PASSES; p++) {
        if (!applies(&passes[p], tensor))
            continue;
        const struct bench_statistics times = bench_summarize(samples[p] + 1, taken - 1);
        const double median = times.median;
        json_object_set_new(row, passes[p].p99_key, json_real(times.p99 * 1e6));
        json_object_set_new(row, passes[p].time_key, json_real(median * 1e6));
        json_object_set_new(row, passes[p].rate_key, json_real((double)bytes / median / 1e9));
    }
    return true;
}

/* Mixed with its opposite, a tensor keeps only what the codec rounded away. */
static bool mixes_to_nothing(struct coded_tensor *tensor, double error)
{
    coded_tensor_copy(tensor);
    coded_tensor_mix(tensor);
    const double rounding = 2 * elements_rounding((gw_dtype)tensor->type);
    return coded_tensor_error(tensor, 0) <= 1.01 * error + rounding;
}

static bool measure(struct coded_tensor *tensor, double seconds, json_t *row)
{
    const struct gw_codec *codec = tensor->codec;
    json_object_set_new(row, "codec", json_string(codec->name));
    if (coded_tensor_can_mix(tensor) && !coded_tensor_encode_opposites(tensor))
        return fail("%s refused a shard; please report this", codec->name);
    if (!time_passes(tensor, seconds, row))
        return false;
    const double error = coded_tensor_error(tensor, 1);
    if (codec->lossy ? !isfinite(error) : error != 0)
        return fail("%s decoded wrong values; please report this", codec->name);
    if (coded_tensor_can_mix(tensor) && !mixes_to_nothing(tensor, error))
        return fail("%s mixed wrong values; please report this", codec->name);
    const double share = (double)tensor->encoded_bytes / ((double)tensor->count * sizeof(float));
    json_object_set_new(row, "encoded_bytes", json_integer((json_int_t)tensor->encoded_bytes));
    json_object_set_new(row, "percent_of_f32", json_real(100 * share));
    json_object_set_new(row, "relative_error", json_real(error));
    return true;
}

static bool print_row(const json_t *row, bool json)
{
    if (json) {
        json_dumpf(row, stdout, JSON_COMPACT | JSON_REAL_PRECISION(9));
        putchar('\n');
    } else {
        bench_print_row(table.columns, row);
    }
    return fflush(stdout) == 0 || fail("cannot write the results: %s", strerror(errno));
}

static bool measure_all(struct coded_tensor *tensor, const struct bench_codec_options *options)
{
    json_t *setup = json_pack("{ss ss ss ss sI}", "operation", "codec", "version", gw_version(),
                              "kernels", gw_kernels_name(), "type", gw_type_name(options->type),
                              "count", (json_int_t)options->count);
    if (!options->json)
        bench_print_header(&table, setup);
    bool good = true;
    for (size_t i = 0; good && i < options->codec_count; i++) {
        json_t *row = json_copy(setup);
        tensor->codec = &options->codecs[i];
        good = measure(tensor, options->seconds, row) && print_row(row, options->json);
        json_decref(row);
    }
    json_decref(setup);
    return good;
}

bool bench_codecs(const struct bench_codec_options *options)
{
    /* The library hides its codecs, so these are a copy, with a choice of kernels of their own. */
    if (!gw_kernels_choose(gw_setting_value(NULL, "GW_SIMD", NULL)))
        return fail("GW_SIMD names no kernels that this CPU can run; unset it, or use portable");
    struct coded_tensor tensor;
    const bool good = coded_tensor_open(&tensor, options)
                          ? measure_all(&tensor, options)
                          : fail("no memory for four copies of %zu values; choose a smaller --size",
                                 options->count);
    coded_tensor_close(&tensor);
    return good;
}
