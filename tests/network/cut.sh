#!/bin/bash
# Usage: cut.sh partition | links | mend | DRIVER
# Changes the network of hosts.sh, from any of its hosts. A partition parts hosts 0 and 1 from the
# others. With a driver's name, its data to and from rank 3 is lost while heartbeats pass.
# With "links", udp is lost between hosts 0 and 2, and between 1 and 3.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

on_router() {
    nsenter --net="${HOSTS:?run this through hosts.sh}/router" nft "$@"
}

drop() {
    on_router -f - <<RULES
table inet filter {
    chain passing {
        type filter hook forward priority 0
        $(printf '%s drop\n' "$@")
    }
}
RULES
}

drop_on_host_3() {
    drop "iifname to3 $1" "oifname to3 $1"
}

case $1 in
partition) drop 'iifname switch oifname != switch' 'iifname != switch oifname switch' ;;
links)
    drop 'ip saddr . ip daddr { 198.18.1.10 . 198.18.2.12, 198.18.2.12 . 198.18.1.10,
        198.18.1.11 . 198.18.3.13, 198.18.3.13 . 198.18.1.11 } meta l4proto udp'
    ;;
mend) on_router add table inet filter && on_router delete table inet filter ;;
*udp | *dpdk) drop_on_host_3 'meta l4proto udp' ;;
# Only acknowledgements pass, and segments of whole control records, which have 512 bytes.
*tcp) drop_on_host_3 "meta l4proto tcp meta length != { 0-90, $(seq -s , 564 512 8000) }" ;;
*verbs) touch "$STRICT_FABRIC/unplugged-3" ;;
*) exit 2 ;;
esac
