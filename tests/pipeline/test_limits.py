import json
import os
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.cli.main import main
from ntkvar.errors import InputError, TooLargeError
from ntkvar.pipeline import config_files as files
from ntkvar.pipeline.config_files import check_config_file
from ntkvar.pipeline.load import load_config
from tests.workflow.project import CHECKOUT

OWN = {"model": {"architecture": "mlp"}, "data": {"train": "cifar10", "ood": ["svhn"]}}


def doubling(first, pair, count=40):
    lines = (f"a{n}: &a{n} {pair.replace('@', f'*a{n - 1}')}" for n in range(1, count))
    return "\n".join([f"a0: &a0 {first}", *lines])


TEXTS = {
    "lists of aliases": (doubling("[x]", "[@, @]"), "50,000 keys and values"),
    "mappings of aliases": (doubling("{x: 1}", "{l: @, r: @}"), "50,000 keys and values"),
    "merges": (doubling("{x: 1}", "{<<: [@, @]}"), "50,000 keys and values"),
    "nested by aliases": (doubling("[x]", "[@]", 5000), "line 32: .* nested 32 deep"),
    "nested lists": ("seed: " + "[" * 100_000 + "]" * 100_000, "nested 32 deep|nesting depth"),
    "nested lists in JSON": ('{"a": ' + "[" * 5000 + "]" * 5000 + "}", "nested 32|nesting depth"),
    "nested JSON": ('{"a": ' * 5000 + "1" + "}" * 5000, "nested 32 deep"),
    "a loop": ("seed: &a [*a]", "nested 32 deep"),
    "a long list": ("skip: [" + "a," * 60_000 + "]", "50,000 keys and values"),
    "a large file": ("#" * 2**21, "larger than 1 MB"),
    "a repeated key": ("seed: 1\nskip: []\n'seed': 2", "line 3: the key 'seed' is in line 1"),
    "an inner one": ("a:\n  b: {c: 1}\n  d: [b, b]\n  b: 2", "line 4: the key 'b' is in line 2"),
    "one in JSON": ('{"seed": 1,\n\t"seed": 2}', "line 2: the key 'seed'"),
    "a tab": ("a:\n\tb: 1", "(?s)not valid YAML.*line 2"),
}


@pytest.fixture
def never_started(monkeypatch):
    monkeypatch.setattr(os, "execv", lambda *_: pytest.fail("Snakemake was started"))


@pytest.mark.parametrize("name", TEXTS)
def test_a_text_past_a_limit_is_refused_before_snakemake_reads_it(name, tmp_path, never_started):
    text, message = TEXTS[name]
    (path := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        check_config_file(path)
    assert main(["run", "-n", "table6", "--configfile", "absent.yaml", str(path), "-c1"]) == 2


def test_a_value_on_the_command_line_is_checked_too(never_started, capsys):
    assert main(["run", "--config", "seed=1", "experiments={a: {}, a: {}}"]) == 2
    assert "--config experiments, line 1: the key 'a'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("estimate", "experiments: {table6: {members: 1000000000}}", "or equal to 10000"),
        ("estimate", "experiments: {table6: {model: {width: 1e7}}}", "width: Input should"),
        ("estimate", "experiments: {figure7: {plane: {resolution: 100000}}}", "resolution: "),
        ("estimate", "seed: " + "[" * 40 + "]" * 40, "nested 32 deep"),
        ("run", "seed: " + "[" * 40 + "]" * 40, "nested 32 deep"),
    ],
)
def test_the_commands_refuse_a_value_first(command, text, message, tmp_path, never_started, capsys):
    (path := tmp_path / "mine.yaml").write_text(text)
    for words in (["--configfile", str(path)], ["--config", text.replace(": ", "=", 1)]):
        assert main([command, *words]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--config scale=cpu -n -C seed=1", "would ignore 'scale=cpu'"),
        ("--config=scale=cpu --config seed=1", "would ignore 'scale=cpu'"),
        ("--configfile a.yaml --configfiles b.yaml", "would ignore 'a.yaml'"),
        ("--resources gpu=1 --resources mem_mb=9", "would ignore 'gpu=1'"),
        ("--config seed=1 seed=2", "both seed=1 and seed=2"),
        ("--profile site --config seed=1", "would ignore 'output_dir=there'"),
        ("--workflow-profile site -C seed=1", "would ignore 'output_dir=there'"),
        ("table6 -c1 --config scale=cpu seed=1 --configfile a.yaml b.yaml", None),
        ("--quiet rules --quiet all --config seed=1 --config seed=1 scale=cpu", None),
        ("--profile site --config seed=1 output_dir=here", None),
    ],
)
def test_an_option_that_a_later_one_would_replace_is_refused(line, message, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/config.yaml").write_text("config: [output_dir=there]")
    with pytest.raises(InputError, match=message) if message else nullcontext():
        files.check_command_line(line.split(), tmp_path)


def test_a_working_folders_default_profile_is_not_replaced(tmp_path):
    (tmp_path / "profiles/default").mkdir(parents=True)
    (tmp_path / "profiles/default/config.yaml").write_text("config: [seed=3]")
    with pytest.raises(InputError, match="would ignore 'seed=3'"):
        files.check_command_line(["--config", "scale=cpu"], tmp_path)


def test_a_command_refuses_two_values_of_one_option(capsys):
    with pytest.raises(SystemExit):
        main(["pnc", "train.csv", "--target", "y", "--predict", "new.csv", "--tar=z"])
    assert "--target takes one value, and is given both y and z" in capsys.readouterr().err


def test_aliases_merges_and_json_pass(tmp_path):
    path = tmp_path / "mine.yaml"
    for text in ("a: &a {x: 1}\nb: {<<: *a, x: 2}\nc: [{x: 1}, {x: 1}]", json.dumps({"a": "🐈"})):
        path.write_text(text)
        check_config_file(path)


@given(st.recursive(st.integers(), lambda inner: st.lists(inner, max_size=3), max_leaves=12))
def test_an_alias_counts_as_what_it_stands_for(value):
    def count(part):
        return 1 + sum(map(count, part)) if isinstance(part, list) else 1

    shared = [value, [value], value]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "MAX_VALUES", count(shared))
        files.check_config_text(yaml.safe_dump(shared), "text")
        patch.setattr(files, "MAX_VALUES", count(shared) - 1)
        with pytest.raises(TooLargeError):
            files.check_config_text(yaml.safe_dump(shared), "text")


