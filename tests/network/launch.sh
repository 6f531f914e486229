#!/bin/bash
# Usage: launch.sh run OPTION... -- PROGRAM...
# `$GRADWIRE run`, with the ranks spread over the hosts of hosts.sh.
#
#   FAMILY=6        the ranks meet and talk over IPv6
#   NAME_ON_N       GW_NAME on host N, as in DRIVER_ON_3=dpdk; a host with dpdk takes only one rank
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
for name in $(compgen -e); do
    [[ $name != *_ON_$host ]] || export "GW_${name%_ON_*}=${!name}"
done
if [[ ${GW_DRIVER-} == *dpdk ]]; then
    network=198.18.$((host > 1 ? host : 1))
    export GW_DPDK_PORT=net_af_packet0,iface=eth$host
    export GW_DPDK_ADDRESS=$network.2$host/24 GW_DPDK_GATEWAY=$network.1
fi
GW_RENDEZVOUS=198.18.1.10:29400
[[ ${FAMILY-} != 6 ]] || GW_RENDEZVOUS='[fd00:1::10]:29400'
export GW_RENDEZVOUS
exec nsenter --net="$HOSTS/$host" "$@"
