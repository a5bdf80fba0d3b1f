"""Write the PDF."""

from pathlib import Path

from ntkvar.report.typeset import typeset
from ntkvar.runtime.context import job

with job(snakemake.log[0]):
    typeset(Path(snakemake.output[0]).parent)