def curve(**changes):
    curves = [{"depth": 2, "size": 2, "widths": [4, 8]} | changes]
    return {"panels": {"p": OWN | {"data": {"train": "mnist"}, "curves": curves}}}


@pytest.mark.parametrize(
    ("name", "block", "message"),
    [
        ("table6", {"members": 10**9}, "table6.members: .* equal to 10000 "),
        ("table6", {"regimes": {"gd": {"repeats": 1e9}}}, "gd.repeats: .* equal to 1000 "),
        ("table6", {"model": {"width": 10**7}}, "model.width: .* equal to 1048576 "),
        ("table6", {"training": {"epochs": 10**400}}, "epochs: .* less than"),
        ("mine", OWN | {"members": 9000, "repeats": 900}, "mine: .* the limit is 200,000"),
        ("mine", OWN | {"model": {"architecture": "wrn", "width": 999, "depth": 28}}, "weights"),
        ("figure4", curve(widths=[4, 10**8]), "curves.0.widths.1: .* less than"),
        ("figure4", curve(size=10**9), "curves.0.size: .* less than"),
        ("pnc", {"grid": {"runs": 10**9}}, "grid.runs: .* less than"),
        ("pnc", {"grid": {"runs": 10**5, "dimensions": [1, 2, 3]}}, "pnc: .* 200,000"),
    ],
)
def test_too_much_work_is_refused(name, block, message):
    with pytest.raises(InputError, match=message):
        load_config({"scale": "test", "experiments": {name: block}})


def test_large_real_settings_pass():
    model = {"architecture": "mine:make", "arguments": {"width": 10**9}}
    mine = {"model": model, "data": {"train": "mnist", "size": 10**7}, "members": 10_000}
    assert "mine" in load_config({"scale": "paper", "experiments": {"mine": mine}}).experiments


def test_values_that_are_already_parsed_are_checked_without_expanding_them():
    shared = ["x"]
    for _ in range(30):
        shared = [shared, shared]
    with pytest.raises(TooLargeError, match=r"seed: .* 50,000"):
        load_config({"seed": shared})


@pytest.mark.workflow
def test_plain_snakemake_refuses_a_repeated_key(tmp_path):
    (tmp_path / "mine.yaml").write_text(TEXTS["a repeated key"][0])
    command = [sys.executable, "-m", "snakemake", "-n", "-s", CHECKOUT / "Snakefile"]
    result = subprocess.run(
        [*command, "--configfile", "mine.yaml"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "line 3: the key 'seed' is in line 1" in result.stdout + result.stderr


def test_an_experiment_of_ones_own_reads_data_dir_at_any_scale_and_stand_ins_are_named(tmp_path):
    for split in ("train", "test"):
        np.savez(tmp_path / f"cifar10-{split}.npz")
    assert "cifar10" in load_config({"data_dir": tmp_path}).stand_ins
    config = load_config({"data_dir": tmp_path, "experiments": {"mine": OWN}})
    assert config.stand_ins == config.datasets.keys() - {"cifar10"}
    assert config.datasets["cifar10"].title == "CIFAR-10"
    assert config.datasets["svhn"].title == config.datasets["svhn"].label == "SVHN stand-in"
    assert config.datasets["mnist"].title == "MNIST", "its embedded images are real"
    assert not load_config({"scale": "cpu"}).stand_ins
