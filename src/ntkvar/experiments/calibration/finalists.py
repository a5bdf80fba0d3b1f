"""Measuring, at a further seed, the networks that did best on the first."""

from ntkvar.errors import InputError
from ntkvar.experiments.calibration import ranking
from ntkvar.experiments.calibration.compute import measure_candidate
from ntkvar.results.store import Measurement
from ntkvar.runtime.work import Work


def finalists(work: Work) -> dict[str, Measurement]:
    """Return the cells of each of a job's finalists."""
    cells, chosen = ranking.measured_cells(ranking.parts_in(work.earlier)), {}
    for name, candidate in work.units.items():
        if len(best := ranking.finalists(cells, candidate.place)) < candidate.place:
            raise InputError(f"Only {len(best)} networks could be trained. Lower `finalists`.")
        chosen[name] = candidate.model_copy(update={"network": best[-1], "place": 0})
    return work.each(measure_candidate, chosen, stops=False)
