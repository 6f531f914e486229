#!/usr/bin/env bash
# Partitions, dead data paths and restarts on the hosts of hosts.sh, as $WITNESS sees them.
# shellcheck disable=SC2016 # the ranks expand their own variables
# shellcheck source=tests/network/common.sh
source "$(dirname "$0")/common.sh"

export GW_PEER_TIMEOUT=2

# lines COUNT PATTERN
lines() {
    (($(grep -Ec -- "$2" out) == $1))
}

# start RANKS OPTION... -- PROGRAM...
start() {
    touch out
    timeout 100 "$LAUNCH" run -n "$@" >>out 2>err &
    job=$!
    trap 'kill $job' EXIT
    eventually lines "$1" 'is ready'
}

finish() {
    touch end
    wait "$job" || fail "the job failed"
    trap - EXIT
}

# sever RULE...: as filter, and the clock starts.
sever() {
    filter "$@"
    cut_at=${EPOCHREALTIME/./}
    trap 'kill $job; nft delete table inet filter' EXIT
}

mend() {
    nft delete table inet filter
    trap 'kill $job' EXIT
}

# found_in_time COUNT PATTERN
found_in_time() {
    eventually lines "$@"
    local last
    last=$(grep -E -- "$2" out | sed 's/.* at //' | sort -n | tail -n 1)
    ((last - cut_at < (GW_PEER_TIMEOUT + 1) * 1000000)) || fail "it took $((last - cut_at)) us"
}

# Hosts 0 and 1 have ranks 0, 2 and 4, and the other two hosts 1 and 3.
test_both_sides_of_a_partition_go_on_and_the_larger_shrinks() {
    start 5 --driver shm,tcp -- "$WITNESS"
    sever 'iifname switch oifname != switch drop' 'iifname != switch oifname switch drop'
    found_in_time 12 '^([024] finds [13]|[13] finds [024]) silent'
    mend
    touch shrink
    eventually lines 3 '^[024] has shrunk to 0x15$'
    eventually lines 2 '^[13] has not shrunk: .*2 of 5 members.*no majority'
    lacks out '^([024] finds [024]|[13] finds [13])'
    finish
}

# Heartbeats pass, and nothing that the driver of rank 3 sends or is sent.
data_path_dies() {
    start 4 --driver "$1" -- "$WITNESS"
    sever "iifname to3 $2 drop" "oifname to3 $2 drop"
    found_in_time 6 '^([012] finds 3|3 finds [012]) unreachable'
    touch shrink
    eventually lines 3 '^[012] has shrunk to 0x7$'
    eventually lines 1 '^3 has not shrunk: .*gone on without this rank.*lost 3 of its links'
    mend
    finish
}

test_a_dead_udp_path_is_found_and_its_rank_left_out() {
    data_path_dies shm,udp 'meta l4proto udp'
}

# Only acknowledgements pass, and segments of whole control records, which have 512 bytes.
long_a_dead_tcp_path_is_found_and_its_rank_left_out() {
    data_path_dies shm,tcp "meta l4proto tcp meta length != { 0-90, $(seq -s , 564 512 8000) }"
}

long_a_dead_dpdk_path_is_found_and_its_rank_left_out() {
    need_dpdk
    DRIVER_ON_3=shm,dpdk data_path_dies shm,udp 'meta l4proto udp'
}

kill_ranks() {
    sed -n "s/^$1 is ready as process //p" out | xargs kill -KILL
}

# decision_misses RANK HOST: the coordinator decides, cannot tell that rank, and dies.
decision_misses() {
    GW_PEER_TIMEOUT=60 start 5 --driver shm,tcp --keep-going -- "$WITNESS"
    kill_ranks 2
    touch shrink{0,1,3}
    sleep 3 # for their votes, of which nothing tells
    sever "ip saddr 198.18.1.10 oifname to$2 drop"
    touch shrink4
    eventually lines 3 'has agreed on 4 members'
    lacks out "^$1 has agreed"
    kill_ranks 0
    eventually lines 1 "^$1 has agreed on 4 members"
    mend
    touch end
    wait "$job"
    trap - EXIT
}

long_a_decision_reaches_the_next_coordinator() {
    decision_misses 1 2
}

long_a_decision_reaches_a_rank_that_only_votes() {
    decision_misses 3 3
}

# Both ranks of the rendezvous' host die. One is told where to look, and one asks Slurm.
test_ranks_rejoin_from_a_host_without_survivors() {
    GW_PEER_TIMEOUT=10 SLURM_JOB_NODELIST='198.18.1.[10-11],198.18.3.13' \
        start 4 --driver shm,tcp --keep-going --restarts 1 -- bash -c \
        '[[ $GW_RANK$GW_REJOIN != 0auto ]] || GW_REJOIN=198.18.2.12; exec "$WITNESS"'
    kill_ranks '[02]'
    eventually lines 8 '^[0-3] finds [02] present in life 1'
    touch shrink
    eventually lines 4 'has shrunk to 0xf$'
    finish
    has err 'restarting rank 0 \(1 of 1\)'
}

