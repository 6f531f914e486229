#!/bin/bash
# Describes each node, checks every link and runs a first benchmark. See docs/clusters.md.
#   sbatch --nodes 4 first-run.sbatch [MIN-GBPS]
#SBATCH --job-name=gradwire-first-run
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=00:15:00
# Otherwise the tasks get the limit on locked memory of the shell that submitted the job.
#SBATCH --propagate=NONE
set -euo pipefail

# A named driver never falls back, so a node without RDMA is an error and not a slow result.
export GW_DRIVER=${GW_DRIVER:-shm,verbs}
# Otherwise the other ranks would wait for that node until GW_CONNECT_TIMEOUT.
export SLURM_KILL_BAD_EXIT=1

srun --output "gradwire-info-$SLURM_JOB_ID-%N.txt" gradwire info
srun gradwire bench check --min-gbps "${1:-0}"
srun gradwire bench allreduce
