#!/bin/bash
# Usage: switch.sh MODEL[,MODEL...] COMMAND...
# Runs COMMAND in a network namespace of its own, with a switch of 17 strict fake ethdevs in $PORTS.
# They take the models in turn. The kernel can share only the first, so only that one is bifurcated.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ $1 != --inside ]]; then
    enter=(unshare --net)
    "${enter[@]}" true 2>/dev/null || enter+=(--map-root-user)
    if ! "${enter[@]}" sh -c 'ip link add type veth && ip link add type bridge' 2>/dev/null; then
        echo "cannot make a network namespace with veth and a bridge; run as root"
        [[ ${CI:-} == true ]] && exit 1
        exit 77
    fi
    exec "${enter[@]}" "$0" --inside "$@"
fi
IFS=, read -ra models <<<"$2"
shift 2

# All cables end in this one kernel, which must neither answer on the wrong one nor forward.
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
echo 0 >/proc/sys/net/ipv4/ip_forward
export PORTS=
commands=('link set lo up' 'link add switch up type bridge')
for rank in {0..16}; do
    commands+=("link add port$rank mtu 9000 master switch up type veth peer name rank$rank")
    commands+=("link set rank$rank mtu 9000 up")
    model=${models[rank % ${#models[@]}]}
    if [[ $model == bifurcated ]]; then
        ((rank == 0)) && commands+=('address add 198.18.0.1/24 dev rank0') || model=steering
    fi
    PORTS+="net_strict0,iface=rank$rank,model=$model "
done
printf '%s\n' "${commands[@]}" | ip -batch -
exec "$@"
