# shellcheck shell=bash
# Makes the /sys and /proc of a host that we do not have, in the folder `host`.

# put FOLDER NAME=TEXT...
put() {
    local folder=host/$1 file
    shift
    for file; do
        mkdir -p "$(dirname "$folder/${file%%=*}")"
        printf '%s\n' "${file#*=}" >"$folder/${file%%=*}"
    done
}

# link FROM TO
link() {
    mkdir -p "$(dirname "host/$1")" "host/$2"
    ln -sfnr "host/$2" "host/$1"
}

# add_pci ADDRESS CLASS DRIVER NODE GROUP WIDTH
add_pci() {
    local folder=sys/devices/pci0000:00/$1
    put "$folder" class="$2" vendor=0x15b3 device=0x101b numa_node="$4" \
        current_link_speed='16.0 GT/s PCIe' max_link_speed='16.0 GT/s PCIe' \
        current_link_width="$6" max_link_width=16
    link "sys/bus/pci/devices/$1" "$folder"
    link "$folder/subsystem" sys/bus/pci
    link "$folder/driver" "sys/bus/pci/drivers/$3"
    link "$folder/iommu_group" "sys/kernel/iommu_groups/$5"
}

add_roce() {
    local zero=0000:0000:0000:0000 port=sys/class/infiniband/mlx5_0/ports/1 index
    add_pci 0000:3b:00.0 0x020000 mlx5_core 0 11 16
    put sys/class/net/ens1 mtu=1500 speed=100000 flags=0x1003 carrier=1 address=02:00:00:00:00:01
    link sys/class/net/ens1/device sys/devices/pci0000:00/0000:3b:00.0
    link sys/class/infiniband/mlx5_0/device sys/devices/pci0000:00/0000:3b:00.0
    put sys/class/infiniband/mlx5_0 fw_ver=22.36.1010
    put $port state='4: ACTIVE' phys_state='5: LinkUp' link_layer=Ethernet \
        rate='100 Gb/sec (4X EDR)' gids/0=fe80:0000:0000:0000:0000:00ff:fe00:0001 \
        gids/1=fe80:0000:0000:0000:0000:00ff:fe00:0001 gids/2=$zero:$zero \
        gids/10=$zero:0000:ffff:c633:6401 gid_attrs/types/0='IB/RoCE v1' \
        gid_attrs/types/1='RoCE v2' gid_attrs/types/10='RoCE v2'
    for index in 0 1 10; do
        put $port gid_attrs/ndevs/$index=ens1
    done
}

add_infiniband() {
    add_pci 0000:af:00.0 0x020700 mlx5_core 1 12 8
    link sys/class/infiniband/mlx5_1/device sys/devices/pci0000:00/0000:af:00.0
    put sys/class/infiniband/mlx5_1/ports/1 state='2: INIT' phys_state='5: LinkUp' \
        link_layer=InfiniBand rate='200 Gb/sec (4X HDR)' lid=0x1a sm_lid=0x1 \
        gids/0=fe80:0000:0000:0000:0002:c903:0000:0001 \
        gids/1=fe80:0000:0000:0000:0000:0000:0000:0000 pkeys/0=0xffff pkeys/1=0x8000 pkeys/2=0x0012
}

add_node() {
    put "sys/devices/system/node/node$1" cpulist="$2" meminfo="Node $1 MemTotal:       67108864 kB" \
        hugepages/hugepages-2048kB/nr_hugepages="$3" hugepages/hugepages-2048kB/free_hugepages=0
}

make_host() {
    add_roce
    add_infiniband
    add_pci 0000:d8:00.0 0x020000 vfio-pci -1 40 16
    add_pci 0000:d9:00.0 0x010802 nvme 1 41 4
    put sys/class/net bonding_masters=
    put sys/class/net/eno2 mtu=9000 speed=-1 flags=0x1003 carrier=0
    put sys/class/net/eno10 mtu=1500 flags=0x1002
    add_node 0 0-15 0
    add_node 1 16-31 512
    put sys/devices/system/node possible=0-1
    put proc sys/kernel/hostname=node7 self/cgroup=0::/jobs/mine \
        self/mountinfo='30 22 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw'
    put sys/fs/cgroup/jobs cpu.max='50000 100000' mine/cpu.max='max 100000'
}
