"""A finished study's record, and its curves against the width: estimates, CSV lines and plots."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ntkvar.experiments.theory.settings import Curve, Study, Sweep, cell_name
from ntkvar.notes import Note, curve_name
from ntkvar.plot.style import BAND_OPACITY, GUIDE_COLOUR, save_figure, series_style
from ntkvar.report.bootstrap import Estimate, Interval, bootstrap
from ntkvar.report.criteria import Finding
from ntkvar.report.outputs import Outputs
from ntkvar.report.reductions import WHOLE, label_run
from ntkvar.results.record import Claim, Record
from ntkvar.results.store import Measurement

S = TypeVar("S", bound=Study)

Arrays = Mapping[str, np.ndarray]
Sampled = tuple[Callable[[np.ndarray], Any], np.ndarray]
"""A statistic, and the draws that it is taken of."""

FITTED_WIDTHS = 3
_MOST_TICKS = 5


@dataclass(frozen=True)
class Run(Generic[S]):
    """One experiment and its measured cells."""

    stem: Path
    """The outputs' path, without a suffix."""
    study: S
    paper: S | None
    """The paper's settings; None for a user's own experiment."""
    cells: Mapping[str, Measurement]
    seed: int

    def record(
        self, claims: Iterable[Claim] = (), notes: Iterable[Note] = (), **shown: Any
    ) -> Record:
        """Return the record, with all that was reduced or noted. Stand-ins prove no claim."""
        remarks, on_data, stand_ins = list(notes), [], set()
        for part, source, cell in self._cells_by_part():
            remarks += [(n.from_source(source) if source else n).on(part) for n in cell.remarks]
            on_data += [note.on(part) for note in cell.data_notes]
            stand_ins |= {part} if cell.stand_in else set()
        study = self.study
        record = Record(
            name=self.stem.name,
            title=study.title,
            caption=study.caption,
            setting=None,
            notes=remarks + on_data,
            **shown,
        )
        label_run(record, study, self.paper, stand_ins)
        record.claims = [
            claim.unjudged() if stand_ins.intersection(claim.rows or [WHOLE]) else claim
            for claim in claims
        ]
        return record

    def _cells_by_part(self) -> Iterator[tuple[str, str, Measurement]]:
        """Yield each cell after its row or curve, and its place along that."""
        if not isinstance(self.study, Sweep):
            yield from ((WHOLE, "", cell) for cell in self.cells.values())
            return
        for key, panel, curve in self.study.curves():
            is_table = self.study.row_names()
            part = curve.row if is_table else curve_name(panel.title or key, curve.depth)
            for width in list[int | str]([*curve.widths, "infinite"]):
                if cell := self.cells.get(cell_name(key, curve.depth, width)):
                    yield part, f"width {width}", cell


@dataclass(frozen=True)
class Slope:
    """The exponent of a magnitude in the width, fitted on the widest widths."""

    estimate: Estimate
    drift: float
    """How much the fit changed when the widest width came in."""

    drift_interval: tuple[float, float] | None = None
    """Its 95% bootstrap interval; None if it is exact."""

    @property
    def movement(self) -> Interval:
        """The drift with its interval."""
        return Interval(self.drift, *(self.drift_interval or (self.drift, self.drift)))


def fit_slope(widths: Sequence[int], points: Sequence[Estimate]) -> Slope:
    """Fit `log |value|` against `log width`, for at least two increasing widths."""
    values = np.abs([[point.value, *point.resampled] for point in points])
    x, y = np.log(widths), np.log(np.maximum(values, np.finfo(float).tiny))

    def fit(count: int, without: int = 0) -> np.ndarray:
        window = slice(len(x) - without - count, len(x) - without)
        return np.polyfit(x[window], y[window], 1)[0]

    slopes = fit(min(FITTED_WIDTHS, len(x)))
    count = min(FITTED_WIDTHS, len(x) - 1)
    drifts = fit(count) - fit(count, without=1) if count > 1 else np.zeros_like(slopes)
    drift = Estimate(float(drifts[0]), drifts[1:])
    return Slope(Estimate(float(slopes[0]), slopes[1:]), drift.value, drift.interval)


