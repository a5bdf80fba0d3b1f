"""Size limits, checked before the memory or the disk is spent."""

from typing import IO

from ntkvar.errors import TooLargeError

GIB = 2**30
MAX_OFFICIAL_BYTES = 1 * GIB
"""For a download, and for what is decompressed from a published file or archive."""
MAX_OWN_BYTES = 4 * GIB
"""For one split of a user's data, in memory."""


def check_official_size(n_bytes: int, what: object) -> None:
    """Refuse a download or a decompressed content of `n_bytes` if it is past the limit."""
    if n_bytes > MAX_OFFICIAL_BYTES:
        raise TooLargeError(
            f"{what} holds more than {MAX_OFFICIAL_BYTES / GIB:g} GiB, the limit for the files "
            "of a published data set."
        )


def read_limited(stream: IO[bytes], what: object) -> bytes:
    """Read a stream whose length is not known in advance, up to the same limit."""
    content = stream.read(MAX_OFFICIAL_BYTES + 1)
    check_official_size(len(content), what)
    return content


def check_own_size(n_bytes: int, what: object, remedy: str) -> None:
    """Refuse a user's data of `n_bytes` if it is past the limit."""
    if n_bytes > MAX_OWN_BYTES:
        raise TooLargeError(
            f"{what} would take {n_bytes / GIB:.1f} GiB of memory, and the limit for a split is "
            f"{MAX_OWN_BYTES / GIB:g} GiB. {remedy}"
        )
