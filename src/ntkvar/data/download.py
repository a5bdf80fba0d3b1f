"""Downloads into the cache, which resume, and take their final name only once verified."""

import glob
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests
from filelock import FileLock

from ntkvar.data.files import check_official_size, file_md5, md5_of
from ntkvar.errors import DataError, NtkvarError, TooLargeError
from ntkvar.progress import Progress, logger

PAUSES_S = (0, 2, 10)
"""The wait before each round of attempts."""
TIMEOUT_S = 30
_PERMANENT = (400, 401, 404, 410)  # Busy hosts answer 403 too.


class _AttemptError(Exception):
    def __init__(self, cause: object, is_permanent: bool = False) -> None:
        super().__init__(cause)
        self.is_permanent = is_permanent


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
        # The system releases the lock of a killed job, whose partial file the next job continues.
        with FileLock(target.with_name(f".{target.name}.lock")):
            if found(target) != md5 and (causes := _try_mirrors(target, mirrors, md5, found)):
                raise DataError(f"Cannot download {target.name}.\n{causes}{advice}")
            for partial in target.parent.glob(f".*.partial.{glob.escape(target.name)}"):
                partial.unlink()
    except OSError as error:
        raise NtkvarError(f"Cannot write {target}: {error.strerror or error}.") from error


def _try_mirrors(target: Path, mirrors: Sequence[str], md5: str, found: Callable) -> str:
    """Return nothing once a mirror has served the file, and else why each has not."""
    name = quote(target.name)
    urls = [
        u._replace(path=f"{u.path.rstrip('/')}/{name}").geturl() for u in map(urlsplit, mirrors)
    ]
    failures: dict[str, _AttemptError] = {}
    for pause in PAUSES_S:
        remaining = [url for url in urls if not (url in failures and failures[url].is_permanent)]
        time.sleep(pause if remaining else 0)
        for url in remaining:
            logger.info("Downloading %s", url)
            # One for each mirror, since two may compress the same content differently.
            partial = target.with_name(f".{md5_of(url.encode())[:8]}.partial.{target.name}")
            try:
                _fetch(url, partial)
                if (actual := found(partial)) != md5:
                    partial.unlink()
                    raise _AttemptError(f"the file has the md5 {actual}, and should have {md5}")
                partial.replace(target)
                return ""
            except TooLargeError:
                partial.unlink(missing_ok=True)
                raise
            except _AttemptError as failure:
                logger.warning("%s: %s", url, failure)
                failures[url] = failure
    return "".join(f"  {url}: {failure}\n" for url, failure in failures.items())


def _fetch(url: str, partial: Path) -> None:
    """Complete `partial`, asking again for as long as each request brings more of it."""

    def size() -> int:
        return partial.stat().st_size if partial.exists() else 0

    while True:
        start = size()
        try:
            return _request(url, partial, start)
        except requests.RequestException as error:
            if size() <= start:
                raise _AttemptError(error) from error


def _request(url: str, partial: Path, start: int) -> None:
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
        if (status := response.status_code) == requests.codes.range_not_satisfiable and start:
            return  # Nothing is left to fetch, and the checksum decides.
        if not response.ok:
            raise _AttemptError(f"HTTP {status} {response.reason}", status in _PERMANENT)
        start = start if status == requests.codes.partial_content else 0
        check_official_size(total := start + (response.raw.length_remaining or 0), url)
        # Some servers declare a `.tar.gz` file's own gzip as an encoding, which would be undone.
        response.raw.headers.discard("Content-Encoding")
        progress = Progress(f"Downloading {url} (KiB)", total // 1024, start // 1024)
        with partial.open("ab" if start else "wb") as file:
            for chunk in response.iter_content(2**16):
                file.write(chunk)
                check_official_size(file.tell(), url)
                progress.report(file.tell() // 1024)
