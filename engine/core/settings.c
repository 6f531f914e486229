#include "engine/core/settings.h"

#define TEXT .kind = GW_SETTING_TEXT
#define SECRET .kind = GW_SETTING_SECRET
#define PORTS .kind = GW_SETTING_PORTS
#define INTEGER(from, to) .kind = GW_SETTING_INTEGER, .least = (from), .most = (to)
#define SECONDS(from, to) .kind = GW_SETTING_SECONDS, .least = (from), .most = (to)
#define CHOICE(list) .kind = GW_SETTING_CHOICE, .choices = (list)

const struct gw_setting gw_settings[] = {
    /* The job */
    {"GW_RANK", "", "This rank's number, from 0", INTEGER(0, 65535)},
    {"GW_SIZE", "", "The number of ranks; without it a process is a job of one", INTEGER(1, 65536)},
    {"GW_RENDEZVOUS", "", "host:port where rank 0 listens while the ranks meet", TEXT},
    {"GW_LAUNCHER", "auto", "Whose variables give the rank, size, rendezvous and job id",
     CHOICE("auto|none|torchrun|mpirun|pmi|srun")},
    {"GW_MEMBERS", "", "A file of the job's machines: decentralizepy's JSON or DGL's ip_config",
     TEXT},
    {"GW_KEY", "", "The job's secret; without it, the file gradwire/key in the config folder",
     SECRET},
    {"GW_JOB", "", "An id that keeps apart jobs with the same key", TEXT},
    {"GW_ADDRESS", "", "The IP address that other ranks dial; without it, the route to rank 0",
     TEXT},
    {"GW_INTERFACE", "",
     "The interfaces to use: prefixes (ib,eth), names (=eth1) or all but (^docker)", TEXT},
    {"GW_PORT_RANGE", "", "low-high: the TCP and UDP ports that a rank may listen on", PORTS},
    {"GW_REJOIN", "",
     "For a restarted rank: auto, or hosts on which to look for a survivor, such as node[1-4]",
     TEXT},
    {"GW_REJOIN_PORT", "",
     "The TCP port on which survivors wait for restarted ranks; without it, one from the job's id",
     INTEGER(0, 65535)},
    {"GW_LATE_RANKS", "0", "How many of the last ranks the job starts without; they may join later",
     INTEGER(0, 65535)},
    {"GW_PEER_TIMEOUT", "10", "Seconds of silence until a peer is dead", SECONDS(0.1, 1e7)},
    {"GW_CONNECT_TIMEOUT", "120", "Seconds for the ranks to meet", SECONDS(0.01, 1e7)},
    {"GW_OP_TIMEOUT", "1800", "Seconds that a blocking call waits for live peers",
     SECONDS(0.001, 1e9)},

    /* The engine */
    {"GW_DRIVER", "auto",
     "The driver, or shm and one for other hosts; auto is shm, else verbs, else tcp",
     CHOICE("auto|shm|verbs|dpdk|udp|tcp|shm,verbs|shm,dpdk|shm,udp|shm,tcp")},
    {"GW_LANES", "1", "Lanes per rank, the same on all; each after the first has its own thread",
     INTEGER(1, 64)},
    {"GW_PROGRESS", "caller", "Who polls the first lane: the waiting caller, or a thread",
     CHOICE("caller|threads")},
    {"GW_SPIN", "0.001", "Seconds that a poller spins before it sleeps; 1e9 never sleeps",
     SECONDS(0, 1e9)},
    {"GW_PIN", "auto", "The CPUs for the lanes' threads: auto, off, or a list such as 2,4-7", TEXT},
    {"GW_HUGE_PAGES", "auto", "Whether the pool uses reserved huge pages where there are any",
     CHOICE("auto|off")},
    {"GW_SIMD", "auto", "The instruction set of the kernels, for the whole process",
     CHOICE("auto|avx512|avx2|portable")},
    {"GW_LOG", "warn", "What the process logs to standard error",
     CHOICE("off|error|warn|info|debug")},
    {"GW_TIMELINE", "", "A folder in which each rank leaves a timeline for Perfetto", TEXT},
    {"GW_TIMELINE_EVENTS", "65536", "How many of each lane's latest operations that timeline keeps",
     INTEGER(1, 1 << 24)},
    {"GW_METRICS_FILE", "", "A file to keep the counters in, as Prometheus text; %r is the rank",
     TEXT},
    {"GW_METRICS_INTERVAL", "10", "Seconds between two writes of that file", SECONDS(0.01, 1e7)},
    {"GW_MODULE_DIR", "", "A folder to search first for the verbs and dpdk modules", TEXT},

    /* The verbs driver */
    {"GW_VERBS_DEVICE", "",
     "RDMA devices that the lanes take in turn, such as mlx5_0,mlx5_1:2; without it, the best "
     "active one",
     TEXT},
    {"GW_VERBS_PORT", "", "The device's port; without it, the best active one", INTEGER(1, 255)},
    {"GW_VERBS_GID_INDEX", "", "The port's GID; without it, RoCE v2 with IPv4 comes first",
     INTEGER(0, 255)},
    {"GW_VERBS_PKEY_INDEX", "", "The InfiniBand partition; without it, the first full membership",
     INTEGER(0, 127)},
    {"GW_VERBS_MTU", "auto", "A limit on the path MTU; auto is the smaller of the two ports'",
     CHOICE("auto|256|512|1024|2048|4096")},
    {"GW_VERBS_SERVICE_LEVEL", "0", "The InfiniBand service level, or the VLAN priority on RoCE",
     INTEGER(0, 15)},
    {"GW_VERBS_TRAFFIC_CLASS", "0", "The traffic class on RoCE v2: DSCP times 4, plus the ECN bits",
     INTEGER(0, 255)},
    {"GW_VERBS_ACK_TIMEOUT", "",
     "The NIC resends after 4.096 us times 2 to this power; without it, 14 to 18 to suit "
     "GW_PEER_TIMEOUT",
     INTEGER(1, 31)},
    {"GW_VERBS_DEPTH", "64",
     "The most frames in flight on a link; each pins 64 KiB at the receiver",
     CHOICE("8|16|32|64|128|256|512|1024")},
    {"GW_VERBS_INLINE", "220", "The longest frame, header included, that is sent inline",
     INTEGER(0, 1024)},

    /* The udp and dpdk drivers */
    {"GW_DATAGRAM_MTU", "", "The longest IP packet; without it, the route's, or 1500 on a DPDK NIC",
     INTEGER(576, 65535)},
    {"GW_UDP_ADDRESS", "", "The IP address of the udp driver; without it, the route to each peer",
     TEXT},
    {"GW_DPDK_PORT", "", "The DPDK device: a PCI address, or a vdev such as net_af_packet0,iface=X",
     TEXT},
    {"GW_DPDK_ADDRESS", "", "The DPDK port's IPv4 address and prefix, such as 10.0.0.1/24", TEXT},
    {"GW_DPDK_GATEWAY", "", "The router through which the DPDK port reaches other subnets", TEXT},
    {"GW_DPDK_UDP_PORT", "47800",
     "The UDP port of the DPDK port's first lane; the others follow it", INTEGER(1, 65472)},
    {"GW_DPDK_OFFLOAD", "all", "What a DPDK NIC may do itself, where it can",
     CHOICE("all|checksums|steering|none")},
    {"GW_DPDK_EAL", "", "More arguments for DPDK's EAL, separated by spaces", TEXT},
};

const size_t gw_setting_count = sizeof gw_settings / sizeof gw_settings[0];
