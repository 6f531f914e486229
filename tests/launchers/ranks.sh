# shellcheck shell=bash
# Starting $PROBE on the hosts of hosts.sh, and judging what it did.
# shellcheck source=tests/launchers/hosts.sh
source "$(dirname "${BASH_SOURCE[0]}")/hosts.sh"
# shellcheck source=tests/cli/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cli/harness.sh"

started=()
# Line by line, because the ranks write to one file at once.
SHOW_SOCKETS=(stdbuf -oL ss -Htuan exclude time-wait)

# start HOST [NAME=VALUE...] COMMAND...: in the background, adding to the files out and err.
start() {
    timeout 100 "$ON" "$@" >>out 2>>err &
    started+=($!)
}

# finish RANKS: all that was started succeeds, and so many ranks report.
finish() {
    local pid failed=0
    for pid in "${started[@]}"; do
        wait "$pid" || failed=1
    done
    started=()
    ((failed == 0)) || fail "a rank failed"
    same "$(grep -c '^rank [0-9]* of' out)" "$1"
}

# job [NAME=VALUE...]: two ranks on node1 and one on each other host. They add their sockets to out.
job() {
    local rank=0 host
    rm -f out err
    for host in node1 node2 node1 node3; do
        start $host GW_RANK=$((rank++)) GW_SIZE=4 "$@" "$PROBE" "${SHOW_SOCKETS[@]}"
    done
    finish 4
}

# only_uses PATTERN: every open connection between hosts has both ends at such addresses.
only_uses() {
    local ends
    ends=$(awk '$1 == "tcp" && $2 == "ESTAB" { print $5; print $6 }' out | grep -v '127\.0\.')
    [[ -n $ends ]] || fail "there are no connections"
    ! grep -Ev "$1" <<<"$ends" || fail "these ends are not /$1/"
}

# refused HOST PATTERN [NAME=VALUE...]: a rank of two fails so, long before GW_CONNECT_TIMEOUT.
refused() {
    local host=$1 pattern=$2
    shift 2
    expect 1 "$ON" "$host" GW_CONNECT_TIMEOUT=1000 "$@" "$PROBE"
    has err "$pattern"
}

is_listening() {
    [[ -n $("$ON" "$1" ss -Hltn "sport = :$2") ]]
}

# occupy HOST PORT [NAME=VALUE...]: rank 0 of another job waits there until the test ends.
occupy() {
    "$ON" "$1" GW_RANK=0 GW_SIZE=2 GW_JOB=other GW_RENDEZVOUS="0.0.0.0:$2" "${@:3}" "$PROBE" \
        &>"other.$2" &
    occupants+=($!)
    trap 'kill "${occupants[@]}"; wait "${occupants[@]}"' EXIT
    eventually is_listening "$1" "$2"
}
