#include "bench/bench.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

extern const struct bench_operation bench_latency, bench_bandwidth, bench_barrier, bench_average,
    bench_consensus, bench_allreduce, bench_store;

const struct bench_operation *bench_operation_at(size_t index)
{
    static const struct bench_operation *const operations[] = {
        &bench_latency,   &bench_bandwidth, &bench_barrier, &bench_average,
        &bench_consensus, &bench_allreduce, &bench_store,
    };
    return index < LENGTH(operations) ? operations[index] : NULL;
}

const char *bench_type_name(size_t type)
{
    static const char *const names[] = {
        [GW_F32] = "f32", [GW_F64] = "f64", [GW_BF16] = "bf16",
        [GW_F16] = "f16", [GW_I32] = "i32", [GW_I64] = "i64",
    };
    return type < LENGTH(names) ? names[type] : NULL;
}

const char *bench_op_name(size_t op)
{
    static const char *const names[] = {
        [GW_SUM] = "sum", [GW_MEAN] = "mean", [GW_MIN] = "min", [GW_MAX] = "max"};
    return op < LENGTH(names) ? names[op] : NULL;
}

const char *bench_memory_name(size_t memory)
{
    static const char *const names[] = {[BENCH_POOL] = "pool", [BENCH_HEAP] = "heap"};
    return memory < LENGTH(names) ? names[memory] : NULL;
}
