#!/usr/bin/env bash
# Every test in the guest relies on scripts/vm to pass on its arguments, output and status.
set -euo pipefail
vm=$(readlink -f "$1")
work=$(mktemp -d -t 'gradwire vm,test.XXXXXX')
trap 'rm -rf "$work"' EXIT
cd "$work"

expect() {
    [[ $2 == "$3" ]] || { printf '%s: got %q, expected %q\n' "$1" "$2" "$3" >&2 && exit 1; }
}

# Exits 77 with the reason if this host cannot run the guest.
"$vm" --fetch

mkdir kept
cat >job <<'END'
printf '<%s>' "$PWD" "$GW_AWKWARD" "${UNRELATED:-unset}" "$@"
echo error >&2
seq 20000 >kept/numbers
touch lost /dev/shm/scratch /tmp/scratch && ibv_devinfo -d rxe0 | grep -q PORT_ACTIVE && exit 42
END
awkward=$'a  "b" \'c\' $(d) `e` * \\ \n\xff'
status=0
GW_AWKWARD=$awkward UNRELATED=set "$vm" --timeout 200 --share kept bash job "$awkward" '' --help \
    >out 2>err || status=$?
expect "status ($(<err))" $status 42
expect output "$(<out)" "<$(pwd -P)><$awkward><unset><$awkward><><--help>"
expect errors "$(<err)" error
expect "shared folder" "$(cksum <kept/numbers)" "$(seq 20000 | cksum)"
expect "other writes" "$(echo *)" "err job kept out"

status=0
"$vm" --timeout 1 sleep 1000 2>err || status=$?
expect "time limit" $status 124

status=0
"$vm" --timeout soon true 2>err || status=$?
expect "bad option" "$status $(<err)" "125 vm: --timeout takes a positive whole number"
