"""Members' weights in the store, and loading an ensemble that the workflow has trained."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ntkvar.adapters.calling import plain_autograd
from ntkvar.adapters.factory import ModelFactory, model_factory
from ntkvar.config.base import suggest
from ntkvar.errors import DataError, InputError
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.progress import logger
from ntkvar.results.folder import record_names
from ntkvar.results.frames import read_tidy
from ntkvar.results.provenance import Origin, Provenance
from ntkvar.results.store import Entry, index_file
from ntkvar.seeds import derive_seed
from ntkvar.storage import StrPath, damaged_file, load_arrays, save_arrays
from ntkvar.training.ensemble import Ensemble
from ntkvar.training.functions import Member
from ntkvar.training.serialise import pack_members, unpack_members

WEIGHTS = "weights"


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
    stem, store = Path(table).expanduser(), Path(results_dir, "store").expanduser()
    run = _run_behind(stem, row)
    index_path = index_file(store, run.request)
    if not (run.settings and index_path.is_file()):
        raise DataError(
            f"{store} lists no members of {stem}. Give the `results_dir` of the run that made the "
            "table, or run it again with --forceall."
        )
    try:
        index = json.loads(index_path.read_bytes())
    except ValueError as error:
        raise damaged_file(index_path, error) from error
    in_row = [s for s in EnsembleTable.parse(run.settings).units().values() if s.row == row]
    if not (specs := [spec for spec in in_row if spec.repeat == repeat]):
        last = max(spec.repeat for spec in in_row)
        raise InputError(f"repeat is from 0 to {last} in the row {row} of {stem}, not {repeat!r}.")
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


def _run_behind(stem: Path, row: str) -> Origin:
    """Return the run that made a row, or say which name is wrong."""
    if not stem.parent.is_dir():
        raise DataError(f"There is no folder {stem.parent}.")
    if stem.name not in (names := record_names(stem.parent)):
        problem = f"no table {suggest(stem.name, names)}" if names else "no tables"
        raise DataError(f"{stem.parent} has {problem}. Name one as in paper_outputs/demo/table6.")
    provenance = Provenance.load(stem.parent, stem.name)
    settings = provenance.runs[0].settings or {}
    if (kind := settings.get("kind", "ensembles")) != "ensembles":
        raise InputError(f"{stem} is of the kind {kind}, and not a table of ensembles.")
    if row not in (rows := list(read_tidy(f"{stem}.csv")["row"].unique())):
        raise InputError(f"{stem} has no row '{row}'. Its rows: {', '.join(rows)}.")
    return provenance.of(row)


def save_member(entry: Entry, member: Member) -> None:
    """Store the weights. A model that has no form as plain arrays does not cost its training."""
    try:
        arrays, members = pack_members([member])
    except InputError as error:
        logger.warning("Warning: the weights are not kept. %s", error)
    else:
        header = {"members": members, "precision": member.precision}
        save_arrays(entry.path(WEIGHTS), arrays, header, finite=False)


@plain_autograd()
def load_member(entry: Entry, make_model: ModelFactory, device: torch.device) -> Member:
    """Read what `save_member` wrote."""
    arrays, header = load_arrays(entry.path(WEIGHTS))
    (member,) = unpack_members(arrays, header["members"], make_model, device)
    return replace(member, precision=header["precision"])
