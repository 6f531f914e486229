# shellcheck shell=bash
# Sourcing this starts the script again in namespaces of its own, whose end takes every process
# with it. There it lays out three hosts that have no way out:
#
#            docker0      eth0         ib0                        v6
#   node1    172.17.0.1   198.18.0.1   198.18.1.1                 (see add_ipv6)
#   node2    172.17.0.1   198.18.0.2   198.18.1.2
#   node3    172.17.0.1   198.18.0.3   198.18.1.3
#
# As on Debian, each host's own name is 127.0.1.1 to itself. The others know it by eth0.
PATH=$PATH:/usr/sbin:/sbin
ON=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/on

cannot_run() {
    echo "skipped: $*"
    [[ ${CI:-} == true ]] && exit 1
    exit 77
}

if (($$ != 1)); then
    enter=(unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc)
    "${enter[@]}" true 2>/dev/null || enter+=(--map-root-user)
    "${enter[@]}" sh -c 'ip link add type veth && ip link add type bridge' 2>/dev/null ||
        cannot_run "cannot make namespaces with veth and bridges; install iproute2, and run as root"
    exec "${enter[@]}" "$BASH" "$0" "$@"
fi

name_hosts() {
    local host other
    for host in 1 2 3; do
        for other in 1 2 3; do
            if ((other == host)); then
                echo "127.0.1.1 node$other"
            else
                echo "198.18.0.$other node$other"
            fi
        done >/run/hosts.node$host
        echo "127.0.0.1 localhost" >>/run/hosts.node$host
    done
}

# cable HOST INTERFACE: to the switch of that name.
cable() {
    ip link add "$2-$1" up master "$2" type veth peer name "$2" netns "node$1"
    ip -n "node$1" link set "$2" up
}

is_running() {
    ! ip -n "$1" link | grep -Eq 'NO-CARRIER|state DOWN'
}

lay_out_hosts() {
    local host switch
    mount -t tmpfs tmpfs /run
    printf '%s: files\n' passwd group hosts >/run/nsswitch.conf
    mount --bind /run/nsswitch.conf /etc/nsswitch.conf
    ip link set lo up
    for switch in eth0 ib0; do
        ip link add $switch up type bridge
    done
    for host in 1 2 3; do
        ip netns add node$host
        ip -n node$host -batch - <<END
link set lo up
link add docker0 up type veth peer name veth0
link set veth0 up
address add 172.17.0.1/16 dev docker0
END
        cable $host eth0
        cable $host ib0
        ip -n node$host address add 198.18.0.$host/24 dev eth0
        ip -n node$host address add 198.18.1.$host/24 dev ib0
    done
    # The kernel marks a link as running up to a second after it has a carrier.
    for host in node1 node2 node3; do
        for _ in {1..500}; do
            ! is_running $host || break
            sleep 0.02
        done
    done
    name_hosts
}

add_ipv6() {
    local host
    for host in 1 2 3; do
        ip -n node$host address add fd00::$host/64 dev ib0 nodad || return
    done
}

remove_ipv6() {
    local host
    for host in 1 2 3; do
        ip -n node$host address del fd00::$host/64 dev ib0
    done
}

# Whatever job this script runs in must not leak into those that it starts.
for name in $(compgen -e | grep -E '^(GW_|SLURM|SBATCH_|SALLOC_|SRUN_|OMPI_|PMIX?_|MPI_|TORCHELASTIC_|MASTER_)'); do
    unset "$name"
done
unset RANK WORLD_SIZE LOCAL_WORLD_SIZE
export ON GW_KEY=launchers GW_CONNECT_TIMEOUT=60 GW_PEER_TIMEOUT=30 GW_OP_TIMEOUT=60
(set -e && lay_out_hosts)
is_running node3 || cannot_run "the hosts could not be laid out"
