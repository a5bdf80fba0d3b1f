"""The shares of the variance: side by side, or against a number such as the width."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from matplotlib.transforms import offset_copy

from ntkvar.errors import InputError
from ntkvar.plot.style import COLOURS, literal, series_style
from ntkvar.variance.shares import SHARES, slopes

_BARS = {name: name for name in SHARES} | {"d": "their sum, d", "plain": "plain"}


def sources(
    frames: pd.DataFrame | Sequence[pd.DataFrame] | Mapping[Any, pd.DataFrame],
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean shares of the variance, with their 95% intervals, and return the axes.

    Args:
        frames: a result of `decompose_variance`, or a dict of them. Keys that are names, such as
            those of data sets, give a bar each. Keys that are numbers, such as widths, give a line
            for each share; if all are positive, on logarithmic axes and with its slope.
        ax: where to draw; by default, in a new figure of pyplot.
    """
    if isinstance(frames, pd.DataFrame):
        frames = {"": frames}
    elif isinstance(frames, Sequence):
        frames = {str(place): frame for place, frame in enumerate(frames)}
    if not isinstance(frames, Mapping) or not frames or not all(map(_has_shares, frames.values())):
        raise InputError("frames should be a result of decompose_variance, or a dict of them.")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    if len(frames) > 1 and are_numbers(list(frames)):
        _draw_lines(ax, {key: frames[key] for key in sorted(frames)})
    else:
        _draw_bars(ax, frames)
    ax.set_ylabel("variance")
    return ax


def are_numbers(keys: Sequence[Any]) -> bool:
    """Whether the keys belong on an axis."""
    return all(isinstance(key, Real) and not isinstance(key, bool) for key in keys)


def _has_shares(frame: Any) -> bool:
    return isinstance(frame, pd.DataFrame) and set(_BARS) <= set(frame.columns)


def _estimate(frame: pd.DataFrame, name: str) -> tuple[float, float, float]:
    """Return a share's mean, and the ends of its interval."""
    mean = frame[name].mean()
    low, high = frame.attrs.get("intervals", {}).get(name, (np.nan, np.nan))
    return mean, low, high


def _draw_bars(ax: Axes, frames: Mapping[Any, pd.DataFrame]) -> None:
    width = 0.8 / len(frames)
    for place, (key, frame) in enumerate(frames.items()):
        means, low, high = np.transpose([_estimate(frame, name) for name in _BARS])
        at = np.arange(len(_BARS)) - 0.4 + (place + 0.5) * width
        colour = COLOURS[place % len(COLOURS)]
        ax.bar(at, means, 0.9 * width, color=colour, label=literal(str(key)), zorder=2)
        ax.plot([at, at], [low, high], color="black", linewidth=0.8, zorder=3)
    # An interval from a few draws can reach so far that it would flatten the bars.
    tallest = max(frame[list(_BARS)].mean().max() for frame in frames.values())
    if 0 < 2 * tallest < ax.get_ylim()[1]:
        ax.set_ylim(top=2 * tallest)
    ax.axhline(0, color="black", linewidth=0.5)
    ax.set_xticks(range(len(_BARS)), list(_BARS.values()))
    ax.grid(visible=False, axis="x")
    if list(frames) != [""]:
        ax.legend()


def _draw_lines(ax: Axes, frames: Mapping[Any, pd.DataFrame]) -> None:
    keys, is_power_law = list(frames), min(frames) > 0
    fitted = slopes(frames) if is_power_law else pd.DataFrame()
    intervals = []
    for place, name in enumerate((*SHARES, "d")):
        means, low, high = np.transpose([_estimate(frame, name) for frame in frames.values()])
        if not means.any():
            continue
        label, style = _BARS[name], series_style(place)
        if name in fitted.index:
            slope, error = fitted.loc[name].to_numpy(float)
            label += f": slope ${slope:.2f}" + ("$" if np.isnan(error) else rf" \pm {error:.2f}$")
        ax.plot(keys, np.where(is_power_law & (means <= 0), np.nan, means), label=label, **style)
        intervals.append((low, high, style["color"]))
    if is_power_law:
        ax.set(xscale="log", yscale="log")
    ax.margins(y=0.15)
    # The lines set the limits, since an interval can reach zero.
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    for place, (low, high, colour) in enumerate(intervals):
        points = 2 * place + 1 - len(intervals)  # side by side, so that none hides another
        aside = offset_copy(ax.transData, ax.figure.figure, points, units="points")
        bottom = np.maximum(low, ax.get_ylim()[0])
        ax.plot([keys, keys], [bottom, high], color=colour, linewidth=0.6, transform=aside)
    ax.set_xticks(keys, [f"{key:g}" for key in keys])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18))
