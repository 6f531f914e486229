# shellcheck shell=bash
# For the scripts that run inside hosts.sh.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
# shellcheck disable=SC2034 # for those scripts
LAUNCH=$(dirname "$(readlink -f "$0")")/launch.sh

# The rules below must never reach a real host's firewall.
[[ -n ${HOSTS-} ]] || fail "run this through hosts.sh"
ip link show to3 &>/dev/null || fail "run this through hosts.sh"

need() {
    local what=$1
    shift
    "$@" &>/dev/null && return
    [[ ${CI-} != true ]] || fail "$what is missing"
    skip "$what is missing"
}

need_ipv6() {
    need IPv6 test -d /proc/sys/net/ipv6
}

need_dpdk() {
    need "the dpdk driver" test -e "$(dirname "$GRADWIRE")/gradwire-dpdk.so"
}

# filter RULE...: on what the router passes on.
filter() {
    trap 'nft delete table inet filter' EXIT
    nft -f - <<RULES || fail "nftables refused the rules"
table inet filter {
    chain passing {
        type filter hook forward priority 0
        $(printf '%s\n' "$@")
    }
}
RULES
}