long_training_keeps_its_accuracy_when_rank_0_and_another_die() {
    LAUNCH=$LAUNCH GW_PEER_TIMEOUT=10 GW_DRIVER=shm,tcp GW_JOB=training \
        SLURM_JOB_NODELIST='198.18.1.[10-11],198.18.3.13' \
        "$(dirname "$LAUNCH")/../trainer/survival.sh" "$FAULTY_GRADWIRE" accuracy || fail "see above"
}

# silent_to_host_1 RANKS OPTION...
silent_to_host_1() {
    nsenter --net="$HOSTS/1" "$GRADWIRE" status --json "${@:2}" \
        "$(sed -n 's/^0 is ready as process //p' out)" >report &&
        [[ $(jq -cs 'map(select(.pid == null).rank)' report) == "$1" ]]
}

# Host 1 has no rank, and host 3 is cut off from it.
test_status_reaches_other_hosts_and_names_those_that_it_cannot() {
    GW_PEER_TIMEOUT=60 start 4 --driver shm,tcp -- "$WITNESS"
    eventually silent_to_host_1 '[]'
    sever 'ip saddr 198.18.1.11 ip daddr 198.18.3.13 drop'
    eventually silent_to_host_1 '[3]' --host 198.18.2.12 --timeout 0.5
    mend
    lacks out finds
    finish
}

# witness_on HOST SETTING...: a rank without a launcher.
witness_on() {
    env GW_KEY=shared GW_PEER_TIMEOUT=60 GW_DRIVER=shm,tcp "${@:2}" \
        timeout 100 nsenter --net="$HOSTS/$1" "$WITNESS" >>out 2>>err &
    witnesses+=($!)
    trap 'kill "${witnesses[@]}" 2>/dev/null' EXIT
}

test_status_finds_a_job_by_its_file_of_machines() {
    touch out
    echo '{"0": "198.18.1.10", "1": "198.18.2.12"}' >machines.json
    witness_on 0 GW_MEMBERS=machines.json
    witness_on 2 GW_MEMBERS=machines.json
    eventually lines 2 'is ready'
    mkdir elsewhere
    cd elsewhere || fail "there is no folder"
    expect 0 "$GRADWIRE" status --json "${witnesses[1]}"
    holds 'map(.pid > 0) == [true, true]'
}

# Connections that say nothing, or junk, and stay until the test ends.
crowd_at() {
    local i fd
    for ((i = 0; i < 400; i++)); do
        exec {fd}<>"/dev/tcp/$1/$2" || fail "nobody listens at $1:$2"
        ((i % 8)) || printf '%*d' $((2 * i + 1)) 0 >&$fd
    done
}

# The two jobs have one key, size and GW_REJOIN_PORT, no GW_JOB, and ranks on host 0.
test_ranks_rejoin_past_a_crowd_and_another_job_at_their_port() {
    touch out
    export GW_SIZE=2 GW_REJOIN_PORT=31000 GW_CONNECT_TIMEOUT=60
    local life ours=(GW_RENDEZVOUS=198.18.1.10:29400 GW_REJOIN=auto)
    ulimit -Sn 256
    witness_on 0 GW_RENDEZVOUS=198.18.1.10:29401 GW_RANK=0
    witness_on 0 GW_RENDEZVOUS=198.18.1.10:29401 GW_RANK=1
    eventually lines 2 'is ready'
    witness_on 0 "${ours[@]}" GW_RANK=0
    witness_on 2 "${ours[@]}" GW_RANK=1
    eventually lines 4 'is ready'
    ulimit -Sn hard
    crowd_at 198.18.1.10 31000
    for life in 1 2 3; do
        kill "${witnesses[-1]}"
        eventually lines "$life" '^0 finds 1 exited'
        witness_on 2 "${ours[@]}" GW_RANK=1
        eventually lines 1 "^0 finds 1 present in life $life"
    done
    lines 3 '^0 finds 1 exited' || fail "a rank of the other job has died"
    lacks err .
}

test_a_rank_that_finds_no_survivor_says_where_it_looked() {
    GW_RANK=1 GW_SIZE=2 GW_KEY=unused GW_REJOIN=198.18.2.12 GW_REJOIN_PORT=31000 \
        GW_CONNECT_TIMEOUT=0.3 expect 1 nsenter --net="$HOSTS/0" "$WITNESS"
    has err 'no survivor on this host, or at port 31000'
}

# shellcheck disable=SC2046 # one name a word
[[ ${1-} != --long ]] || set -- $(compgen -A function long_)
run_tests "$@"
