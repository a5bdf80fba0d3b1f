"""Downloads into the cache, where a file is either verified and whole, or absent."""

import glob
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import requests
from filelock import FileLock
from pooch import HTTPDownloader

from ntkvar.data.archives import file_md5
from ntkvar.data.limits import check_official_size
from ntkvar.errors import DataError, NtkvarError
from ntkvar.progress import Progress, logger
from ntkvar.storage import atomic_path

PAUSES_S = (0, 2, 10)
"""The wait before each round of attempts."""
TIMEOUT_S = 30
_LASTING = ("HTTP 400", "HTTP 401", "HTTP 404", "HTTP 410")  # Busy hosts answer 403 too.


class _AttemptError(Exception):
    pass


def download(
    target: Path, mirrors: Sequence[str], md5: str, *, checksum: Callable[[Path], str], advice: str
) -> None:
    """Make sure that `target` has the checksum `md5`. `advice` ends the error if it cannot."""

    def found(path: Path) -> str | None:
        with suppress(DataError):  # It may not even decompress.
            return checksum(path)
        return file_md5(path) if path.is_file() else None

    if found(target) == md5:
        return
    if not mirrors:
        raise DataError(f"{target.name} is missing, and has no mirror to come from. {advice}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # The system releases the lock of a killed job, so a scratch file seen under it is stale.
        with FileLock(target.with_name(f".{target.name}.lock")):
            for stale in target.parent.glob(f".*.partial.{glob.escape(target.name)}"):
                stale.unlink()
            if found(target) != md5 and (causes := _try_mirrors(target, mirrors, md5, found)):
                raise DataError(f"Cannot download {target.name}.\n{causes}{advice}")
    except OSError as error:
        raise NtkvarError(f"Cannot write {target}: {error.strerror or error}.") from error


def _try_mirrors(target: Path, mirrors: Sequence[str], md5: str, found: Callable) -> str:
    """Return nothing once a mirror has served the file, and else why each has not."""
    name = quote(target.name)
    urls = [
        u._replace(path=f"{u.path.rstrip('/')}/{name}").geturl() for u in map(urlsplit, mirrors)
    ]
    causes = dict.fromkeys(urls, "")
    for pause in PAUSES_S:
        hopeful = [url for url, cause in causes.items() if not cause.startswith(_LASTING)]
        time.sleep(pause if hopeful else 0)
        for url in hopeful:
            logger.info("Downloading %s", url)
            try:
                with atomic_path(target) as scratch:
                    _fetch(url, scratch)
                    if (came := found(scratch)) != md5:
                        raise _AttemptError(f"what came has the md5 {came}, and should have {md5}")
                return ""
            except _AttemptError as failure:
                logger.warning("%s: %s", url, failure)
                causes[url] = str(failure)
    return "".join(f"  {url}: {cause}\n" for url, cause in causes.items())


def _fetch(url: str, path: Path) -> None:
    def on_response(response: requests.Response, **_: object) -> None:
        if not response.ok:
            raise _AttemptError(f"HTTP {response.status_code} {response.reason}")
        check_official_size(response.raw.length_remaining or 0, url)
        # Some servers declare a `.tar.gz` file's own gzip as an encoding, which would be undone.
        response.raw.headers.discard("Content-Encoding")

    def on_chunk(_: int) -> None:
        check_official_size(size := path.stat().st_size, url)
        progress.report(size // 1024, total=bar.total // 1024)

    progress = Progress(f"Downloading {url} (KiB)", 0)
    bar = SimpleNamespace(update=on_chunk, reset=lambda: None, close=lambda: None)
    options = {"headers": {"Accept-Encoding": "identity"}, "hooks": {"response": on_response}}
    try:
        HTTPDownloader(bar, chunk_size=2**16, timeout=TIMEOUT_S, **options)(url, path, None)
    except requests.RequestException as error:
        raise _AttemptError(error) from error
