# Used by every run. The totals of memory and GPUs default to this machine's.
rerun-incomplete: true
# The default scheduler starts a solver for each decision, which costs more than a light job.
scheduler: greedy
# A failed experiment does not stop the others.
keep-going: true
# A file's name covers its settings and code, so Snakemake need not track those.
rerun-triggers: mtime
