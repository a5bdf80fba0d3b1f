"""Store one split of a data set."""

from ntkvar.config.data import DatasetSource
from ntkvar.data.prepare import prepare
from ntkvar.progress import logger
from ntkvar.runtime.context import job

with job(snakemake.log[0]):
    dataset, (data_dir, cache_dir) = snakemake.params.dataset, snakemake.params.folders
    source = DatasetSource.parse(dataset.pop("source"))
    prepared = prepare(**dataset, source=source, data_dir=data_dir, cache_dir=cache_dir)
    for note in prepared.notes:
        logger.info("%s", note)
    prepared.save(snakemake.output.dataset)
