"""Name one of the networks that did best on the calibration's first seed."""

from ntkvar.calibration.ranking import finalists, measured_cells, read_parts
from ntkvar.errors import InputError
from ntkvar.jobs.context import job
from ntkvar.storage import write_json

with job(snakemake.log[0]):
    place = int(snakemake.wildcards.place)
    best = finalists(measured_cells(read_parts(snakemake.input.cells)), place)
    if len(best) < place:
        raise InputError(f"Only {len(best)} networks could be trained. Lower `finalists`.")
    write_json(snakemake.output.network, best[-1])
