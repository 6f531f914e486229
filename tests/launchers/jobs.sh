#!/usr/bin/env bash
# Jobs across hosts, from the variables that launchers set and from files of machines.
# shellcheck source=tests/launchers/ranks.sh
source "$(dirname "$0")/ranks.sh"

# step JOB STEP RANK: what srun gives a task of two, on node2 and node3.
step() {
    echo SLURM_JOB_ID="$1" SLURM_STEP_ID="$2" SLURM_PROCID="$3" SLURM_STEP_NUM_TASKS=2 \
        'SLURM_JOB_NODELIST=node[1-3]' 'SLURM_STEP_NODELIST=node[2-3]' PROBE_TOKEN="$1.$2"
}

# task JOB STEP RANK [NAME=VALUE...]
task() {
    local variables
    read -ra variables <<<"$(step "$1" "$2" "$3")"
    start node$(($3 + 2)) "${variables[@]}" "${@:4}" "$PROBE"
}

test_steps_share_hosts_and_a_key() {
    local rank
    for rank in 1 0; do
        task 70 0 $rank
        task 70 1 $rank
        task 71 0 $rank
    done
    finish 6
}

test_jobs_that_get_the_same_ports_keep_apart() {
    task 70 0 0 GW_RENDEZVOUS=node2:7000-7003
    eventually is_listening node2 7000
    task 71 0 0 GW_RENDEZVOUS=node2:7000-7003
    eventually is_listening node2 7001
    task 71 0 1 GW_RENDEZVOUS=node2:7000-7003
    eventually grep -qs 'token 71.0' out
    task 70 0 1 GW_RENDEZVOUS=node2:7000-7003
    finish 4
    lacks err 'another key'
}

test_a_silent_listener_at_the_first_port_holds_nobody_up() {
    # Until its own job has met, that rank accepts connections and says nothing.
    occupy node2 7100 GW_PORT_RANGE=7000
    task 70 0 1 GW_RENDEZVOUS=node2:7000-7003
    task 70 0 0 GW_RENDEZVOUS=node2:7000-7003
    finish 2
    is_listening node2 7000 || fail "nobody was at the first port"
}

test_a_wrong_key_is_still_told_at_once() {
    local variables
    task 70 0 0
    read -ra variables <<<"$(step 70 0 1)"
    mkdir stranger
    (cd stranger && refused node3 'another key' "${variables[@]}" GW_KEY=wrong) || exit
    task 70 0 1
    finish 2
}

test_torchrun_leaves_the_store_alone_and_survives_a_restart() {
    # The job's ports are then 5000 to 5007, of which the first is the store's.
    local job=(WORLD_SIZE=2 LOCAL_WORLD_SIZE=1 MASTER_PORT=5000 GW_PORT_RANGE=5000-5007)
    start node1 RANK=0 "${job[@]}" MASTER_ADDR=localhost TORCHELASTIC_RESTART_COUNT=1 "$PROBE"
    eventually is_listening node1 5001
    ! is_listening node1 5000 || fail "the port of the store is taken"
    start node2 RANK=1 "${job[@]}" MASTER_ADDR=node1 TORCHELASTIC_RESTART_COUNT=0 "$PROBE"
    finish 2
}

test_a_launcher_that_gives_no_address_says_so() {
    refused node2 'GW_RENDEZVOUS is not set, and pmi does not say.*-genv' \
        PMI_RANK=1 PMI_SIZE=2 MPI_LOCALNRANKS=1
    refused node2 'GW_RENDEZVOUS is not set, and torchrun .*MASTER_ADDR' RANK=1 WORLD_SIZE=2
    refused node2 'GW_RENDEZVOUS is not set, and srun .*SLURM_STEP_NODELIST' \
        SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_STEP_ID=0 'SLURM_STEP_NODELIST=node[1-'
}

