#!/bin/sh
# Submit it from this folder: sbatch slurm.sbatch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10

# ringrun takes the hosts from the allocation, and starts one rank for each task. For one rank on
# each GPU, ask for --gpus-per-node instead of tasks, and add --slots-per-host gpu.
exec ringrun --summary-json "summary-$SLURM_JOB_ID.json" python ddp.py
