#!/usr/bin/env bash
# `gradwire bench -n N` on the network drivers, with nothing set up beforehand.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

need_driver() {
    expect 0 "$GRADWIRE" run -n 1 --driver "$1" "$GRADWIRE" info --json
    jq -e ".drivers[] | select(.name == \"$1\").ready" out >/dev/null && return
    [[ ${CI-} != true ]] || fail "the $1 driver cannot run"
    skip "$(jq -r ".drivers[] | select(.name == \"$1\").detail" out)"
}

# works DRIVER RANKS OPERATION...
works() {
    local operation
    for operation in "${@:3}"; do
        expect 0 "$GRADWIRE" bench "$operation" --driver "$1" -n "$2" -s 8,200000 -i 4 -w 1 --json
        holds "length == 2 and all(.wrong == 0 and .ranks == $2)"
        holds "all(.driver == \"$1\" or .ranks == 1)"
    done
}

test_udp() {
    works udp 3 latency bandwidth average allreduce
    holds 'all(.device == "lo")'
}

test_dpdk_alone_and_on_memif() {
    need_driver dpdk
    works dpdk 1 allreduce
    works dpdk 2 latency average
    holds 'all(.device == "net_memif0")'
}

test_dpdk_on_a_bridge() {
    need_driver dpdk
    if ! unshare --net true 2>/dev/null && ! unshare --map-root-user --net true 2>/dev/null; then
        [[ ${CI-} != true ]] || fail "no network namespace can be made"
        skip "no network namespace can be made"
    fi
    works dpdk 4 average
}

run_tests "$@"
