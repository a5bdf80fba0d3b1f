"""Loading an ensemble that the workflow has trained."""

import json
from pathlib import Path

import numpy as np
import torch

from ntkvar.adapters.factory import model_factory
from ntkvar.errors import DataError, InputError
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.experiments.ensembles.weights import WEIGHTS, load_member
from ntkvar.results.provenance import Provenance
from ntkvar.results.store import Entry, index_file
from ntkvar.seeds import derive_seed
from ntkvar.storage import StrPath
from ntkvar.training.ensemble import Ensemble


def load_ensemble(
    table: StrPath,
    row: str,
    repeat: int = 0,
    *,
    results_dir: StrPath = "results",
    device: str | torch.device = "auto",
) -> Ensemble:
    """Return the members behind one row of a finished table.

    Args:
        table: the table's files without a suffix, such as `paper_outputs/demo/table6`.
        row: such as `sgd-c`.
        repeat: which of the row's ensembles.
        results_dir: that of the run, which holds the store.
        device: `auto`, `cpu`, `cuda`, or a torch device.

    It takes floats in the shape of the training points, with pixels from 0 to 1. If the table has
    `standardise`, it shifts and scales them as it did the training points.
    """
    stem, store = Path(table), Path(results_dir, "store")
    provenance = Provenance.load(stem.parent, stem.name)
    run = next((run for run in provenance.runs if row in run.parts), provenance.runs[0])
    index_path = index_file(store, run.request)
    if not (run.settings and index_path.is_file()):
        raise DataError(
            f"{store} lists no members of {stem}. Give the `results_dir` of the run that made the "
            "table, or run it again with --forceall."
        )
    settings, index = EnsembleTable.parse(run.settings), json.loads(index_path.read_bytes())
    specs = [s for s in settings.units().values() if (s.row, s.repeat) == (row, repeat)]
    if not specs:
        rows = ", ".join(settings.rows())
        raise InputError(f"{stem} has no ensemble {repeat} of a row '{row}'. Its rows: {rows}.")
    spec, inputs = specs[0], index[specs[0].name]
    make_model = model_factory(spec.model, inputs["shape"], inputs["outputs"])
    seed = derive_seed(run.seed or 0, "ensemble", repeat)
    training = spec.training.model_dump()
    ensemble = Ensemble(
        make_model, spec.variant, spec.regime, len(specs), seed, device=device, **training
    )
    for spec in specs:
        entry = Entry.at(store, index[spec.name]["address"])
        if not entry.has(WEIGHTS):
            raise DataError(
                f"{entry.folder} has no weights of {spec.name}. To train it again, delete that "
                "folder, and run with keep_weights=true and --forcerun train_members."
            )
        ensemble.members.append(load_member(entry, make_model, ensemble.device))
    if names := inputs["classes"]:
        ensemble.classes = np.array(names, int if all(map(str.isdecimal, names)) else str)
    ensemble.scaling, ensemble.columns = inputs["scaling"], inputs.get("columns")
    return ensemble
