"""What each number in a CSV file of results measures, and so how far two runs may differ in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ntkvar.report.comparison import ACCURACY_TOLERANCE, AUROC_TOLERANCE, RELATIVE_TOLERANCE

Cells = Literal["metrics", "magnitudes"]
"""What the cells of a tidy table are: an ensemble's metrics, or variances and kernel changes."""


@dataclass(frozen=True)
class Unit:
    """The difference that is allowed: the larger of a fixed one, and a share of the values."""

    absolute: float
    relative: float = 0.0

    def allowed(self, one: float, other: float) -> float:
        """Return how far apart these two values may lie."""
        return max(self.absolute, self.relative * max(abs(one), abs(other)))


AREA = Unit(AUROC_TOLERANCE)
PERCENT = Unit(ACCURACY_TOLERANCE)
# A coverage or a point of a curve counts few cases, and rounding can tip some of them.
SHARE = Unit(0.05)
EXPONENT = Unit(0.05)
"""A slope on logarithmic axes, or a logarithm to the base 10."""
MAGNITUDE = Unit(1e-12, RELATIVE_TOLERANCE)
RESIDUAL = Unit(1e-6, RELATIVE_TOLERANCE)
"""The relative error of a method, which for an exact one is all rounding."""

_METRICS = {
    **dict.fromkeys(("auroc", "aupr", "ece"), AREA),
    **dict.fromkeys(("variance", "rmse", "nll", "brier"), MAGNITUDE),
    **{"accuracy": PERCENT, "fpr95": SHARE},
}
_COLUMNS = {
    **dict.fromkeys(("slope", "drift", "drift_low", "drift_high"), EXPONENT),
    **dict.fromkeys(("relative error", "relative difference"), RESIDUAL),
    "coverage": SHARE,
}
_SLOPE_CLAIMS = ("1", "2", "3")


def unit_of(suffix: str, column: str, line: Mapping[str, str], cells: Cells) -> Unit:
    """Return the unit of `column` on one line of the file `<name><suffix>.csv`."""
    if column in _COLUMNS:
        return _COLUMNS[column]
    if suffix == "_slopes" or line.get("claim") in _SLOPE_CLAIMS:
        return EXPONENT
    if suffix == "_detection":
        return EXPONENT if column == "x" else SHARE
    if suffix == "_reliability":
        return SHARE if line["metric"] == "accuracy" else MAGNITUDE
    if suffix == "_shapes":
        return MAGNITUDE if column.startswith("width") else SHARE
    if line.get("quantity", "").startswith("share"):
        return SHARE
    if "metric" in line:
        return _METRICS.get(line["metric"], MAGNITUDE)
    if "column" in line and cells == "metrics" and not line["column"].isdigit():
        # A column is a metric, `fit/<metric>`, or else the AUROC of a set or of `auroc/<score>`.
        return _METRICS.get(line["column"].removeprefix("fit/"), AREA)
    return MAGNITUDE
