#!/usr/bin/env bash
# `gradwire info`
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

setting() {
    echo ".[0].settings[] | select(.name == \"$1\")"
}

test_bad_usage() {
    refuses 'no option --all' info --all
    refuses "'more' is not an option" info more
}

test_the_report_for_people() {
    expect 0 env GW_LANES=3 GW_SIMD=portable "$GRADWIRE" info
    has out '^gradwire [0-9.]+$'
    has out '^  kernels +portable$'
    has out '^  codecs +none bf16 fp16 int8'
    has out '^  shm +ready'
    for driver in verbs dpdk udp tcp; do
        has out "^  $driver +(ready|cannot run: .{20})"
    done
    has out '^  GW_LANES=3 \(environment\)$'
    has out '^  GW_RANK \(not set\)$'
    lacks out ERROR
}

test_the_host_is_described_as_it_is() {
    local cpu
    cpu=$(sed -nE 's/^Cpus_allowed_list:.*[^0-9]([0-9]+)$/\1/p' /proc/self/status)
    expect 0 taskset -c "$cpu" prlimit --memlock=32768 "$GRADWIRE" info --json
    holds ".[0] | .cores == [[$cpu]] and .memlock_bytes == 32768"
    holds ".[0].cpu.features | any(. == \"avx2\") == ($(grep -cw avx2 /proc/cpuinfo) > 0)"
    holds ".[0].huge_pages.page_bytes == $(awk '/^Hugepagesize/ { n = $2 } END { print n + 0 }' /proc/meminfo) * 1024"
}

test_settings_have_value_origin_and_help() {
    expect 0 env -u GW_OP_TIMEOUT GW_JOB=mine "$GRADWIRE" info --json
    holds 'length == 1 and (.[0].settings | all(.help != "" and (has("error") | not)))'
    holds "$(setting GW_JOB) | .value == \"mine\" and .origin == \"environment\""
    holds "$(setting GW_OP_TIMEOUT) | .value == \"1800\" and .origin == \"default\""
}

test_a_bad_setting_is_pointed_out() {
    expect 0 env GW_LANES=many "$GRADWIRE" info
    has out 'ERROR: .*GW_LANES'
}

test_the_key_is_never_shown() {
    for format in --json --; do
        expect 0 env GW_KEY=open-sesame "$GRADWIRE" info $format
        lacks out sesame
    done
}

test_text_from_the_environment_stays_text() {
    local nasty=$'"\n\e[2J\xff'
    expect 0 env GW_JOB="$nasty" "$GRADWIRE" info --json
    holds "$(setting GW_JOB) | .value == \"\\\"\\n\\u001b[2J?\""
    expect 0 env GW_JOB="$nasty" "$GRADWIRE" info
    has out 'GW_JOB="\?\?\[2J\? '
}

run_tests "$@"
