"""Moving finished reports into the output folder, together with a page that matches them.

The folder is updated in a copy. It changes only once every new file is complete.
"""

import filecmp
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ntkvar.errors import NtkvarError
from ntkvar.runtime.config import Config
from ntkvar.storage import digest_files, write_json

PAGE_FILES = (
    *("appendix.html", "appendix.tex", "appendix.pdf", "claims.csv"),
    *("comparison.csv", "comparison.pdf", "comparison.png"),
)
_DIGESTS = "digests.json"
_SUFFIXES = (".csv", ".html", ".json", ".md", ".pdf", ".png", ".tex")


def publish(
    config: Config, reports: Mapping[str, Path], failures: Mapping[str, str], with_page: bool
) -> None:
    """Put each experiment's report in the output folder, and rewrite the page if there is one.

    Args:
        config: the run's config.
        reports: the folder of each finished experiment.
        failures: the error of each experiment that did not finish.
        with_page: write the page even if the output folder has none yet.
    """
    # Imported here, since planning a run needs only the receipts, and no pandas.
    from ntkvar.pipeline.merge import update_experiment
    from ntkvar.pipeline.page import write_page
    from ntkvar.pipeline.provenance import write_provenance
    from ntkvar.results.folder import read_failures

    folder = config.outputs
    with _copy_of(folder) as copy:
        for name, report in reports.items():
            if lost := [f for f in _files_of(config, name) if not (report / f).is_file()]:
                raise NtkvarError(f"{report} lacks {lost[0]}. Delete that folder and run again.")
            update_experiment(copy, report, name, config, keep_rows=bool(config.run.rows))
        write_provenance(config, copy)
        recorded = read_failures(copy)
        if with_page or recorded or any((copy / file).exists() for file in PAGE_FILES):
            earlier = {name: error for name, error in recorded.items() if name not in reports}
            for file in PAGE_FILES:
                (copy / file).unlink(missing_ok=True)
            try:
                write_page(copy, failures=earlier | dict(failures))
            except NtkvarError as error:
                if not (copy / "appendix.html").exists():
                    raise
                # Only the PDF failed. A broken TeX must not withhold the tables.
                if (folder / "appendix.pdf").exists():
                    hint = f"{folder} is unchanged. To update the rest, delete its appendix.pdf."
                    raise NtkvarError(f"{error}\n{hint}") from error
                _move_changes(copy, folder)
                raise
        _move_changes(copy, folder)


def write_receipt(receipt: Path, config: Config, names: list[str], with_page: bool) -> None:
    """Record the files that `publish` left. Copies of the page's are for `snakemake --report`."""
    from ntkvar.results.folder import FAILURES

    files = [FAILURES, *(file for name in names for file in _files_of(config, name))]
    page = PAGE_FILES if with_page else ()
    write_json(receipt / _DIGESTS, {f: _digest(config.outputs / f) for f in (*files, *page)})
    for file in page:
        if (config.outputs / file).exists():
            shutil.copyfile(config.outputs / file, receipt / file)


def is_valid_receipt(receipt: Path, folder: Path) -> bool:
    """Whether the output folder's files are still as the receipt records them."""
    try:
        digests = json.loads((receipt / _DIGESTS).read_bytes())
    except (OSError, ValueError):
        return False
    return all(_digest(folder / file) == digest for file, digest in digests.items())


def _files_of(config: Config, name: str) -> list[str]:
    return [*config.experiments[name].outputs(name), f"{name}.provenance.json"]


def _digest(file: Path) -> str | None:
    return digest_files([file]) if file.is_file() else None


def _outputs_in(folder: Path) -> set[str]:
    return {f.name for f in folder.glob("[!.]*") if f.suffix in _SUFFIXES and f.is_file()}


@contextmanager
def _copy_of(folder: Path) -> Iterator[Path]:
    """Yield a copy of the outputs. It lies inside `folder`, so moving a file takes no space."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".copy-", dir=folder) as copy:
            for name in _outputs_in(folder):
                shutil.copyfile(folder / name, Path(copy, name))
            try:
                yield Path(copy)
            except NtkvarError as error:
                raise NtkvarError(str(error).replace(copy, str(folder))) from error
    except OSError as error:
        raise NtkvarError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def _move_changes(copy: Path, folder: Path) -> None:
    """Make `folder` equal to `copy`. The page goes first and comes last, in case of a kill."""
    old, new = _outputs_in(folder), _outputs_in(copy)
    changed = new - set(filecmp.cmpfiles(copy, folder, new, shallow=False)[0])
    for name in (old - new) | changed.intersection(PAGE_FILES):
        (folder / name).unlink(missing_ok=True)
    for name in sorted(changed, key=lambda name: name in PAGE_FILES):
        (copy / name).replace(folder / name)
