"""Figure 7 and claim 4: sampled and predicted variances around one training point."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ntkvar.experiments.theory.curves import Run
from ntkvar.experiments.theory.settings import Plane, SinglePoint
from ntkvar.plot.style import new_figure, save_figure
from ntkvar.report.bootstrap import bootstrap
from ntkvar.report.criteria import Finding, write_findings
from ntkvar.results.frames import write_csv

TERMS = ("a", "c")
# At the training point both variances vanish, and their ratio is that of rounding errors.
_NEGLIGIBLE = 1e-9


def write_maps(run: Run[SinglePoint]) -> None:
    """Write the figure, its values and its record."""
    arrays = run.cells["all"].arrays
    values = pd.DataFrame(arrays["queries"], columns=["x1", "x2"])
    findings = []
    for term in TERMS:
        members, theory = arrays[f"members_{term}"], arrays[f"theory_{term}"]
        values[f"{term}_sampled"], values[f"{term}_theory"] = members.var(axis=0, ddof=1), theory
        used = theory > _NEGLIGIBLE * theory.max()
        ratio = bootstrap(partial(_median_ratio, theory[used]), members[:, used], run.seed)
        findings.append(Finding(4, run.study.title, f"V^{term}", *ratio.summary))
    claims = write_findings(run.stem, findings)
    write_csv(f"{run.stem}.csv", values)
    save_figure(_figure(values, run.study.plane), run.stem)
    caption = "The circle is the training point. Each row has one colour scale."
    run.record(claims, figures={run.stem.name: caption}).save(f"{run.stem}.json")


def _median_ratio(theory: np.ndarray, members: np.ndarray) -> float:
    return float(np.median(members.var(axis=0, ddof=1) / theory))


def _figure(values: pd.DataFrame, plane: Plane) -> Figure:
    figure, grid = new_figure(2, 2, row_inches=2.9, sharex=True, sharey=True)
    method = "closed form" if plane.activation == "relu" else "quadrature"
    titles = {"sampled": f"{plane.size} networks", "theory": method}
    shape = plane.resolution, plane.resolution
    x1, x2 = (values[name].to_numpy().reshape(shape) for name in ("x1", "x2"))
    for row, term in zip(grid, TERMS, strict=True):
        maps = [values[f"{term}_{source}"].to_numpy().reshape(shape) for source in titles]
        levels = MaxNLocator(12).tick_values(0, np.max(maps))
        for axes, title, variance in zip(row, titles.values(), maps, strict=True):
            filled = axes.contourf(x1, x2, variance, levels)
            axes.plot(*plane.point, "o", color="white", markeredgecolor="black", markersize=6)
            axes.set(title=rf"$V^\mathrm{{{term}}}$, {title}", aspect="equal")
            axes.set(xlabel="$x_1$", ylabel="$x_2$")
            axes.label_outer()
            axes.grid(visible=False)
        figure.colorbar(filled, ax=row, label="variance")
    return figure
