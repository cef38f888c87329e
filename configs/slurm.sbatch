#!/bin/bash
# One task for each GPU. If the job runs out of time, submit it again and it resumes.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00

srun gxjax strong-sets study.h5 --label class --size 3 --slurm --device gpu --out results
