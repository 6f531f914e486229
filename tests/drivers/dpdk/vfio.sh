#!/bin/bash
# Usage: vfio.sh iommu|physical NICS SECONDS COMMAND...
# Runs COMMAND in a guest that has huge pages and that many virtio NICs on one hub. They are bound
# to vfio-pci and listed in $PORTS, from 0000:00:10.0 on. The NIC 0000:00:0f.0 stays the kernel's,
# and 0000:00:0e.0 is bound but has no link.
# With `physical` there is no IOMMU and they are bound to uio, so DMA goes by physical addresses.
# NIC=e1000e has QEMU emulate that model instead.
set -euo pipefail

if [[ $1 != --inside ]]; then
    options=(--timeout "$3") nic=virtio-net-pci,disable-legacy=on,host_mtu=9000
    if [[ $1 == iommu ]]; then
        options+=(--append intel_iommu=on)
        options+=(--qemu -device --qemu 'intel-iommu,intremap=on,caching-mode=on')
        nic+=,iommu_platform=on
    fi
    nic=${NIC:-$nic}
    for ((slot = 14; slot < 16 + $2; slot++)); do
        options+=(--qemu -netdev --qemu "hubport,id=port$slot,hubid=0" --qemu -device --qemu
            "$nic,romfile=,id=nic$slot,netdev=port$slot,addr=$(printf %x $slot)")
    done
    monitor=$(mktemp -d)
    trap 'rm -rf "$monitor"' EXIT
    echo 'set_link nic14 off' >"$monitor/io.in"
    touch "$monitor/io.out"
    "$(dirname "$0")/../../../scripts/vm" "${options[@]}" \
        --qemu -monitor --qemu "pipe:$monitor/io" -- \
        env "GRADWIRE=${GRADWIRE:-}" "$0" --inside "$@"
    exit
fi
mode=$2 count=$3
shift 4

# Debian's vfio has no mode without an IOMMU.
[[ $mode == iommu ]] && modules=(vfio-pci vfio_iommu_type1) || modules=(uio_pci_generic)
modprobe -C /dev/null -a "${modules[@]}"
export PORTS=
for slot in 14 $(seq 16 $((15 + count))); do
    port=$(printf 0000:00:%02x.0 "$slot")
    device=/sys/bus/pci/devices/$port
    [[ ! -e $device/driver ]] || echo "$port" >"$device/driver/unbind"
    echo "${modules[0]}" >"$device/driver_override"
    echo "$port" >/sys/bus/pci/drivers_probe
    ((slot == 14)) || PORTS+="$port "
done
echo $((count * 32)) >/proc/sys/vm/nr_hugepages

# EAL loads every driver in its folder, which takes many seconds under emulation.
for drivers in /usr/lib/*/dpdk/pmds-*; do
    few=$(mktemp -d)
    cp -P "$drivers"/librte_{bus_{pci,vdev},mempool_{ring,stack},net_{virtio,e1000}}.so* "$few"
    chmod a+rx "$few"
    mount --bind "$few" "$drivers"
done
exec "$@"
