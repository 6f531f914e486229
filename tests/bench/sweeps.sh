#!/usr/bin/env bash
# `gradwire bench` as its users run it. Nothing here depends on how fast anything is.
# shellcheck disable=SC2016 # the ranks and jq expand their own variables
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

ALL_RIGHT='all(.wrong == 0 and (.in_place.wrong // 0) == 0 and .time_us > 0)'
NEAR='def near($other): (. / $other - 1 | fabs) < 1e-6;'

bench() {
    expect 0 "$GRADWIRE" bench "$@" -i 3 -w 1 --json
    holds "$ALL_RIGHT"
}

test_bad_usage() {
    refuses 'name one operation' bench
    refuses 'one of latency, bandwidth' bench speed
    refuses 'at least 2 ranks' bench latency -n 1
    refuses 'barrier takes no --sizes' bench barrier --sizes 1
    refuses 'latency takes no --codec' bench latency --codec int8
    refuses 'has its own size' bench average --model resnet50 --max 1M
    refuses 'allreduce takes no --model' bench allreduce --model resnet50
    refuses 'floating-point' bench average --type i32
    refuses 'one of f32, f64' bench allreduce --type f8
    refuses 'either --sizes' bench latency --sizes 1 --max 2
    refuses 'above --max' bench latency --min 2K --max 1K
    refuses 'above 0' bench latency --min 0
    refuses 'from 2 to' bench latency --factor 1
    refuses 'more than any memory' bench latency --max 99999999999G
    refuses 'up to 64 sizes' bench latency --sizes "$(seq -s , 65)"
    for sizes in '' '1,' '1,,2' -1 1.5M 1KB K; do
        refuses 'takes bytes' bench latency --sizes "$sizes"
    done
}

test_failures_name_their_cause() {
    expect 1 "$GRADWIRE" bench latency
    has err 'at least 2 ranks; add -n 2'
    expect 1 "$GRADWIRE" bench average -n 2 --graph file:absent
    has err 'absent'
    expect 1 "$GRADWIRE" bench average -n 2 --codec int3
    has err 'int3'
    expect 1 "$GRADWIRE" bench allreduce --sizes 1000000G
    has err 'choose smaller sizes'
}

test_sizes() {
    bench latency -n 2 --min 3 --max 1k --factor 8
    holds 'map(.bytes) == [3, 24, 192] and all(.iterations == 3)'
    bench latency -n 2 --sizes 1M,0,1K
    holds 'map(.bytes) == [1048576, 0, 1024]'
    bench allreduce --max 4
    holds 'map(.bytes) == [4]'
    bench allreduce --type f64 --sizes 7,20
    holds 'map([.bytes, .count]) == [[0, 0], [16, 2]]'
}

test_a_default_sweep_ends() {
    expect 0 "$GRADWIRE" bench average -n 2 --factor 64 --json
    holds "$ALL_RIGHT and .[0].bytes == 8"
}

test_latency() {
    bench latency -n 3 --sizes 1,4097,300001 --memory heap
    holds 'all(.min_us <= .time_us and .time_us <= .p99_us and .p999_us <= .max_us)'
    holds "$NEAR all(.time_us as \$half | .round_trip_us | near(2 * \$half))"
}

test_bandwidth() {
    expect 0 "$GRADWIRE" bench bandwidth -n 3 --sizes 1,70001 -i 100 --json
    holds "$ALL_RIGHT"' and all(.iterations == 100 and .wire_bytes >= .bytes)'
    holds "$NEAR"' all(. as $row | .average_mib_per_s | near($row.mpps * $row.bytes / 1.048576))'
    holds 'all(.peak_mib_per_s >= .average_mib_per_s)'
}

test_barrier() {
    for ranks in 1 2 5; do
        bench barrier -n $ranks
        holds "map(.ranks) == [$ranks]"
    done
}

test_allreduce() {
    for variant in f32:mean f64:min bf16:sum f16:max i32:mean i64:sum; do
        bench allreduce -n 3 --type "${variant%:*}" --op "${variant#*:}" --sizes 8,300000
        holds "all(.type + \":\" + .redop == \"$variant\")"
    done
    holds "$NEAR"' all(. as $row | .algbw_gb_per_s | near($row.bytes / $row.time_us / 1000))'
    holds "$NEAR"' all(.algbw_gb_per_s as $algbw | .busbw_gb_per_s | near($algbw * 4 / 3))'
}

