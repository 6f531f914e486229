#include "engine/core/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/core/hostlist.h"
#include "proto/handshake.h"

enum {
    /* Below the ephemeral ports, Kubernetes' node ports, and those of PyTorch and NCCL. */
    MEETING_PORTS_LOW = 20000,
    MEETING_PORTS_HIGH = 27999,
    PORTS_PER_JOB = 8,
};

/* Higher ids mark the batch script, salloc's shell and adopted logins. */
#define LAST_SLURM_STEP 0xfffffff0U
#define DIGITS "0123456789"
#define THIS_HOST "127.0.0.1"
#define THIS_HOST_FOR_ALL "0.0.0.0"

/* What one launcher knows besides rank and size. */
struct finding {
    struct gw_launch *launch;
    uint32_t size;
    char host[GW_HOST_MAX];
};

struct launcher {
    const char *name;
    const char *rank, *size, *other_size; /* variables */
    bool (*is_ours)(void);
    void (*describe)(struct finding *finding);
};

bool gw_whole_number(const char *text, uint32_t most, uint32_t *number)
{
    if (!text || !*text || text[strspn(text, DIGITS)])
        return false;
    unsigned long long value = strtoull(text, NULL, 10);
    *number = (uint32_t)value;
    return value <= most;
}

/* NULL if it is unset or empty. */
static const char *variable(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    return value && *value ? value : NULL;
}

static const char *either(const char *name, const char *other_name)
{
    const char *value = variable(name);
    return value ? value : variable(other_name);
}

static const char *or_else(const char *value, const char *fallback)
{
    return value ? value : fallback;
}

static bool is_all_here(const struct finding *finding, const char *local_size)
{
    uint32_t here;
    return gw_whole_number(variable(local_size), GW_RANKS_MAX, &here) && here == finding->size;
}

static void find_host(struct finding *finding, const char *local_size)
{
    const char *host = or_else(variable("MASTER_ADDR"), "");
    if (is_all_here(finding, local_size))
        host = THIS_HOST;
    /* The first node may call itself so, while the others know it by its name. */
    else if (variable(local_size) && (!strcmp(host, "localhost") || !strcmp(host, THIS_HOST)))
        host = THIS_HOST_FOR_ALL;
    snprintf(finding->host, sizeof finding->host, "%s", host);
}

/* ---- torchrun ---- */

/*
 * Not TORCHELASTIC_RESTART_COUNT: each node counts only the restarts that it caused, so after one
 * the ranks would disagree.
 */
static void describe_torchrun(struct finding *finding)
{
    snprintf(finding->launch->job, sizeof finding->launch->job, "torchrun-%.10s-%.128s",
             or_else(variable("MASTER_PORT"), "0"),
             or_else(variable("TORCHELASTIC_RUN_ID"), "none"));
    find_host(finding, "LOCAL_WORLD_SIZE");
}

/* ---- Slurm ---- */

static const char *slurm_step(void)
{
    return either("SLURM_STEP_ID", "SLURM_STEPID");
}

/* A batch script's own shell has SLURM_PROCID and SLURM_NTASKS too. */
static bool is_slurm_task(void)
{
    if (slurm_step())
        return gw_whole_number(slurm_step(), LAST_SLURM_STEP, &(uint32_t){0});
    return variable("SLURM_STEP_NODELIST") != NULL;
}

bool gw_first_node(const char *list, char host[GW_HOST_MAX])
{
    return gw_hostlist_nth(list, 0, host) > 0;
}

static void describe_srun(struct finding *finding)
{
    struct gw_launch *launch = finding->launch;
    snprintf(launch->job, sizeof launch->job, "srun-%.32s.%.32s",
             or_else(either("SLURM_JOB_ID", "SLURM_JOBID"), "0"), or_else(slurm_step(), "0"));
    /* Not the job's list: a step may leave out the job's first node. */
    const char *nodes = variable("SLURM_STEP_NODELIST");
    if (nodes && !gw_first_node(nodes, finding->host))
        finding->host[0] = '\0';
}

/* ---- MPI ---- */

