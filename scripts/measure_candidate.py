"""Measure one network of the calibration on one table's cells."""

import json
from pathlib import Path

from ntkvar.calibration.measure import measure_part
from ntkvar.config.calibration import Probe
from ntkvar.jobs.compute import numerical_job
from ntkvar.jobs.inputs import load_datasets
from ntkvar.storage import write_json

params = snakemake.params
with numerical_job(snakemake.log[0], params.compute) as compute:
    network = params.network or json.loads(Path(snakemake.input.finalist[0]).read_bytes())
    part, probe = snakemake.wildcards.part, Probe.parse(params.probe)
    datasets = load_datasets(snakemake.input.data)
    cells = measure_part(part, probe, network, params.stop_losses, datasets, compute)
    write_json(snakemake.output.cells, cells)
