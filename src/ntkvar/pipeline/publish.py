"""Moving finished reports into the output folder, together with a page that matches them.

The folder is updated in a copy. It changes only once every new file is complete.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock

from ntkvar.errors import NtkvarError
from ntkvar.pipeline.merge import update_experiment
from ntkvar.pipeline.page import write_page
from ntkvar.pipeline.plan import write_receipt
from ntkvar.pipeline.provenance import write_provenance
from ntkvar.report.appendix import REPORT_FILES
from ntkvar.report.pdf import TypesetError
from ntkvar.results.folder import FAILURES, read_failures
from ntkvar.runtime.config import Config
from ntkvar.storage import digest_files, fingerprint

_SUFFIXES = (".csv", ".html", ".json", ".md", ".pdf", ".png", ".tex")


def publish(
    config: Config,
    reports: Mapping[str, Path],
    failures: Mapping[str, str] | None = None,
    with_page: bool = True,
    receipt: Path | None = None,
) -> None:
    """Put each experiment's report in the output folder, and rewrite the page.

    Args:
        config: the run's config.
        reports: the folder of each finished experiment.
        failures: the error of each experiment that did not finish.
        with_page: if false, write the page only if the output folder has one already.
        receipt: a folder in which to record the files that were published.
    """
    folder, files = config.outputs, [FAILURES]
    with _copy_of(folder) as copy:
        before = _digests(copy)
        for name, report in reports.items():
            own = [*config.experiments[name].outputs(name), f"{name}.provenance.json"]
            if lost := [file for file in own if not (report / file).is_file()]:
                raise NtkvarError(f"{report} lacks {lost[0]}. Delete that folder and run again.")
            update_experiment(copy, report, name, config, keep_rows=bool(config.run.rows))
            files += _outputs_in(report)
        write_provenance(config, copy)
        if with_page or any((copy / file).exists() for file in REPORT_FILES):
            earlier = {name: e for name, e in read_failures(copy).items() if name not in reports}
            try:
                write_page(copy, earlier | dict(failures or {}))
            except TypesetError as error:
                if (folder / "appendix.pdf").exists():
                    hint = f"{folder} is unchanged. To update the rest, delete its appendix.pdf."
                    raise NtkvarError(f"{error}\n{hint}") from error
                _move_changes(copy, before, folder)  # A broken TeX must not withhold the tables.
                raise
        _move_changes(copy, before, folder)
        if receipt:
            page = REPORT_FILES if with_page else ()
            write_receipt(receipt, folder, sorted([*files, *page]))
            for file in _outputs_in(folder).intersection(page):  # for `snakemake --report`
                shutil.copyfile(folder / file, receipt / file)


def _outputs_in(folder: Path) -> set[str]:
    return {f.name for f in folder.glob("[!.]*") if f.suffix in _SUFFIXES and f.is_file()}


def _digests(folder: Path) -> dict[str, str]:
    return {name: digest_files([folder / name]) for name in _outputs_in(folder)}


@contextmanager
def _copy_of(folder: Path) -> Iterator[Path]:
    """Lock the folder, and yield a copy of it. That lies inside, so that moves take no space."""
    # The lock is on this machine, since a cluster's shared folders may lack locks.
    lock = Path(gettempdir(), f"ntkvar-{os.getuid()}-{fingerprint(str(folder.resolve()))}.lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(lock), TemporaryDirectory(prefix=".copy-", dir=folder) as copy:
            for name in _outputs_in(folder):
                shutil.copyfile(folder / name, Path(copy, name))
            try:
                yield Path(copy)
            except NtkvarError as error:  # The user knows these files by their place in `folder`.
                raise NtkvarError(str(error).replace(copy, str(folder))) from error
    except OSError as error:
        raise NtkvarError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def _move_changes(copy: Path, before: Mapping[str, str], folder: Path) -> None:
    """Apply to `folder` what changed in `copy`.

    The page is deleted first and moved in last, so a killed run leaves no page of other tables.
    """
    after = _digests(copy)
    changed = {name for name in after if after[name] != before.get(name)}
    for name in (before.keys() - after.keys()) | changed.intersection(REPORT_FILES):
        (folder / name).unlink(missing_ok=True)
    for name in sorted(changed, key=lambda name: name in REPORT_FILES):
        (copy / name).replace(folder / name)
