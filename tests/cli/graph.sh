#!/usr/bin/env bash
# gradwire graph
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

test_facts_as_text() {
    expect 0 "$GRADWIRE" graph ring -n 8
    has out '^degree +2$'
    has out '^spectral gap +0\.19526$'
    has out 'ten times closer every 10\.6 rounds'
    expect 0 "$GRADWIRE" graph -n 8 one-peer --round 1
    has out '^5 hears 3 \(0\.5\)$'
    has out 'exact after 3 rounds'
}

test_facts_as_json() {
    printf 'from,to\r\n0,1\r\n1,2\r\n2,0\r\n0,2' >'a "b".csv'
    expect 0 "$GRADWIRE" graph 'directed:a "b".csv' -n 3 --neighbours --json
    holds '.[:3] | map(.sources) == [[2], [0], [0, 1]] and .[0].weights == [0.5]'
    holds '.[3] | .graph == "directed:a \"b\".csv" and .edges == 4 and .greatest_degree == 2'
    holds '.[3] | .directed and .connected and (.keeps_mean or .changing | not)'
}

test_every_graph_in_the_help_works() {
    local graphs graph
    read -ra graphs < <("$GRADWIRE" graph --help | sed '1,/such as:/d' | xargs)
    ((${#graphs[@]} > 10)) || fail "the help has only ${graphs[*]}"
    for graph in "${graphs[@]}"; do
        expect 0 "$GRADWIRE" graph "$graph" -n 16 --json
        holds '.[0].spectral_gap > 0'
    done
}

test_the_seed_chooses_the_graph() {
    expect 0 "$GRADWIRE" graph regular:3 -n 16 --neighbours
    mv out first
    expect 0 "$GRADWIRE" graph regular:3 -n 16 --neighbours --seed 18446744073709551615
    ! cmp -s first out || fail "the seed changes nothing"
}

test_a_graph_that_no_job_could_use() {
    printf '0 1 5\n2 3 1\n' >halves
    expect 1 "$GRADWIRE" graph file:halves -n 4
    has out '^connected +no, in 2 parts$'
    has err 'the weights in file:halves are not used'
    expect 1 "$GRADWIRE" graph file:halves -n 5
    has err 'halves, line 2: .* 4 nodes, but the job has 5 ranks'
    mkfifo fifo
    expect 1 "$GRADWIRE" graph file:fifo -n 2
    has err 'name a plain file'
}

test_bad_usage() {
    refuses 'name one graph' graph -n 4
    refuses 'name one graph' graph ring star -n 4
    refuses 'number of ranks' graph ring
    refuses '--seed takes' graph ring -n 4 --seed -1
}

run_tests "$@"
