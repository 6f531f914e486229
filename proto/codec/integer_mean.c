/* The mean of integers, summed at twice their width so that it is exact when their sum wraps. */
#include <string.h>

#include "proto/codec/kernels.h"

static void mean_i32(const struct gw_reduce_job *job, int64_t divisor)
{
    for (size_t at = 0; at < job->count * sizeof(int32_t); at += sizeof(int32_t)) {
        int64_t sum = 0;
        int32_t value;
        for (size_t j = 0; j < job->input_count; j++) {
            memcpy(&value, (const char *)job->inputs[j] + at, sizeof value);
            sum += value;
        }
        value = (int32_t)(sum / divisor);
        memcpy((char *)job->out + at, &value, sizeof value);
    }
}

static void mean_i64(const struct gw_reduce_job *job, int64_t divisor)
{
    for (size_t at = 0; at < job->count * sizeof(int64_t); at += sizeof(int64_t)) {
        __int128 sum = 0;
        int64_t value;
        for (size_t j = 0; j < job->input_count; j++) {
            memcpy(&value, (const char *)job->inputs[j] + at, sizeof value);
            sum += value;
        }
        /* The wide division is a library call, and seldom needed. */
        value = sum == (int64_t)sum ? (int64_t)sum / divisor : (int64_t)(sum / divisor);
        memcpy((char *)job->out + at, &value, sizeof value);
    }
}

void gw_integer_mean(const struct gw_reduce_job *job)
{
    const int64_t divisor = (int64_t)job->input_count;
    if (divisor == 0)
        return;
    if (job->type == GW_TYPE_I32)
        mean_i32(job, divisor);
    else
        mean_i64(job, divisor);
}
