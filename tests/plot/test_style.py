import matplotlib
import pytest

from ntkvar.plot.style import literal, new_figure, save_figure, series_style


def draw(stem, label="line"):
    figure, axes = new_figure(row_inches=1.2)
    axes[0, 0].loglog([1, 10], [1, 0.1], label=label, **series_style(1))
    legend = axes[0, 0].legend()
    save_figure(figure, stem)
    return legend


def test_bytes_depend_on_neither_the_time_nor_the_users_matplotlibrc(tmp_path, monkeypatch):
    draw(tmp_path / "one.v1")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1000")
    with matplotlib.rc_context({"axes.facecolor": "red"}):
        draw(tmp_path / "two")
    for suffix in ("pdf", "png"):
        first, second = (tmp_path / f"{stem}.{suffix}" for stem in ("one.v1", "two"))
        assert first.read_bytes() == second.read_bytes()


@pytest.mark.filterwarnings("error")
def test_a_users_text_is_neither_parsed_as_mathematics_nor_dropped(tmp_path):
    legend = draw(tmp_path / "figure", literal(r"_50% <b> $\frac{$ of $x"))
    (text,) = legend.get_texts()
    assert text.get_text().endswith(r"_50% <b> \$\frac{\$ of \$x")
