"""Rank the calibration's candidates."""

from pathlib import Path

from ntkvar.calibration.ranking import read_parts
from ntkvar.calibration.report import write_calibration
from ntkvar.config.calibration import Calibration
from ntkvar.jobs.context import job

with job(snakemake.log[0]):
    stem, study = Path(snakemake.output.record).with_suffix(""), snakemake.params.study
    write_calibration(stem, Calibration.parse(study), read_parts(snakemake.input.cells))
