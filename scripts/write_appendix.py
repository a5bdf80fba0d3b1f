"""Write the comparison, the claims, the page and the source of the PDF."""

from pathlib import Path

from ntkvar.progress import logger
from ntkvar.report.appendix import write_appendix
from ntkvar.report.typeset import missing_tex, why_left_out
from ntkvar.results.folder import load_records
from ntkvar.runtime.context import job

with job(snakemake.log[0]):
    folder = Path(snakemake.output[0]).parent
    names = [*snakemake.params.experiments, *snakemake.params.on_request]
    write_appendix(folder, load_records(folder, names))
    if missing_tex():
        logger.warning("%s", why_left_out(folder))
