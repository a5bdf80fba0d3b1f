"""Compute one job's units of any experiment, but for those that the store has."""

from ntkvar.runtime.device import numerical_job
from ntkvar.runtime.work import run_job

with numerical_job(snakemake.log[0], snakemake.params.compute) as compute:
    snakemake.params.contents.check(snakemake.output.listing)
    run_job(
        snakemake.params.job,
        dict(zip(snakemake.params.splits, snakemake.input.data, strict=True)),
        snakemake.input.earlier,
        snakemake.output.listing,
        compute=compute,
        **snakemake.params.options,
    )