test_coded_allreduce() {
    bench allreduce -n 3 --codec int8 --sizes 384K
    holds '.[0] | .codec == "int8" and .wire_bytes / .bytes < 0.35'
    bench allreduce -n 3 --codec bf16 --op mean --sizes 40K
    bench allreduce -n 2 --codec zstd --type i32 --op max --sizes 40K
    expect 1 "$GRADWIRE" bench allreduce -n 2 --codec topk:0.1
    has err 'cannot check'
}

test_average() {
    printf '4\n0 1\n0 2\n0 3\n' >star
    bench average -n 4 --graph file:star --type bf16 --sizes 2,300000 --memory heap
    holds 'all(.neighbours == 3 and .other_memory_bytes > 0 and .descriptors > 3)'
    for variant in none:1 bf16:0.5 fp16:0.5 int8:0.25; do
        bench average -n 4 --codec "${variant%:*}" --sizes 1M
        holds ".[0] | .wire_bytes / (2 * .bytes * ${variant#*:}) | . >= 1 and . < 1.1"
    done
    printf '0 1\n1 2\n2 3\n3 0\n0 2\n' >lopsided
    for variant in ring,topk:0.01+int8 ring,zstd epidemic:2,qsgd directed:lopsided,none; do
        bench average -n 4 --graph "${variant%,*}" --codec "${variant#*,}" --sizes 8,300000
    done
}

test_the_tables_have_the_known_columns() {
    expect 0 env GW_LANES=2 GW_SIMD=portable "$GRADWIRE" bench allreduce -n 2 -s 1K -i 1
    has out '^# .*driver shm, device memory, ranks 2, lanes 2, .*kernels portable'
    has out '^# +size +count +type +redop( +time +algbw +busbw +#wrong){2}$'
    has out '^ +1024 +256 +f32 +sum(( +[0-9]+\.[0-9]+){3} +0){2}$'
    expect 0 "$GRADWIRE" bench latency -n 2 -s 1 -i 1
    has out '#bytes +#iterations +t_min +t_max +t_typical +t_avg +t_stdev +99% +99.9%'
    for operation in latency bandwidth barrier average; do
        local sizes=(-s 4)
        [[ $operation != barrier ]] || sizes=()
        expect 0 "$GRADWIRE" bench $operation -n 2 "${sizes[@]}" -i 1
        same "$(grep -c '^#' out)" $(($(wc -l <out) - 1))
        has out '^( +[0-9a-z.]+)+ +0$'
    done
}

test_without_n_it_joins_the_job() {
    expect 0 "$GRADWIRE" run -n 3 "$GRADWIRE" bench allreduce -s 64 -i 1 --json
    holds 'map(.ranks) == [3]'
}

test_a_killed_rank_is_named() {
    mkfifo results
    # Rank 1 dies once rank 0 has printed the first size.
    expect 1 "$GRADWIRE" run -n 2 sh -c '
        [ $GW_RANK = 1 ] || exec "$@" >results
        "$@" & { read -r _; kill -KILL $!; cat; } <results' \
        sh "$GRADWIRE" bench average --sizes "$(seq -s , 64 4 300)" --seconds 0.2
    has err 'gradwire bench: rank 0: .*rank 1'
}

test_store() {
    expect 0 "$GRADWIRE" bench store -n 3 -s 6,512 --rows 300 --table 1M -i 5 -w 1 --json
    holds 'map([.bytes, .rows, .table_rows, .wrong]) == [[4, 300, 262144, 0], [512, 300, 2048, 0]]'
    holds 'all(.pull_speed_over_gather * .pull.time_us / .gather.time_us - 1 | fabs < 1e-6)'
    holds '.[1] | .push.wire_bytes > 300 * 512 and .gather.wire_bytes < 512'
    expect 0 "$GRADWIRE" bench store -n 2 -s 512 --table 1M -i 1 -w 0
    has out '^ +512 +1024( +[0-9.]+){8} +0$'
    expect 1 "$GRADWIRE" bench store -n 2 -s 512 --table 100
    has err 'raise --table'
    refuses 'latency takes no --rows' bench latency --rows 5
    refuses 'at least 2 ranks' bench store -n 1
}

run_tests "$@"
