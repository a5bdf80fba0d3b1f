"""Turning an experiment's finished jobs into its report, or saying why there is none."""

import pkgutil
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from ntkvar.errors import InputError, NtkvarError
from ntkvar.pipeline.plan import Plan
from ntkvar.pipeline.provenance import describe_run, record_report_origin
from ntkvar.pipeline.publish import publish
from ntkvar.results.store import ModelIdentity, index_file, same_network
from ntkvar.runtime.config import Config
from ntkvar.runtime.context import ERROR_SUFFIX
from ntkvar.runtime.contract import users_model
from ntkvar.runtime.finished import ExperimentResults, read_listing
from ntkvar.storage import write_json

STOPPED = "It was stopped without a message: by hand, by a scheduler or for lack of memory."


def write_report(
    config: Config,
    name: str,
    listings: list[Path],
    data: Iterable[Path],
    folder: Path,
    given: Collection[str],
) -> None:
    """Write an experiment's tables, figures and provenance. `folder` appears whole or not at all.

    `given` holds the config keys that the user set.
    """
    request = folder.suffix.removeprefix(".")
    try:
        with tempfile.TemporaryDirectory(prefix=f".{name}-", dir=folder.parent) as scratch:
            run = ExperimentResults(name, config.experiments[name], config, listings, Path(scratch))
            _require_one_model(run)
            pkgutil.resolve_name(run.experiment.report)(run)
            record_report_origin(run, request, data, **describe_run(config, given, name))
            _write_index(run, request)
            run.folder.chmod(folder.parent.stat().st_mode)
            run.folder.rename(folder)
    except OSError as error:
        raise NtkvarError(f"Cannot write {folder}: {error.strerror or error}.") from error


def publish_after_failure(plan: Plan, targets: Iterable[str]) -> dict[str, str]:
    """Publish those of the targets' experiments that finished. Return the others' errors."""
    unpublished = (target for target in targets if not plan.receipt(target).exists())
    names = dict.fromkeys(name for target in unpublished for name in plan.names(target))
    reports = {name: plan.report(name) for name in names if plan.report(name).exists()}
    errors = {file.stem: file for file in (plan.config.results / "logs").rglob(f"*{ERROR_SUFFIX}")}

    def error_of(name: str) -> str:
        # A log has the name of its job's output, up to the hash.
        missing = (file for file in plan.files_behind(name) if not file.exists())
        stems = (".".join(file.name.split(".")[:2]) for file in missing)
        return next((errors[stem].read_text("utf-8") for stem in stems if stem in errors), STOPPED)

    failures = {name: error_of(name) for name in names if name not in reports}
    if failures:  # Otherwise it is publishing that failed.
        publish(plan.config, reports, failures)
    return failures


def _require_one_model(run: ExperimentResults[Any]) -> None:
    """Refuse results between whose jobs a user's model changed, as when a file is replaced."""
    first: dict[tuple[str, str, int], ModelIdentity] = {}
    for job, file in zip(run.experiment.jobs(run.name, run.config), run.files, strict=True):
        for name, listed in read_listing(file).items():
            unit, identity = job.units[name], listed["makers"][0].get("model")
            if not (identity and (model := users_model(unit))):
                continue
            setup = model.model_dump_json(), unit.data.model_dump_json(), job.seed_offset
            if not same_network(first.setdefault(setup, identity), identity):
                for listing in run.files:
                    listing.unlink()
                raise InputError(
                    f"The model '{model.architecture}', or a file that it reads, changed while "
                    f"{run.name} was being computed. Run again."
                )


def _write_index(run: ExperimentResults[Any], request: str) -> None:
    """List the units behind the report, so that `load_ensemble` finds its members."""
    index = {
        name: {"address": unit["address"], **unit["details"].get("inputs", {})}
        for name, unit in run.results.listed.items()
    }
    write_json(index_file(run.config.store, request), index)
