#!/usr/bin/env bash
# Whole jobs that mix udp and dpdk, and that lose packets. Runs inside namespace.sh.
# $CONFORMANCE is the conformance suite.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../../cli/harness.sh"

# The rules below must never reach a real host's firewall.
ip link show left-gw &>/dev/null || fail "run this through namespace.sh"

lose_a_tenth() {
    trap 'nft delete table inet loss' EXIT
    nft -f - <<'RULES' || fail "nftables refused the rules"
table inet loss {
    chain leaving {
        type filter hook postrouting priority 0
        meta l4proto udp numgen random mod 10 == 0 counter drop
    }
    chain arriving {
        type filter hook prerouting priority 0
        iifname "*-gw" ip daddr 198.18.3.1 meta l4proto udp numgen random mod 10 == 0 counter drop
    }
}
RULES
}

packets_were_lost() {
    nft list table inet loss >rules
    has rules 'counter packets [1-9][0-9]'
}

# Rank 0 is on udp, and ranks 1 and 2 are on dpdk at the two cables. bench checks every result.
run_mixed_job() {
    cat >rank <<'RANK'
if [ "$GW_RANK" = 0 ]; then
    export GW_DRIVER=udp GW_UDP_ADDRESS=198.18.3.1
else
    [ "$GW_RANK" = 1 ] && cable=left || cable=right
    export GW_DRIVER=dpdk GW_DPDK_PORT="net_af_packet0,iface=$cable"
    export GW_DPDK_ADDRESS="198.18.$GW_RANK.2/24" GW_DPDK_GATEWAY="198.18.$GW_RANK.1"
fi
exec "$@"
RANK
    expect 0 "$GRADWIRE" run -n 3 -- sh rank "$GRADWIRE" bench "$1" -s 8,1M -i 4 -w 1 --json
    holds 'length == 2 and all(.wrong == 0 and .ranks == 3)'
}

test_udp_and_dpdk_ranks_share_a_job() {
    run_mixed_job allreduce
    GW_LANES=2 run_mixed_job average
}

test_a_mixed_job_survives_loss() {
    lose_a_tenth
    run_mixed_job average
    packets_were_lost
}

test_udp_conforms_under_loss() {
    lose_a_tenth
    GW_DATAGRAM_MTU=1500 expect 0 "$CONFORMANCE" --driver udp --scale 32 --patience 2 \
        message_lengths message_order 'pressure_both_*' pressure_sixteen_burst_at_one \
        allreduce_lengths_4 gossip_ring_5 close_delivers_what_was_sent
    packets_were_lost
}

run_tests "$@"
