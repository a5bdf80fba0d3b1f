import argparse
import io

import numpy as np
import pandas as pd
import pytest

from ntkvar import PNCRegressor
from ntkvar.cli import pnc
from ntkvar.errors import InputError

RNG = np.random.default_rng(0)
TRAIN = pd.DataFrame(RNG.random((30, 2)).round(4), columns=["a", "größe"])
TRAIN["y"] = (np.sin(3 * TRAIN["a"]) + TRAIN["größe"] + 0.1 * RNG.normal(size=30)).round(4)
NEW = pd.DataFrame({"a": [0.25, 0.5], "größe": [0.75, 0.5]})


@pytest.fixture
def command(tmp_path, capsys):
    def run(*options, train=TRAIN, new=NEW):
        for name, content in (("train.csv", train), ("new.csv", new)):
            is_table = isinstance(content, pd.DataFrame)
            (tmp_path / name).write_bytes(
                content.to_csv(index=False).encode() if is_table else content
            )
        parser = argparse.ArgumentParser()
        pnc.add_arguments(parser)
        files = [str(tmp_path / "train.csv"), "--predict", str(tmp_path / "new.csv")]
        assert pnc.run(parser.parse_args([*files, "--target", "y", *options])) == 0
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("options", "fit", "interval"),
    [
        ([], {"random_state": 0}, {}),
        (
            ["--level", "0.8", "--observation", "--ridge", "0.01", "--seed", "3"],
            {"random_state": 3, "ridge": 0.01},
            {"level": 0.8, "observation": True},
        ),
    ],
)
def test_prints_what_the_regressor_gives(command, options, fit, interval):
    table = pd.read_csv(io.StringIO(command(*options).out))
    regressor = PNCRegressor(**fit).fit(TRAIN[NEW.columns], TRAIN["y"])
    assert list(table) == ["prediction", "lower", "upper"]
    expected = [regressor.predict(NEW), *regressor.predict_interval(NEW, **interval)]
    np.testing.assert_allclose(table.T, expected, rtol=1e-10)


def test_files_from_a_spreadsheet_give_the_same_bytes(command):
    def saved(table):
        table = table.iloc[:, ::-1].rename(columns=str.title)
        return ("Messung 3\r\n\r\n" + table.to_csv(sep=";", decimal=",")).encode("cp1252")

    assert command(train=saved(TRAIN), new=saved(NEW.assign(y=None))).out == command().out


def test_text_columns_are_left_out_with_a_note_and_others_on_request(command):
    days = [f"2024-01-{day:02}" for day in range(1, 31)]
    train = TRAIN.assign(remark="checked", day=days)
    with pytest.raises(InputError, match="row 2, column 'day'"):
        command(train=train)
    result = command("--ignore", "Day", train=train)
    assert "'remark'" in result.err
    assert result.out == command().out


@pytest.mark.parametrize(
    ("options", "content"),
    [(["--ignore", "größe"], "a\n0.25\n\n0.5\n\n"), ([], "a;größe\n0.25;1\n;\n\n0.5;1\n;\n")],
)
def test_an_empty_row_keeps_its_line(command, options, content):
    result = command(*options, new=content.encode())
    assert "first row 3" in result.err
    whole = command(*options, new=NEW.assign(größe=1)).out.splitlines()
    assert result.out.splitlines() == [*whole[:2], ",,", whole[2]]


def test_both_files_have_one_decimal_mark_which_the_option_decides(command):
    train = "x;y\n" + "".join(f"{x}.000;{2 * x}.000,5\n" for x in range(1, 10))
    files = {"train": train.encode(), "new": b"x\n5.000\n"}
    assert float(command(**files).out.split()[1].split(",")[0]) == pytest.approx(10_000, rel=0.01)
    with pytest.raises(InputError, match=r"row 2, column 'y'.*--decimal"):
        command("--decimal", ".", **files)


