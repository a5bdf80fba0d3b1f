"""Put a target's reports in the output folder, with the comparison, the page and the PDF."""

from pathlib import Path

from ntkvar.pipeline.publish import publish
from ntkvar.runtime.context import job

with job(snakemake.log[0]):
    publish(
        snakemake.params.config,
        dict(zip(snakemake.params.names, map(Path, snakemake.input.reports), strict=True)),
        with_page=snakemake.params.with_page,
        receipt=Path(snakemake.output.receipt),
    )
