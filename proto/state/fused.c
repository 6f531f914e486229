#include "proto/state/fused.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "proto/codec/codec.h"
#include "proto/codec/float_mode.h"

#ifdef __x86_64__
#define WIDE __attribute__((target("avx2")))
#else
#define WIDE
#endif

__attribute__((always_inline)) static inline void run(const struct gw_pull_and_move *job)
{
    gw_any_f32 *restrict x = job->x;
    float *restrict carry = job->carry;
    const float *change = job->change, *theirs = job->theirs, *ours = job->ours;
    const float weight = (float)job->weight, step = (float)job->step;
    for (size_t i = 0, count = job->count; i < count; i++) {
        float old = x[i], kept = carry[i];
        float wanted = step * (change[i] + weight * (theirs[i] - ours[i]));
        wanted += fabsf(kept) <= FLT_EPSILON * fabsf(old) + FLT_MIN ? kept : 0;
        float sum = old + wanted;
        sum = sum < FLT_MAX ? sum : FLT_MAX;
        sum = sum > -FLT_MAX ? sum : -FLT_MAX;
        x[i] = sum;
        carry[i] = wanted - (sum - old);
    }
}

WIDE static void run_wide(const struct gw_pull_and_move *job)
{
    run(job);
}

void gw_state_pull_and_move(const struct gw_pull_and_move *job)
{
    uint64_t mode = gw_float_mode_enter();
    if (strcmp(gw_kernels_name(), "portable") != 0)
        run_wide(job);
    else
        run(job);
    gw_float_mode_leave(mode);
}
