"""Data sets in CSV files. Every file is matched to the training file by its columns' names."""

from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ntkvar.config.data import DatasetSource
from ntkvar.data.csv_columns import Columns, category, column_kind, refuse_respellings
from ntkvar.data.csv_file import MISSING, CsvOptions, NumberStyle, Sheet, is_number, read_text
from ntkvar.data.files import file_md5
from ntkvar.data.labels import FEW_CLASSES, encode_labels, read_targets, to_float32_columns
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError

SUFFIXES = (".csv", ".tsv", ".txt")


def read_table(name: str, path: Path, train_path: Path | None, source: DatasetSource) -> Dataset:
    """Read a file as `train_path` is read. Without that, keep its text for `match_table`."""
    options = CsvOptions(source.encoding, source.delimiter, source.decimal, "`{}`")
    checksums = {path.name: f"md5:{file_md5(path)}"}
    empty = Dataset(name, np.empty((0, 0)), origin=f"Read from {path.name}.", checksums=checksums)
    if train_path is None:
        text = np.frombuffer(read_text(path, options).encode(), np.uint8)
        return replace(empty, text=text, table={"file": path.name, "options": options})
    if not (targets := source.target):
        raise DataError(f"'{name}' is a CSV file, so name the column to predict as its `target`.")

    train = Sheet.read(train_path, [*targets, *source.ignore, *source.categorical], options)
    numeric = targets if _has_numeric_targets(train, source) else []
    columns, notes = Columns.infer(
        train, targets, source.ignore, source.categorical, numeric_targets=bool(numeric)
    )
    inputs, values = columns.encode_labelled(sheet := train, numeric)
    task = source.task or _infer_task(train, values, targets)
    if path != train_path:
        sheet = Sheet.read(path, [*columns.required, *targets], options)
        inputs, values = columns.encode_labelled(sheet, numeric)
    what = f"'{', '.join(targets)}' in {path}"
    if not numeric and targets[0] not in source.categorical:
        refuse_respellings(train, targets[0])
    labels, classes = read_targets(values, task, what) if numeric else _labels(sheet, targets[0])
    is_raw = source.layout == "raw"
    return replace(
        empty,
        inputs=to_float32_columns(inputs, f"the inputs in {path}") if is_raw else inputs,
        targets=labels,
        classes=classes,
        notes=notes,
        table={
            "columns": asdict(columns),
            "features": columns.features,
            "standardised": 0 if is_raw else len(columns.numeric),
        },
    )


@lru_cache(maxsize=8)  # Each unit of a job asks for the same sets.
def match_table(train: Dataset, dataset: Dataset) -> Dataset:
    """Return `dataset` with the features of `train`, where either comes from a CSV file."""
    if not (train.table and dataset.table):
        raise DataError(
            f"Only one of '{train.name}' and '{dataset.name}' is a CSV file, so their columns "
            "cannot be matched by name. Save both in one format."
        )
    if dataset.text is None:
        if dataset.table["features"] != train.table["features"]:
            raise DataError(
                f"'{dataset.name}' has other columns or categories than '{train.name}'. To use it "
                "out of distribution, give its file an entry with `test` and no `train`."
            )
        return dataset
    stored, options = train.table["columns"], CsvOptions(*dataset.table["options"])
    columns = Columns(stored["numeric"], stored["categories"], NumberStyle(*stored["style"]))
    sheet = Sheet(dataset.table["file"], dataset.text.tobytes().decode(), columns.required, options)
    return replace(dataset, inputs=columns.encode_labelled(sheet, [])[0], text=None)


def _has_numeric_targets(train: Sheet, source: DatasetSource) -> bool:
    first, *others = source.target
    if others or source.task == "regression":
        return True
    if source.task == "classification":
        return all(map(is_number, train.cells(first)))
    if (kind := column_kind(train, first)) == "text":
        raise DataError(
            f"Most values of '{first}' in {train.path} occur only once. If they are classes, set "
            "`task: classification`."
        )
    return kind == "numbers"


def _infer_task(train: Sheet, values: np.ndarray, targets: list[str]) -> str:
    """Decide by the training file, since a test file may happen to hold only whole numbers."""
    if (values % 1).any() or len(targets) > 1:
        return "regression"
    if (count := len(np.unique(values))) > FEW_CLASSES:
        raise DataError(
            f"'{targets[0]}' in {train.path} has {count:,} different whole numbers. Say what they "
            "are, with `task: classification` or `task: regression`."
        )
    return "classification"


def _labels(sheet: Sheet, target: str) -> tuple[np.ndarray, list[str]]:
    labels = [category(cell) for cell in sheet.cells(target)]
    for row, label in zip(sheet.body, labels, strict=True):
        if label.casefold() in MISSING - {"none", "-"}:  # Those two are names of classes, too.
            problem = "the label is missing. Fill it in, or delete the row."
            raise sheet.error(row, problem, sheet.index(target))
    return encode_labels(np.array(labels))
