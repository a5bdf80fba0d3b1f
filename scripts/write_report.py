"""Write any experiment's tables and figures from its units, and say what made them."""

from pathlib import Path

from ntkvar.pipeline.reports import write_report
from ntkvar.runtime.context import job

with job(snakemake.log[0]):
    write_report(
        snakemake.params.config,
        snakemake.wildcards.experiment,
        list(map(Path, snakemake.input.listings)),
        map(Path, snakemake.input.data),
        Path(snakemake.output.folder),
        snakemake.params.given,
    )
