"""Build the environment of neural-tangents, unless the cache has it."""

from ntkvar.layout import NEURAL_TANGENTS_PINS
from ntkvar.runtime.context import job
from ntkvar.runtime.environment import environment_python
from ntkvar.storage import write_text

with job(snakemake.log[0]):
    python = environment_python(NEURAL_TANGENTS_PINS, snakemake.params.cache)
    write_text(snakemake.output.ready, f"{python}\n")
