#!/usr/bin/env bash
# lanes.sh CONFORMANCE, in the guest: 2 lanes on one Soft-RoCE device, and 4 lanes on two.
set -euo pipefail
conformance=$1

if [[ ! ${GW_IN_VM:-} ]]; then
    echo "this test adds an interface, so run it through scripts/vm"
    exit 1
fi
ip -batch - <<'END'
link add roce1 mtu 1500 type dummy
address add 198.51.100.1/24 dev roce1
link set roce1 up
END
rdma link add rxe1 type rxe netdev roce1

run_cases() {
    "$conformance" --driver=verbs --mode=mixed --scale=32 --patience=4 'large_message_copies_*' \
        'registered_memory_*' fork_during_transfers_registered 'traffic_is_counted_*' \
        gossip_ring_2 gossip_lengths_3 'killed_amid_transfers_*'
}

packets_on_second_device() {
    cat /sys/class/infiniband/rxe1/ports/1/hw_counters/rcvd_pkts
}

GW_LANES=2 GW_VERBS_DEVICE=rxe0 run_cases
(($(packets_on_second_device) == 0))
GW_LANES=4 GW_VERBS_DEVICE=rxe0,rxe1 run_cases
(($(packets_on_second_device) > 1000))
