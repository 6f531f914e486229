#!/usr/bin/env bash
# Open MPI's own mpirun starts the ranks, on one host and on several.
# shellcheck source=tests/launchers/ranks.sh
source "$(dirname "$0")/ranks.sh"

command -v mpirun.openmpi >/dev/null || cannot_run "the package openmpi-bin is not installed"
[[ -d /usr/share/datasets/fashion-mnist ]] || cannot_run "dataset-fashion-mnist is not installed"

# In place of ssh, which also hands its arguments to a shell.
cat >/run/agent <<'END'
#!/bin/sh
host=$1
shift
exec "$ON" "$host" sh -c "$*"
END
chmod +x /run/agent
mkdir /run/sessions
MPIRUN=(node1 TMPDIR=/run/sessions mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none
    --mca plm_rsh_agent /run/agent --mca oob_tcp_if_include eth0 --mca rtc ^hwloc)

test_the_trainer_needs_no_settings_on_one_host() {
    expect 0 "$ON" "${MPIRUN[@]}" -n 2 "$GRADWIRE" train --epochs 1 --model softmax --json
    holds 'first.ranks == 2 and last.test_accuracy > 0.75 and last.wire_bytes > 0'
}

test_two_jobs_share_a_host() {
    start "${MPIRUN[@]}" -n 3 -x PROBE_TOKEN=first "$PROBE"
    mkdir /run/sessions/second
    start node1 TMPDIR=/run/sessions/second "${MPIRUN[@]:2}" -n 3 -x PROBE_TOKEN=second "$PROBE"
    finish 6
    has out 'rank 2 of 3, token second'
}

test_several_hosts_need_only_the_name_of_the_first() {
    local hosts=(--host 'node1,node2,node3' -n 3)
    expect 1 "$ON" "${MPIRUN[@]}" "${hosts[@]}" -x GW_CONNECT_TIMEOUT=1000 "$PROBE"
    has err 'GW_RENDEZVOUS is not set, and mpirun does not say where rank 0 is.*mpirun -x'
    expect 0 "$ON" "${MPIRUN[@]}" "${hosts[@]}" -x GW_RENDEZVOUS=node1 "$PROBE"
    has out 'rank 2 of 3'
}

run_tests "$@"
