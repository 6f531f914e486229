#!/usr/bin/env bash
# `gradwire bench codec`. Nothing here depends on how fast anything is.
# shellcheck disable=SC2016 # jq expands its own variables
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

bench() {
    expect 0 "$GRADWIRE" bench codec --seconds 0.001 "$@"
}

test_bytes_and_errors_are_those_of_the_theory() {
    bench --size 1000004 --json
    holds 'length == 12 and all(.count == 250001 and .encode_gb_per_s > 0 and .memcpy_us > 0)'
    # For normal values: sign keeps 2/pi of the energy, and the greatest 1% hold 8.45% of it.
    holds 'INDEX(.codec) | def within($low; $high): . >= $low and . <= $high;
        (.none | .percent_of_f32 == 100 and .relative_error == 0) and
        (.zstd | (.percent_of_f32 | within(82; 85)) and .relative_error == 0) and
        (.int8.encoded_bytes == 250001 + 4 * 977) and
        (.["qsgd:4"].relative_error / .int4.relative_error | within(1.38; 1.45)) and
        (.sign.relative_error | within(0.595; 0.61)) and
        (.["topk:0.01"] | .percent_of_f32 < 100 / 70 and (.relative_error | within(0.955; 0.959)))'
}

test_every_type_and_the_least_tensor() {
    for type in f64 bf16 f16; do
        bench --type $type --codec lz4,topk:.5+qsgd --codec int8 --size 70000 --json
        holds 'map(.codec) == ["lz4", "topk:0.5+qsgd:4", "int8"] and .[2].relative_error < 0.01'
    done
    bench --type f64 --codec randk:0.01 --size 8 --json
    holds '.[0] | .count == 1 and .relative_error == 0'
}

test_the_table_and_the_kernels() {
    GW_SIMD=portable bench --codec bf16 --size 4K
    has out '^# operation codec, .*kernels portable, type f32, count 1024$'
    has out '^# +codec +encoded +of f32 +error +encode +decode +add +mix +memcpy$'
    has out '^ +bf16 +2048 +50.000 '
    GW_SIMD=mmx expect 1 "$GRADWIRE" bench codec
    has err 'GW_SIMD'
}

test_bad_usage() {
    refuses 'no codec "int3"; use one of' bench codec --codec int8,int3
    refuses 'as in topk:0.01' bench --codec topk:5 codec
    refuses 'one of f32, f64' bench codec --type i32
    refuses 'at least 8' bench codec --size 0
    refuses 'name codecs with --codec' bench codec int8
    refuses 'up to 64 codecs' bench codec --codec "$(printf 'int8,%.0s' {1..64})none"
    refuses '[-]n' bench codec -n 2
    ASAN_OPTIONS=allocator_may_return_null=1 expect 1 "$GRADWIRE" bench codec --size 1000000G
    has err 'choose a smaller --size'
}

run_tests "$@"
