#!/usr/bin/env bash
# `gradwire bench check` on one host. links.sh has the networks that are at fault.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

quick=("$GRADWIRE" bench check -t 0.005 -s 256K)

test_bad_usage() {
    refuses '-n takes a whole number from 2' bench check -n 1
    refuses '--min-gbps takes Gbit/s' bench check --min-gbps nan
    refuses '--min-gbps takes Gbit/s' bench --min-gbps -1 check
    refuses '--size must be at least 64K' bench check --size 1K
    refuses 'no option --codec' bench check --codec int8
    refuses "'more' is not an option" bench check more
    expect 1 "$GRADWIRE" bench check
    has err 'at least 2 ranks'
    expect 1 "$GRADWIRE" bench check -n 2 --size 1000000G
    has err 'lower --size'
}

test_every_direction_of_every_pair_is_measured() {
    local n
    for n in 2 5 6; do
        expect 0 "${quick[@]}" -n $n --json
        holds "map(select(.test == \"pair\" and .gbps > 0 and .latency_us > 0 and .wrong == 0 and
            .driver == \"shm\") | [.from, .to]) == [range($n) as \$a | range($n) | select(. != \$a) |
            [\$a, .]]"
        for test in incast all_to_all; do
            holds "map(select(.test == \"$test\" and .gbps > 0 and .senders == $n - 1) | .to) ==
                [range($n)]"
        done
        holds ".[-1] | .test == \"summary\" and .passed and .ranks == $n and .hosts == 1"
    done
}

test_the_minimum_decides_the_status() {
    expect 0 "${quick[@]}" -n 2 --driver udp --min-gbps 1e-6
    has out '^  pairs +udp +2 '
    has out '^PASSED$'
    expect 1 "${quick[@]}" -n 2 --driver udp --min-gbps 1e5
    has out '^  TOO SLOW +rank 1 \(.+, lo\) -> rank 0 \(.+, lo\) by udp: [0-9.e-]+ Gbit/s$'
    has out '^  TOO SLOW +incast into rank 1 '
    has out '^FAILED: 6 '
}

# Hosts start with a soft limit of 1024, which a check of a few hundred ranks would pass.
test_only_the_hard_limit_on_open_files_counts() {
    expect 0 prlimit --nofile=20:512 "${quick[@]}" -n 6
    expect 0 prlimit --nofile=20:512 "$GRADWIRE" run -n 1 -- bash -c 'ulimit -n'
    same "$(<out)" 20
}

test_a_file_of_machines_does_not_apply_to_ranks_started_here() {
    expect 0 env GW_MEMBERS=elsewhere.json "${quick[@]}" -n 2
}

run_tests "$@"
