"""What 09d09e0 and 44c22cc wrote opens whole. `released/` holds outputs of both."""

import json
from pathlib import Path

import pytest

from ntkvar.notes import Note
from ntkvar.results.folder import load_records
from ntkvar.results.notes import describe_all
from ntkvar.results.record import Record
from ntkvar.results.store import load_measurement
from ntkvar.storage import save_arrays

RELEASED = Path(__file__).with_name("released")


def notes_of(commit, name):
    return describe_all(load_records(RELEASED / commit)[name].notes)


def test_a_table_of_the_first_release():
    assert notes_of("09d09e0", "table6") == [
        "Reduced in lin, lin-c: model.width 64 (paper: 1,024); data.size 100 (paper: 1,000); "
        "data.eval_size 100 (paper: unset); training.max_steps 50 (paper: 200,000); "
        "members 2 (paper: 20).",
        "lin, lin-c: 2 of 2 fits did not converge.",
        "Evaluated on 100 random points of each set.",
        "EMNIST letters was left out.",
    ]
    claims = load_records(RELEASED / "09d09e0")["table6"].claims
    assert [claim.verdict for claim in claims] == ["not run"] * 2


def test_curves_of_the_first_release():
    reduced, absent, *others = notes_of("09d09e0", "figure5")
    assert reduced.startswith("Reduced in MLP on MNIST, L = 2; MLP on MNIST, L = 3: data.size 10 ")
    assert absent == "Not run: CNN on CIFAR-10."
    assert others == [
        f"MLP on MNIST, L = {depth}: width {width}: 2 of 2 fits did not converge "
        f"(loss up to {loss})."
        for depth, width, loss in ((2, 8, 0.899), (2, 16, 0.543), (3, 8, 0.863), (3, 16, 0.45))
    ]
    claims = load_records(RELEASED / "09d09e0")["figure5"].claims
    assert [claim.rows for claim in claims] == [[f"MLP on MNIST, L = {d}"] for d in (2, 3)]


def test_a_table_of_the_second_release():
    reduced, *others = notes_of("44c22cc", "table5")
    assert reduced.startswith("Reduced in sgd, sgd-c, sgd-a, lin, lin-c, lin-a: model.width 32 ")
    stored = json.loads((RELEASED / "44c22cc/table5.json").read_bytes())
    assert others == [
        "sgd, sgd-a, lin, lin-a: 4 of 4 fits did not converge.",
        "sgd-c, lin-c: 1 of 4 fits did not converge.",
        *stored["notes"][2:],
    ]
    record = load_records(RELEASED / "44c22cc")["table5"]
    assert "The highest is" not in record.tables["table5_summary"]
    words = record.caption_of("table5_summary").split()
    assert sorted(words) == sorted(stored["tables"]["table5_summary"].split())


def test_a_table_of_curves_of_the_second_release():
    record = load_records(RELEASED / "44c22cc")["table3"]
    assert [(note.kind, note.part) for note in record.notes] == [
        *(("reduced", "L2"), ("not_converged", "L2"), ("not_converged", "L2")),
        ("text", ""),
    ]
    assert [claim.rows for claim in record.claims] == [["L2"]]


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        (
            "Reduced in sgd/ce: training.step_factor 8.",
            "Shortcuts in sgd/ce: training.step_factor 8.",
        ),
        ("Reduced in the lin rows: members 2.", "Reduced in lin-c: members 2."),
        ("Reduced in the gd rows: members 2.", "Reduced: the gd rows: members 2."),
        ("lin-c: Not converged: 1 of 5.", "lin-c: 1 of 5 fits did not converge."),
        ("Not converged: 3 of 5 in sgd/ce.", "sgd/ce: 3 of 5 fits did not converge."),
        (
            "lin-c: a singular kernel took a jitter of up to 1.0e-06.",
            "lin-c: A singular kernel took a jitter of up to 1.0e-06.",
        ),
        ("No run has A, L = 2; B, L = 3.", "Not run: A, L = 2; B, L = 3."),
        ("sgd/ce, lin-c: mine: {odd} (text.", None),
        ("Not converged: in other words.", None),
        ("x-L9-4: of no curve here.", None),
    ],
)
def test_each_form_of_sentence(tmp_path, stored, shown):
    rows = {"sgd/ce": "reduced", "lin-c": "reduced"}
    record = {"format_version": 1, "name": "t", "title": "", "caption": "", "setting": "reduced"}
    record |= {"row_settings": rows, "shortcuts": {"sgd/ce": "step_factor 8"}, "notes": [stored]}
    (tmp_path / "t.json").write_text(json.dumps(record))
    assert describe_all(Record.load(tmp_path / "t.json").notes) == [shown or stored]


def test_the_remarks_of_a_stored_unit(tmp_path):
    remarks = [
        "1 of 2 not converged (loss up to 1.2e-03)",
        "a singular kernel took a jitter of 1.0e-06",
        "A warning",
    ]
    unit = {"arrays": [], "remarks": remarks, "data_notes": [], "details": {"remark": "Diverged."}}
    save_arrays(tmp_path / "unit.npz", {}, {"format_version": 1, "cells": {"result": unit}})
    assert load_measurement(tmp_path / "unit.npz").remarks == [
        Note.of("not_converged", count=1, total=2, loss=1.2e-3),
        Note.of("jitter", jitter=1e-6),
        Note.of("text", text="A warning."),
        Note.of("text", text="Diverged."),
    ]
