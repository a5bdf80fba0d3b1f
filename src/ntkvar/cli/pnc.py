"""Predict a column of a CSV file, with an interval."""

import argparse
import codecs
import sys
import warnings
from functools import partial
from typing import TYPE_CHECKING

from ntkvar.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from ntkvar.data.spreadsheet.sheet import Sheet

MAX_PREDICTED_ROWS = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `ntkvar pnc`."""
    add = parser.add_argument
    add("train", metavar="TRAIN.csv", help="rows of numbers under a header")
    add("--target", required=True, metavar="COLUMN", help="column to predict from all the others")
    add("--predict", required=True, metavar="NEW.csv", help="rows to predict, with the same inputs")
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="COLUMN",
        help="column that is no input, such as a date or an ID; may be repeated",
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
        type=lambda text: {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text),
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
    inputs, table, new, queries = _read_tables(arguments)

    # Only now: scikit-learn takes a second to load, and a fault in a file needs none of it.
    import pandas as pd

    from ntkvar.pnc.regressor import PNCRegressor

    regressor = PNCRegressor(ridge=arguments.ridge, random_state=arguments.seed)
    x, x_new = (pd.DataFrame(values, columns=inputs) for values in (table[:, :-1], queries))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        predictions = regressor.fit(x, table[:, -1]).predict(x_new)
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
        f"Fitted {len(table) - copies:,} rows on {', '.join(inputs)} with ridge "
        f"{regressor.ridge_:.3g}. The intervals are for {covered}, at level {arguments.level:g}."
    )
    return 0


def _read_tables(
    arguments: argparse.Namespace,
) -> tuple[list[str], "np.ndarray", "Sheet", "np.ndarray"]:
    """Return the inputs' names, the training table with the target last, and what to predict."""
    from ntkvar.config.regressor import MAX_ROWS
    from ntkvar.data.spreadsheet.sheet import Sheet, read_numbers
    from ntkvar.data.spreadsheet.summaries import find_summary
    from ntkvar.data.spreadsheet.text import name_key

    read = partial(Sheet.read, encoding=arguments.encoding, delimiter=arguments.delimiter)
    no_inputs = [arguments.target, *arguments.ignore]
    train = read(arguments.train, no_inputs, max_rows=MAX_ROWS)
    taken = {train.position(name) for name in no_inputs}
    # In a fixed order, so that the order of the columns does not even change the rounding.
    others = sorted((n for n in train.names if train.position(n) not in taken), key=name_key)
    inputs = [name for name in others if not train.is_text(name)]
    for name in others:
        if name not in inputs:
            _note(f"Leaving out the column '{name}', which holds no numbers.")
    if not inputs:
        raise InputError(f"{arguments.train} has no numbers to predict '{arguments.target}' from.")
    columns = [*inputs, arguments.target]
    try:
        new = read(arguments.predict, inputs, max_rows=MAX_PREDICTED_ROWS)
    except InputError:
        train.readings(columns, arguments.decimal)  # The cause may lie here: a date among them.
        raise
    table, queries = read_numbers([(train, columns), (new, inputs)], arguments.decimal)
    if (at := find_summary(table)) is not None:
        raise train.error(
            train.body[at],
            "its numbers are the sums or means of other rows. Delete it and any like it or, if "
            "it is an observation, move it to another place in the table.",
        )
    return inputs, table, new, queries


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"no encoding is named '{name}'") from None


def _ridge(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text  # the regressor accepts "auto", and names the fault in anything else


def _note(text: str) -> None:
    print(text, file=sys.stderr)
