import pytest

from ntkvar.cli.main import main

MINE = """
scale: demo
experiments:
  mine:
    model: {architecture: "nets:make"}
    data: {train: mnist, size: 8, eval_size: 8}
    members: 4
"""


def test_a_users_model_is_marked_and_nothing_is_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(MINE)
    words = "estimate mine figure7 --configfile mine.yaml --config scale=test device=cpu --tflops 1"
    assert main(words.split()) == 0
    heading, _, columns, figure, mine, total, _, note = capsys.readouterr().out.splitlines()
    assert heading.startswith("Scale test on cpu")
    assert columns.endswith("hours at 1 TFLOP/s")
    assert mine.split()[:3] == ["mine", "2", "?"]
    assert figure.split()[1:] == total.split()[1:]
    assert note.startswith("? is unknown")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.yaml"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tabel6"], "did you mean 'table6'"),
        (["table7", "--config", "skip=cifar100"], "table7 is left out by skip=cifar100"),
        (["--config", "scale=cpu", "table6"], "not 'table6'. Put targets before it"),
        (["--config", "sacle=cpu"], "did you mean 'scale'"),
        (["--tflops", "0"], "--tflops should be above 0"),
        (["--config", "=cpu"], "--config: "),
        (["--configfile", "absent.yaml"], "--configfile absent.yaml"),
    ],
)
def test_bad_input_is_named(words, message, capsys):
    assert main(["estimate", *words]) == 2
    assert message in capsys.readouterr().err
