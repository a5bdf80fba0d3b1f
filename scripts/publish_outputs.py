"""Put a target's reports in the output folder, with the comparison, the page and the PDF."""

from pathlib import Path

from ntkvar.pipeline.publish import publish, write_receipt
from ntkvar.runtime.context import job

with job(snakemake.log[0]):
    config, names = snakemake.params.config, snakemake.params.names
    reports = dict(zip(names, map(Path, snakemake.input.reports), strict=True))
    publish(config, reports, {}, snakemake.params.with_page)
    write_receipt(Path(snakemake.output.receipt), config, names, snakemake.params.with_page)
