#!/bin/bash
# Usage: launch.sh run OPTION... -- PROGRAM...
# `$GRADWIRE run`, with the ranks spread over the hosts of hosts.sh.
#
#   FAMILY=6        the ranks meet and talk over IPv6
#   ADDRESS_ON_N    GW_ADDRESS on host N
#   DRIVER_ON_N     GW_DRIVER on host N; with dpdk, only one rank may be there
set -euo pipefail

# Even a job of two crosses the router and changes MTU, and one of three has shared memory too.
readonly PLACES=(0 2 0 3 1 2 1 3)

if [[ $1 == run ]]; then
    options=()
    while [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    exec "$GRADWIRE" "${options[@]}" -- "$0" "$@"
fi
shift

host=${PLACES[GW_RANK % ${#PLACES[@]}]}
driver=DRIVER_ON_$host address=ADDRESS_ON_$host
[[ -z ${!address-} ]] || export GW_ADDRESS=${!address}
[[ -z ${!driver-} ]] || export GW_DRIVER=${!driver}
if [[ ${GW_DRIVER-} == *dpdk ]]; then
    network=198.18.$((host > 1 ? host : 1))
    export GW_DPDK_PORT=net_af_packet0,iface=eth$host
    export GW_DPDK_ADDRESS=$network.2$host/24 GW_DPDK_GATEWAY=$network.1
fi
GW_RENDEZVOUS=198.18.1.10:29400
[[ ${FAMILY-} != 6 ]] || GW_RENDEZVOUS='[fd00:1::10]:29400'
export GW_RENDEZVOUS
exec nsenter --net="$HOSTS/$host" "$@"
