# Defaults. Override them with `--config key=value` or `--configfile yours.yaml`.
# docs/config.md explains every key.
scale: demo
seed: 0
device: auto
skip: []
rows: []

precision: null
larger_steps: false

data_dir: null
cache_dir: null
results_dir: results
output_dir: paper_outputs

threads: 1
jobs_per_gpu: 1
memory_mb: null
checkpoint_minutes: 5

reuse: exact
keep_weights: true
