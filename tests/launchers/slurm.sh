#!/usr/bin/env bash
# For scripts/check-slurm: a Slurm of three nodes on the hosts of hosts.sh. All of its files and
# sockets are in their private /run, and its daemons end with their namespaces.
# shellcheck disable=SC2016 # the jobs expand their own variables
# shellcheck source=tests/launchers/ranks.sh
source "$(dirname "$0")/ranks.sh"

export SLURM_CONF=/run/slurm/slurm.conf
example=$(realpath "$(dirname "$0")/../../examples/cluster/first-run.sbatch")

write_configuration() {
    # slurmd insists on a plugin, and this one does nothing until it is asked to.
    echo CgroupPlugin=cgroup/v1 >/run/slurm/cgroup.conf
    cat >$SLURM_CONF <<END
ClusterName=check
SlurmctldHost=node1(198.18.0.1)
SlurmUser=root
AuthType=auth/munge
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/%n
SlurmctldPidFile=/run/slurm/controller.pid
SlurmdPidFile=/run/slurm/%n.pid
SlurmctldLogFile=/run/slurm/controller.log
SlurmdLogFile=/run/slurm/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MessageTimeout=60
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
SchedulerParameters=batch_sched_delay=0
NodeName=node[1-3] NodeAddr=198.18.0.[1-3] CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
END
}

all_nodes_are_idle() {
    [[ $("$ON" node1 sinfo --noheader --format '%D %T' 2>/dev/null) == '3 idle' ]]
}

start_slurm() {
    # So that no daemon can touch the host's cgroups.
    mount -t tmpfs tmpfs /sys/fs/cgroup || fail "cannot hide the cgroups"
    mkdir -p /run/slurm/{state,node1,node2,node3} /run/munge
    write_configuration
    (umask 077 && head -c 128 /dev/urandom >/run/munge/key)
    munged --force --key-file /run/munge/key --pid-file /run/munge/pid --log-file /run/munge/log \
        --seed-file /run/munge/seed || fail "munged did not start"
    "$ON" node1 slurmctld -c || fail "slurmctld did not start: $(tail /run/slurm/*.log)"
    local host
    for host in node1 node2 node3; do
        "$ON" $host slurmd -N $host || fail "slurmd did not start: $(tail -n 20 /run/slurm/$host.log)"
    done
    (eventually all_nodes_are_idle) || fail "$(tail -n 20 /run/slurm/*.log)"
    srun --version
}

# batch SBATCH-OPTION... <SCRIPT: its output goes to out.
batch() {
    { echo '#!/bin/bash -e' && cat; } >script
    expect 0 "$ON" node1 sbatch --wait --output batch.out "$@" script
    cat batch.out >>out
}

test_srun_starts_the_trainer_on_one_node() {
    expect 0 "$ON" node1 srun -N 1 -n 2 "$GRADWIRE" train --epochs 1 --model softmax --json
    holds 'first.ranks == 2 and last.test_accuracy > 0.75 and last.wire_bytes > 0'
}

test_a_step_spans_nodes() {
    local option
    for option in --distribution={block,cyclic} --mpi=pmi2; do
        expect 0 "$ON" node1 srun -N 3 -n 6 "$option" "$PROBE"
        same "$(grep -c '^rank . of 6' out)" 6
    done
}

test_info_names_srun() {
    expect 0 "$ON" node1 srun -w 'node[2-3]' -n 2 "$GRADWIRE" info
    has out 'GW_RENDEZVOUS=node2:2[0-9]{4}-2[0-9]{4} .*srun'
}

test_a_batch_script_is_no_rank_and_its_steps_keep_apart() {
    batch -N 3 -n 12 <<'END'
PROBE_TOKEN=shell "$PROBE"
PROBE_TOKEN=first srun --overlap -N 2 -n 4 -w 'node[2-3]' "$PROBE" &
PROBE_TOKEN=second srun --overlap -N 2 -n 3 -w 'node[2-3]' "$PROBE"
wait $!
END
    has out '^rank 0 of 1, token shell'
    same "$(grep -c 'of 4, token first' out) $(grep -c 'of 3, token second' out)" '4 3'
}

