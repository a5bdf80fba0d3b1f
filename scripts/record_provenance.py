"""Write which run made one experiment's outputs."""

from pathlib import Path

from ntkvar.jobs.context import job
from ntkvar.jobs.provenance import record_origin

with job(snakemake.log[0]):
    folder, params = Path(snakemake.output[0]).parent, snakemake.params
    record_origin(folder, snakemake.wildcards.name, Path(params.results), **params.run)
