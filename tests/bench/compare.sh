#!/usr/bin/env bash
# The comparison runs both sides, and its MPI peer notices wrong results. Who wins is not looked at.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
bench_folder=$(realpath "$(dirname "$0")/../../bench")
# Open MPI leaks at exit.
export ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0

# catches OPERATION SPOILED: the JSON says which of the ways at 2 KiB and 4 KiB are wrong.
catches() {
    expect 1 mpirun --allow-run-as-root --oversubscribe --bind-to none --mca plm isolated \
        --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader \
        --mca odls_base_sigkill_timeout 0 --mca mpi_yield_when_idle 1 \
        -n 2 "$FAULTY_PEER" "$1" 1e-6 2048 4096
    holds "map(.wrong > 0) == $2"
}

test_the_peer_checks_its_results() {
    mpirun --version | grep -q 'Open MPI) 4' || skip "these options are those of Open MPI 4"
    # In chunks of 2 KiB, the last way never has a result of the victims' size.
    catches average '[false, false, true, true, false]'
    catches allreduce '[false, true]'
    catches latency '[false, true]'
}

test_both_sides_run() {
    (($("$GRADWIRE" info --json | jq '.cores | length') > 1)) || skip "there is one core"
    expect 0 env PYTHONPATH="$bench_folder" python3 -B -m comparison --only round-trip --rows \
        --build "$(dirname "$GRADWIRE")" --turns 1 --seconds 1e-6
    holds '(map(.side) | unique) == ["Open MPI", "gradwire"] and all(.bytes == 64 and .time_us > 0)'
}

run_tests "$@"
