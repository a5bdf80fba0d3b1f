"""Write any experiment's outputs from its units, and say what made them."""

import pkgutil

from ntkvar.pipeline.provenance import sign
from ntkvar.runtime.context import job

with job(snakemake.log[0]):
    run = snakemake.params.run
    pkgutil.resolve_name(run.experiment.report)(run)
    sign(run, **snakemake.params.origin)
