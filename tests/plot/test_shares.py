import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from ntkvar.errors import InputError
from ntkvar.plot import sources
from ntkvar.variance.shares import shares_table


def table(width):
    means = {"function": 2, "kernel": 8 / width, "interaction": -0.1, "batches": 0}
    means |= {"d": sum(means.values()), "plain": 3, "gap": 0}
    errors = {name: abs(mean) / 10 for name, mean in means.items()}
    return shares_table({name: np.full(3, mean) for name, mean in means.items()}, errors, 4)


def drawn(frames):
    ax = Figure().subplots()
    assert sources(frames, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_names_give_bars_with_intervals():
    ax = drawn({"test": table(8), "$^": table(4)})
    heights = [[bar.get_height() for bar in bars] for bars in ax.containers]
    np.testing.assert_allclose(heights, [[2, 1, -0.1, 0, 2.9, 3], [2, 2, -0.1, 0, 3.9, 3]])
    interval = ax.lines[0].get_ydata()
    assert interval.tolist() == table(8).attrs["intervals"]["function"]
    assert legend(ax) == ["test", r"\$^"]


def test_numbers_give_lines_with_slopes():
    ax = drawn({width: table(width) for width in (64, 4, 16)})
    assert ax.get_xscale() == ax.get_yscale() == "log"
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[4, 2], [16, 0.5], [64, 0.125]])
    assert legend(ax)[1:3] == [r"kernel: slope $-1.00 \pm 0.05$", "interaction"]


def test_a_zero_among_the_numbers_gives_linear_axes():
    assert drawn({0: table(4), 0.5: table(8)}).get_xscale() == "linear"


def test_a_table_that_lost_its_errors_is_still_drawn():
    assert len(drawn(pd.DataFrame(table(8).to_dict())).patches) == 6


@pytest.mark.parametrize("frames", [{}, None, "abc", pd.DataFrame({"a": [1]}), table(8).mean()])
def test_anything_else_is_refused(frames):
    with pytest.raises(InputError, match="decompose_variance"):
        sources(frames)