test_the_example_script() {
    expect 0 "$ON" node1 PATH="$(dirname "$GRADWIRE"):$PATH" GW_DRIVER=shm,tcp \
        sbatch --wait --nodes 3 --output batch.out "$example" 0.001
    has batch.out '^  pairs +tcp +6 '
    has batch.out '^PASSED$'
    has batch.out 'allreduce'
    same "$(grep -l '^  tcp  *ready' gradwire-info-*-node[1-3].txt | wc -l)" 3
}

test_the_example_script_ends_with_its_first_failure() {
    printf '#!/bin/sh\n[ "$SLURM_PROCID" = 1 ] && export GW_PIN=sideways\nexec "$GRADWIRE" "$@"\n' >gradwire
    chmod +x gradwire
    local start=$SECONDS
    ! "$ON" node1 PATH="$PWD:$PATH" GW_DRIVER=shm,tcp sbatch --wait --nodes 3 --output batch.out \
        "$example" >out 2>err || fail "the job succeeded"
    has batch.out 'GW_PIN is "sideways"'
    ((SECONDS - start < GW_CONNECT_TIMEOUT)) || fail "the other ranks waited in vain"
}

# As docs/faults.md has it. Rank 0 is restarted by its task, and then rank 1 by a step of its own.
test_survivors_go_on_and_ranks_rejoin() {
    cat >rank <<'END'
#!/bin/bash
[[ $SLURM_PROCID != 1 || -z $GW_REJOIN ]] || exit 1
echo $$ >"pid${GW_RANK:-$SLURM_PROCID}"
exec "$(dirname "$GRADWIRE")/examples/survive" 100000 >>log
END
    chmod +x rank
    batch -N 3 --no-kill <<'END'
await() {
    timeout 30 bash -c 'until (($(grep -c "$1" log) >= $0)); do sleep 0.05; done' "$@" 2>/dev/null
    cat log && : >log
}
export GW_JOB=$SLURM_JOB_ID GW_DRIVER=shm,tcp
srun --no-kill --kill-on-bad-exit=0 --wait=0 \
    bash -c 'for try in 1 2 3; do "$@" && exit; export GW_REJOIN=auto; done; exit 1' - ./rank &
await 3 'has joined'
kill -KILL "$(<pid0)"
await 3 'as one of 3'
kill -KILL "$(<pid1)"
await 2 'as one of 2'
GW_RANK=1 GW_SIZE=3 GW_REJOIN=auto srun --overlap -N 1 -n 1 -w node3 ./rank &
await 3 'as one of 3'
END
    same "$(grep -c 'rank [01] has joined' out)" 4
}

test_the_shell_of_salloc_is_no_rank() {
    printf '#!/bin/sh\necho "step $SLURM_STEP_ID" && exec "$PROBE"\n' >shell
    chmod +x shell
    expect 0 "$ON" node1 SHELL=/bin/sh script -qec 'SHELL=$PWD/shell salloc -n 4' /dev/null
    has out 'step 4294967290'
    has out 'rank 0 of 1,'
}

test_launchers_inside_slurm_win() {
    command -v mpirun.openmpi >/dev/null || skip "the package openmpi-bin is not installed"
    batch -N 2 --ntasks-per-node 2 <<'END'
PROBE_TOKEN=mpirun mpirun.openmpi --allow-run-as-root --bind-to none --mca oob_tcp_if_include eth0 \
    --mca rtc ^hwloc -x GW_RENDEZVOUS="$(hostname)" "$PROBE"
PROBE_TOKEN=run srun -N 2 -n 2 --ntasks-per-node 1 "$GRADWIRE" run -n 3 "$PROBE"
END
    same "$(grep -c 'of 4, token mpirun' out) $(grep -c 'of 3, token run' out)" '4 6'
}

start_slurm
run_tests "$@"
