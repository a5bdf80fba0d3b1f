"""The file that joins training to everything after it: members' predictions."""

from dataclasses import dataclass, fields

import numpy as np

from ntkvar.notes import Note
from ntkvar.storage import StrPath, damaged_file, load_arrays, save_arrays

_ARRAYS = ("test", "ood", "targets")


@dataclass(frozen=True)
class Predictions:
    """One member's outputs, each `(points, outputs)`, and what a reader should know of them."""

    row: str
    repeat: int
    index: int
    test: np.ndarray
    ood: dict[str, np.ndarray]
    targets: np.ndarray
    """Labels `(points,)` or values `(points, outputs)` of the test set."""
    converged: bool
    jitter: float
    stand_in: bool
    notes: list[Note]


def save_predictions(path: StrPath, members: list[Predictions]) -> None:
    """Write the arrays as `<k>/test`, `<k>/targets` and `<k>/ood/<i>`, the rest in the header."""
    arrays: dict[str, np.ndarray] = {}
    described = []
    for k, member in enumerate(members):
        arrays |= {f"{k}/test": member.test, f"{k}/targets": member.targets}
        arrays |= {f"{k}/ood/{i}": values for i, values in enumerate(member.ood.values())}
        plain = {f.name: getattr(member, f.name) for f in fields(member) if f.name not in _ARRAYS}
        described.append({**plain, "ood": list(member.ood)})
    save_arrays(path, arrays, {"members": described})


def load_predictions(path: StrPath) -> list[Predictions]:
    """Read what `save_predictions` wrote."""
    arrays, header = load_arrays(path)
    try:
        members = []
        for k, described in enumerate(header["members"]):
            ood = {name: arrays[f"{k}/ood/{i}"] for i, name in enumerate(described.pop("ood"))}
            test, targets = arrays[f"{k}/test"], arrays[f"{k}/targets"]
            members.append(Predictions(test=test, ood=ood, targets=targets, **described))
    except (KeyError, TypeError) as error:
        raise damaged_file(path, "it does not hold predictions") from error
    return members
