#!/bin/bash
# Usage: launcher.sh run -n N --driver dpdk -- PROGRAM...
# Stands in for $GRADWIRE, and gives rank i the i-th of the devices in $PORTS.
set -euo pipefail

if [[ $1 == --rank ]]; then
    read -ra devices <<<"$PORTS"
    export GW_DPDK_PORT=${devices[GW_RANK]} GW_DPDK_ADDRESS=198.18.0.$((GW_RANK + 1))/24
    exec "${@:2}"
fi
# With a port named, `gradwire run` lays out no network of its own.
GW_DPDK_PORT=chosen-below exec "$GRADWIRE" "${@:1:6}" "$0" --rank "${@:7}"