def test_the_encoding_and_the_delimiter_can_be_stated(command, capsys):
    train, new = (table.rename(columns={"größe": "масса"}) for table in (TRAIN, NEW))
    saved = train.to_csv(sep="\t", index=False).encode("koi8_r")
    files = {"train": saved, "new": new.to_csv(sep="\t", index=False).encode("koi8_r")}
    result = command("--encoding", "koi8-r", "--delimiter", "tab", **files)
    assert "масса" in result.err
    assert result.out == command().out
    with pytest.raises(InputError, match="no column 'y'"):
        command("--delimiter", ";", **files)
    with pytest.raises(SystemExit):
        command("--encoding", "cyrilic", **files)
    assert "no encoding is named 'cyrilic'" in capsys.readouterr().err


def test_a_column_in_which_the_queries_lie_far_outside_is_named_once(command):
    result = command(train=TRAIN.assign(serial=range(30)), new=NEW.assign(serial=[900, 901]))
    assert result.err.count("column 'serial' reaches 901") == 1
    assert "Warning" not in command().err


def predictions(result):
    return pd.read_csv(io.StringIO(result.out))["prediction"].to_numpy()


@pytest.mark.parametrize(
    "kinds",
    [
        ["wood", "steel", "stainless steel"],
        [True, False],
        ["yes", "no"],
        ["x", ""],
        ["AA", "Aa", "aa"],
        ["18-25", "26-35", "65+"],
        ["None", "NA", "average"],
        [f"site {letter}" for letter in "abcdefghijklmnopqrst"],
    ],
)
def test_categories_and_booleans_are_inputs(command, kinds):
    rng = np.random.default_rng(0)
    codes, load = rng.permutation(300) % len(kinds), rng.random(300).round(4)
    effects = 5 * rng.permutation(len(kinds)) / (len(kinds) - 1)
    y = (effects[codes] + load + 0.05 * rng.normal(size=300)).round(4)
    train = pd.DataFrame({"kind": np.array(kinds)[codes], "load": load, "y": y})
    result = command(train=train, new=pd.DataFrame({"load": 0.25, "kind": kinds}))
    np.testing.assert_allclose(predictions(result), effects + 0.25, atol=0.2)
    assert f"'kind' is read as {len(kinds)} categories" in result.err


def test_categories_alone_are_inputs_and_codes_are_categories_on_request(command):
    train = pd.DataFrame({"size": ["10 mg", "2 mg", "5 mg"] * 10, "code": [7, 8, 9] * 10})
    train["y"] = np.tile([4, 0, 2], 10) + TRAIN["a"] / 10
    for name, options in (("size", []), ("code", ["--categorical", "code"])):
        result = command(*options, train=train[[name, "y"]], new=train[[name]][:3])
        np.testing.assert_allclose(predictions(result), [4.05, 0.05, 2.05], atol=0.1)


def test_an_unseen_category_is_refused_with_its_row(command):
    train = TRAIN.assign(material=["wood", "steel"] * 15)
    with pytest.raises(InputError, match=r"new.csv, row 3, column 'material'.*'stel'.*'steel'"):
        command(train=train, new=NEW.assign(material=["wood", "stel"]))


def test_a_closing_row_of_sums_is_refused(command):
    train = pd.concat([TRAIN, TRAIN.sum().to_frame().T]).assign(who=["a"] * 30 + ["合計"])
    with pytest.raises(InputError, match="row 32: its numbers are the sums"):
        command("--ignore", "who", train=train)


@pytest.mark.parametrize(
    ("options", "files", "message"),
    [
        ([], {"new": NEW[["a"]]}, "new.csv, row 1: the header has no column 'größe'.*--ignore"),
        ([], {"train": TRAIN[["y"]]}, "no numbers or categories to predict 'y' from"),
        ([], {"train": TRAIN[:2]}, "at least 3 rows"),
        (["--level", "95"], {}, "such as 0.95"),
        (["--ridge", "-1"], {}, "ridge"),
    ],
)
def test_a_fault_is_named_and_nothing_is_printed(command, capsys, options, files, message):
    with pytest.raises(InputError, match=message):
        command(*options, **files)
    assert not capsys.readouterr().out