@dataclass(frozen=True)
class Series:
    """One quantity along one curve."""

    panel: str
    depth: int
    widths: list[int]
    points: list[Estimate]
    has_spread: bool = True
    """False for a single draw, whose resamples are all alike."""

    @classmethod
    def of(
        cls, run: Run, key: str, curve: Curve, quantity: Callable[[Arrays], Sampled]
    ) -> "Series":
        """Estimate `quantity` at each width. Draws share their seeds, so resamples are paired."""
        cells = (run.cells[cell_name(key, curve.depth, width)] for width in curve.widths)
        sampled = [quantity(cell.arrays) for cell in cells]
        points = [bootstrap(statistic, draws, run.seed) for statistic, draws in sampled]
        panel, has_spread = run.study.panels[key].title or key, len(sampled[0][1]) > 1
        return cls(panel, curve.depth, curve.widths, points, has_spread)

    @cached_property
    def slope(self) -> Slope:
        """The slope at the widest widths."""
        return fit_slope(self.widths, self.points)

    def finding(self, claim: int, part: str, title: str) -> Finding:
        """Return the slope as one part of a claim."""
        subject = f"{title}, {self.panel}, L = {self.depth}"
        found = partial(Finding, claim, subject, part, panel=self.panel, depth=str(self.depth))
        if not self.has_spread:
            return found(self.slope.estimate.value, caveat="one draw gives no interval")
        return found(*self.slope.estimate.summary, *self.slope.movement)

    def lines(self, **columns: str) -> list[dict[str, Any]]:
        """Return a line of the figure's CSV file for each width."""
        return [
            {"panel": self.panel, "depth": self.depth, **columns, "width": width}
            | dict(zip(("value", "low", "high"), self.summary(point), strict=True))
            for width, point in zip(self.widths, self.points, strict=True)
        ]

    def summary(self, estimate: Estimate) -> tuple[float, float, float]:
        """Return the value and the interval of a point or the slope. A single draw has none."""
        return estimate.summary if self.has_spread else (estimate.value, np.nan, np.nan)


def plotted(outputs: Outputs, suffix: str = "") -> pd.DataFrame:
    """Return the lines of a figure's CSV file, with stand-ins flagged and named in their titles."""
    values, record = outputs.values(suffix), outputs.record
    flags = [record.is_stand_in(record.part_of(line)) for line in values.to_dict("records")]
    titles = values["panel"] + [" (stand-in)" * flag for flag in flags]
    return values.assign(panel=titles, stand_in=flags)


def save_panels(outputs: Outputs, draw: Callable[[pd.DataFrame], Figure]) -> None:
    """Draw `<name>.csv`. Beside real panels, those on stand-in data get a figure of their own."""
    values, record = plotted(outputs), outputs.record
    record.figures.pop(apart := record.stand_in_figure, None)
    if values["stand_in"].nunique() > 1:
        record.figures[apart] = "The panels on stand-in data."
        save_figure(draw(values[values["stand_in"]]), outputs.stem.with_name(apart))
        values = values[~values["stand_in"]]
    save_figure(draw(values), outputs.stem)


def plot_curve(axes: Axes, curve: pd.DataFrame, index: int, label: str) -> None:
    """Draw the magnitude of `Series.lines` with its band. Negative values get hollow markers."""
    style = series_style(index)
    widths, values = curve[["width", "value"]].to_numpy(float).T
    ends = curve[["low", "high"]].to_numpy(float)
    axes.plot(widths, np.abs(values), label=label, **style)
    negative = values < 0
    hollow: dict[str, Any] = style | {"linestyle": "none", "markerfacecolor": "white"}
    axes.plot(widths[negative], -values[negative], **hollow)
    # An interval that reaches zero, up to rounding, has no lower end on a log scale. It is cut off.
    reaches_zero = ends[:, 0] * ends[:, 1] <= np.finfo(float).eps * values**2
    low = np.where(reaches_zero, np.abs(values) / 10, np.abs(ends).min(axis=1))
    band = {"color": style["color"], "alpha": BAND_OPACITY, "linewidth": 0}
    axes.fill_between(widths, low, np.abs(ends).max(axis=1), **band)


def plot_inverse_width(axes: Axes, curve: pd.DataFrame) -> None:
    """Draw `1/h` just below the curve, to guide the eye."""
    widths, values = curve[["width", "value"]].to_numpy(float).T
    level = 0.7 * np.min(widths * np.abs(values))
    axes.plot(widths, level / widths, color=GUIDE_COLOUR, linestyle=":", label="$1/h$")


def width_axes(axes: Axes, widths: Iterable[float]) -> None:
    """Make both scales logarithmic, with ticks at the widths that ran."""
    axes.set(xscale="log", yscale="log", xlabel="width $h$")
    ticks = sorted(set(map(int, widths)))
    ticks = ticks[:: -int(np.ceil(len(ticks) / _MOST_TICKS))]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def make_room_for_legend(axes: Axes) -> None:
    """Extend a logarithmic axis downwards, so that a legend fits under the curves."""
    low, high = axes.get_ylim()
    axes.set_ylim(low * (low / high) ** 0.35, high)
