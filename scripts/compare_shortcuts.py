"""Compare each table's fast twin with its true one."""

from pathlib import Path

from ntkvar.config.shortcuts import Shortcuts
from ntkvar.jobs.context import job
from ntkvar.report.shortcuts import write_shortcuts

with job(snakemake.log[0]):
    params = snakemake.params
    stem = Path(snakemake.output.record).with_suffix("")
    write_shortcuts(stem, Shortcuts.parse(params.study), params.tables)