test_hosts_find_their_own_rank_in_a_file() {
    local text host
    for text in '{"1": "198.18.1.1", "0": "198.18.1.3", "2": "198.18.1.2"}' \
        $'198.18.1.3 7000\n198.18.1.1\n198.18.1.2' $'1 node1 7000\n2 node2 7000\n0 node3 7000'; do
        printf %s "$text" >members
        rm -f out
        for host in node1 node2 node3; do
            start $host GW_MEMBERS=members sh -c "\"$PROBE\" | sed 's/\$/ on $host/'"
        done
        finish 3
        has out 'rank 0 of 3.* on node3'
        has out 'rank 1 of 3.* on node1'
    done
}

test_a_file_gives_each_rank_its_address() {
    printf '198.18.0.1 7000 2\n198.18.1.2 7000 1\n' >members
    start node1 GW_MEMBERS=members GW_RANK=0 "$PROBE"
    start node1 GW_MEMBERS=members GW_RANK=1 "$PROBE"
    start node2 GW_MEMBERS=members GW_RANK=2 "$PROBE" ss -Htln
    finish 3
    has out '198\.18\.1\.2:'
    refused node1 'puts 2 ranks on this host; give each its GW_RANK' GW_MEMBERS=members
    refused node3 'this host is not in GW_MEMBERS' GW_MEMBERS=members
    refused node3 'puts rank 2 on 198.18.1.2, which is not an address of this host' \
        GW_MEMBERS=members GW_RANK=2
    echo '// two machines' >members.json
    refused node1 'members.json, line 1: .*correct the JSON' GW_MEMBERS=members.json
    refused node2 'GW_RANK is 3 and GW_SIZE is 3' GW_MEMBERS=members GW_RANK=3
}

# describes HOST [NAME=VALUE...]
describes() {
    expect 0 "$ON" "$@" "$GRADWIRE" info
}

test_info_shows_what_a_file_gives() {
    printf '198.18.1.3 7000\n198.18.1.1\n198.18.1.2\n' >members
    describes node2 GW_MEMBERS=members
    has out '^  GW_RANK=2 \(members\)$'
    has out '^  GW_SIZE=3 \(members\)$'
    has out '^  GW_ADDRESS=198.18.1.2 \(members\)$'
    has out '^  GW_RENDEZVOUS=198.18.1.3:7000 \(members\)$'
    describes node1 GW_MEMBERS=members GW_RANK=2
    has out '^  GW_RANK=2 \(environment\)$'
    has out '^  cannot start: GW_MEMBERS puts rank 2 on 198.18.1.2, which is not an address'
}

test_info_shows_where_a_rank_would_meet_or_why_not() {
    local variables
    read -ra variables <<<"$(step 70 0 1)"
    describes node3 "${variables[@]}" GW_INTERFACE=ib
    has out '^  ready: rank 1 of 2 at 198.18.1.3; meets at node2:2[0-9-]+ \(198.18.0.2\); .*GW_KEY$'
    describes node3 "${variables[@]}" GW_INTERFACE=wl
    has out '^  cannot start: GW_INTERFACE=wl leaves no interface'
    describes node3 "${variables[@]}" GW_ADDRESS=198.18.0.1
    has out '^  cannot start: 198.18.0.1 is not an address of this host'
    describes node3 "${variables[@]}" GW_RENDEZVOUS=nowhere GW_CONNECT_TIMEOUT=1000
    has out '^  cannot start: the host "nowhere" of GW_RENDEZVOUS was not found \('
}

# As hosts with floating addresses are set up. Then bind() no longer tells whose an address is.
test_a_host_that_may_bind_any_address_knows_its_own() {
    "$ON" node2 sysctl -qw net.ipv4.ip_nonlocal_bind=1 || skip "cannot set ip_nonlocal_bind"
    trap '"$ON" node2 sysctl -qw net.ipv4.ip_nonlocal_bind=0' EXIT
    printf '198.18.1.1\n198.18.1.2\n' >members
    start node2 GW_MEMBERS=members GW_CONNECT_TIMEOUT=20 "$PROBE"
    start node1 GW_MEMBERS=members GW_CONNECT_TIMEOUT=20 "$PROBE"
    finish 2
    refused node2 "is not an address of rank 0's host" GW_RANK=0 GW_SIZE=2 GW_RENDEZVOUS=node1:7000
}

run_tests "$@"
