"""Predict a column of a CSV file, with an interval."""

import argparse
import sys
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from ntkvar.data.csv_columns import Columns
    from ntkvar.data.csv_file import Sheet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `ntkvar pnc`."""
    parser.description = __doc__
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("train", metavar="TRAIN.csv", help="numbers and categories under a header")
    add("--target", required=True, metavar="COLUMN", help="column to predict from all the others")
    add("--predict", required=True, metavar="NEW.csv", help="rows to predict, with the same inputs")
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="COLUMN",
        help="column that is no input, such as a date or an ID; may be repeated",
    )
    add(
        "--categorical",
        action="append",
        default=[],
        metavar="COLUMN",
        help="column to read as categories, such as numeric codes; may be repeated",
    )
    add("--level", type=float, default=0.95, help="level of the interval (default: %(default)s)")
    add(
        "--observation",
        action="store_true",
        help="cover a new observation, noise included, in place of the regression function",
    )
    add("--ridge", type=_ridge, default="auto", help="a number, or auto to choose it (default)")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="decimal mark of both files, . or , (default: the one that their numbers show)",
    )
    add(
        "--delimiter",
        type=_delimiter,
        choices=list("\t;,| "),
        metavar="CHARACTER",
        help="delimiter of both files: , ; | tab or space (default: the one in the header)",
    )
    add("--encoding", type=_encoding, metavar="NAME", help="encoding of both files, such as cp1251")
    add("--seed", type=int, default=0, help="seed of the bootstrap (default: %(default)s)")


def run(arguments: argparse.Namespace) -> int:
    """Write `prediction,lower,upper` to standard output, a line for each row to predict."""
    from ntkvar.pnc.intervals import check_level

    check_level(arguments.level)
    columns, inputs, targets, new, queries = _read_tables(arguments)

    # Only now: scikit-learn takes a second to load, and a fault in a file needs none of it.
    import pandas as pd

    from ntkvar.pnc.regressor import PNCRegressor

    regressor = PNCRegressor(ridge=arguments.ridge, random_state=arguments.seed)
    x, x_new = (pd.DataFrame(values, columns=columns.features) for values in (inputs, queries))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        predictions = regressor.fit(x, targets).predict(x_new)
        ends = regressor.predict_interval(x_new, arguments.level, observation=arguments.observation)
    lines = dict.fromkeys(gaps := new.gaps(), ",,")
    for row, *values in zip(new.body, predictions, *ends, strict=True):
        lines[row.line] = ",".join(f"{value:.12g}" for value in values)
    print("prediction,lower,upper", *(lines[line] for line in sorted(lines)), sep="\n")

    if gaps:
        _note(f"{new.path}: {len(gaps)} empty row(s), first row {gaps[0]}, get empty cells.")
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        _note(f"Warning: {message}")
    if copies := regressor.n_copies_:
        _note(f"Leaving out {copies:,} row(s) that are copies of others.")
    covered = "a new observation" if arguments.observation else "the regression function"
    _note(
        f"Fitted {len(targets) - copies:,} rows on {', '.join(columns.required)} with ridge "
        f"{regressor.ridge_:.3g}. The intervals are for {covered}, at level {arguments.level:g}."
    )
    return 0


def _read_tables(
    arguments: argparse.Namespace,
) -> tuple["Columns", "np.ndarray", "np.ndarray", "Sheet", "np.ndarray"]:
    """Return the input columns, the training inputs and targets, and the table to predict."""
    from ntkvar.config.regressor import MAX_ROWS
    from ntkvar.data.csv_columns import Columns
    from ntkvar.data.csv_file import CsvOptions, Sheet
    from ntkvar.data.prepared import WORDING

    options = CsvOptions(arguments.encoding, arguments.delimiter, arguments.decimal)
    target, ignore, categorical = [arguments.target], arguments.ignore, arguments.categorical
    train = Sheet.read(arguments.train, [*target, *ignore, *categorical], options, MAX_ROWS)
    columns, notes = Columns.infer(train, target, ignore, categorical)
    for note in notes:
        _note(note.sentence(WORDING))
    new = Sheet.read(arguments.predict, columns.required, options)
    if not columns.style.mark and (style := new.style(columns.numeric)).mark:
        columns = replace(columns, style=style)
    inputs, targets = columns.encode_labelled(train, target)
    return columns, inputs, targets[:, 0], new, columns.encode(new)[0]


def _delimiter(text: str) -> str:
    from ntkvar.config.data import delimiter_named

    return delimiter_named(text)


def _encoding(name: str) -> str:
    from ntkvar.config.data import encoding_named

    try:
        return encoding_named(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _ridge(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text  # the regressor accepts "auto", and names the fault in anything else


def _note(text: str) -> None:
    print(text, file=sys.stderr)
