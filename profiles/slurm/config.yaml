# snakemake --profile profiles/slurm --config scale=paper
# docs/running.md shows how to set the partition, the account and the GPU model.
__use_yte__: true
__definitions__:
  - from ntkvar.pipeline.resources import status_command

executor: slurm
jobs: 100
local-cores: 2
slurm-status-command: ?status_command()
# A preempted job goes back into the queue, and resumes from its checkpoint.
slurm-requeue: true

# Without these totals, those of the login node would apply.
resources:
  gpu: 32 # at once, over all jobs
  mem_mb: 128000 # the most that one job asks for
  runtime: 2880 # likewise, in minutes
set-resource-scopes:
  runtime: local

default-resources:
  tasks_per_gpu: 0 # leave out --ntasks-per-gpu, on which some clusters abort srun

# Attempt n asks for n times the memory and time, and resumes from the checkpoint.
retries: 2
keep-going: true
latency-wait: 60