/* The process that started this host's ranks made the socket for PMI, whatever lies between. */
static long starter_pid(void)
{
    uint32_t fd;
    struct ucred peer;
    if (gw_whole_number(variable("PMI_FD"), INT32_MAX, &fd) &&
        getsockopt((int)fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0)
        return peer.pid;
    return getppid();
}

static void describe_mpi(struct finding *finding, const char *id, const char *local_size)
{
    struct gw_launch *launch = finding->launch;
    if (id)
        snprintf(launch->job, sizeof launch->job, "%s-%.140s", launch->launcher, id);
    else if (is_all_here(finding, local_size))
        snprintf(launch->job, sizeof launch->job, "%s-pid%ld", launch->launcher, starter_pid());
    find_host(finding, local_size);
}

static void describe_mpirun(struct finding *finding)
{
    describe_mpi(finding, either("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"),
                 "OMPI_COMM_WORLD_LOCAL_SIZE");
}

/* srun --mpi=pmi2 sets PMI's variables too, but not those of MPICH's launcher. */
static bool is_pmi_without_srun(void)
{
    return variable("MPI_LOCALNRANKS") || !variable("SLURM_PROCID") || !is_slurm_task();
}

static void describe_pmi(struct finding *finding)
{
    /* Under Slurm, PMI_JOBID is that of the step which started the launcher's own daemons. */
    describe_mpi(finding, variable("SLURM_JOB_ID") ? NULL : variable("PMI_JOBID"),
                 "MPI_LOCALNRANKS");
}

/* ---- All of them ---- */

/* The innermost first: a launcher's children also inherit the variables of the one around it. */
static const struct launcher launchers[] = {
    {"torchrun", "RANK", "WORLD_SIZE", NULL, NULL, describe_torchrun},
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", NULL, NULL, describe_mpirun},
    {"pmi", "PMI_RANK", "PMI_SIZE", NULL, is_pmi_without_srun, describe_pmi},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", is_slurm_task, describe_srun},
};

static const struct launcher *choose(const char *wanted)
{
    bool any = strcmp(wanted, "auto") == 0;
    for (size_t i = 0; i < sizeof launchers / sizeof launchers[0]; i++) {
        const struct launcher *at = &launchers[i];
        if ((any || strcmp(wanted, at->name) == 0) && variable(at->rank) &&
            either(at->size, at->other_size) && (!at->is_ours || at->is_ours()))
            return at;
    }
    return NULL;
}

void gw_launch_find(const char *wanted, const char *ports, struct gw_launch *launch)
{
    *launch = (struct gw_launch){0};
    const struct launcher *launcher = choose(wanted);
    if (!launcher) {
        if (strcmp(wanted, "auto") != 0 && strcmp(wanted, "none") != 0)
            snprintf(launch->trouble, sizeof launch->trouble,
                     "GW_LAUNCHER is %.20s, but that did not start this process; start it so, or "
                     "unset GW_LAUNCHER",
                     wanted);
        return;
    }
    const char *size_name = variable(launcher->size) ? launcher->size : launcher->other_size;
    struct finding finding = {.launch = launch};
    uint32_t rank;
    if (!gw_whole_number(variable(size_name), GW_RANKS_MAX, &finding.size) ||
        !gw_whole_number(variable(launcher->rank), GW_RANKS_MAX, &rank) || rank >= finding.size) {
        snprintf(launch->trouble, sizeof launch->trouble,
                 "%s is \"%.40s\" and %s is \"%.40s\", which is no rank of a job of up to %d; "
                 "correct them, or set GW_LAUNCHER=none if %s did not set them",
                 launcher->rank, variable(launcher->rank), size_name, variable(size_name),
                 GW_RANKS_MAX, launcher->name);
        return;
    }
    launch->launcher = launcher->name;
    snprintf(launch->rank, sizeof launch->rank, "%u", rank);
    snprintf(launch->size, sizeof launch->size, "%u", finding.size);
    launcher->describe(&finding);
    if (*finding.host)
        gw_place_format(launch->rendezvous, finding.host,
                        *launch->job ? gw_job_ports(launch->job, ports)
                                     : (struct gw_port_range){0});
}

/* ---- Ports ---- */

uint32_t gw_job_sign(const char *job)
{
    struct gw_key hash = gw_key_derive(NULL, job, strlen(job));
    uint32_t sign;
    memcpy(&sign, hash.bytes, sizeof sign);
    return sign ? sign : 1;
}

struct gw_port_range gw_job_ports(const char *job, const char *ports)
{
    struct gw_port_range all;
    if (!gw_port_range_parse(ports, &all))
        all = (struct gw_port_range){MEETING_PORTS_LOW, MEETING_PORTS_HIGH};
    unsigned blocks = (all.high - all.low + 1U) / PORTS_PER_JOB;
    if (blocks == 0)
        return all;
    unsigned low = all.low + gw_job_sign(job) % blocks * PORTS_PER_JOB;
    return (struct gw_port_range){(uint16_t)low, (uint16_t)(low + PORTS_PER_JOB - 1)};
}

uint16_t gw_store_port(void)
{
    uint32_t port;
    return gw_whole_number(variable("MASTER_PORT"), UINT16_MAX, &port) ? (uint16_t)port : 0;
}

void gw_place_format(char text[GW_PLACE_MAX], const char *host, struct gw_port_range ports)
{
    bool bracket = strchr(host, ':') && *host != '[';
    size_t used = (size_t)snprintf(text, GW_PLACE_MAX, "%s%.255s%s", bracket ? "[" : "", host,
                                   bracket ? "]" : "");
    if (ports.low)
        used += (size_t)snprintf(text + used, GW_PLACE_MAX - used, ":%u", ports.low);
    if (ports.high > ports.low)
        snprintf(text + used, GW_PLACE_MAX - used, "-%u", ports.high);
}
