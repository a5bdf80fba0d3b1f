"""Store one split of a data set."""

from ntkvar.data.prepared import WORDING
from ntkvar.progress import logger
from ntkvar.runtime.context import job

with job(snakemake.log[0]):
    prepared = snakemake.params.prepare["call"]()
    snakemake.params.contents.check(snakemake.output.dataset)
    for note in prepared.notes:
        logger.info("%s", note.sentence(WORDING))
    prepared.save(snakemake.output.dataset)
