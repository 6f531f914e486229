#!/bin/bash
# Usage: vfio.sh COMMAND...
# Runs COMMAND in a guest with an IOMMU and three virtio NICs on one hub, first without huge pages
# and then with them. 0000:00:10.0 and 0000:00:11.0 are bound to vfio-pci; 0000:00:12.0 is not.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
    options=(--timeout 280 --append intel_iommu=on)
    options+=(--qemu -device --qemu 'intel-iommu,intremap=on,caching-mode=on')
    for slot in 10 11 12; do
        options+=(--qemu -netdev --qemu "hubport,id=port$slot,hubid=0" --qemu -device --qemu
            "virtio-net-pci,netdev=port$slot,addr=$slot,disable-legacy=on,iommu_platform=on,romfile=")
    done
    exec "$(dirname "$0")/../../../scripts/vm" "${options[@]}" -- "$0" --inside "$@"
fi
shift

modprobe -C /dev/null -a vfio-pci vfio_iommu_type1
for port in 0000:00:10.0 0000:00:11.0; do
    device=/sys/bus/pci/devices/$port
    [[ ! -e $device/driver ]] || echo $port >$device/driver/unbind
    echo vfio-pci >$device/driver_override
    echo $port >/sys/bus/pci/drivers_probe
done

"$@"
echo 64 >/proc/sys/vm/nr_hugepages
"$@"
