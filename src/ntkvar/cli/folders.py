"""The commands that work on output folders: `ntkvar diff`, `ntkvar merge` and `ntkvar page`."""

import argparse
import textwrap
from itertools import groupby
from pathlib import Path

from ntkvar.errors import InputError

LINES_A_FILE = 5
LINE_WIDTH = 100


def add_diff_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `ntkvar diff`."""
    parser.description = (
        "Compare a run with the paper: exit 1 if a cell at the paper's settings or at full size is "
        "outside its tolerance, and 2 if there is no such cell. Or compare two runs: exit 1 if "
        "they disagree."
    )
    parser.set_defaults(run=run_diff)
    parser.add_argument("folder", type=Path, metavar="DIR", help="such as paper_outputs/cpu")
    parser.add_argument("other", type=Path, nargs="?", metavar="OTHER_DIR", help="another run")
    parser.add_argument("--exact", action="store_true", help="two runs must agree in every byte")
    parser.add_argument(
        "--all", action="store_true", help="list reduced cells too, or every disagreement"
    )


def run_diff(arguments: argparse.Namespace) -> int:
    """Print the differences, and return the exit status."""
    if arguments.other:
        return _against_run(arguments.folder, arguments.other, arguments.exact, arguments.all)
    if arguments.exact:
        raise InputError("--exact compares two runs, so it needs OTHER_DIR.")
    return _against_paper(arguments.folder, arguments.all)


def _against_paper(folder: Path, in_full: bool) -> int:
    from ntkvar.report.comparison import COUNTING, compare
    from ntkvar.report.overview import statuses
    from ntkvar.results.folder import load_records, read_failures

    records = load_records(folder)
    comparison = compare(folder, records)
    for status in statuses(folder, records, comparison):
        line = f"{status.title + ':':<9} {status.ran} {status.agreement}"
        print(textwrap.fill(line, LINE_WIDTH, subsequent_indent=" " * 10))
    for name, error in read_failures(folder).items():
        print(f"\nThe last run of {name} failed, so any result of it here is older: {error}")
    counts = comparison["counted_as"].isin(COUNTING)
    outside = comparison["verdict"] == "outside"
    listed = {"at the paper's settings or at full size": comparison[outside & counts]}
    if in_full:
        listed["but reduced"] = comparison[outside & ~counts]
    for words, cells in listed.items():
        if len(cells):
            shown = cells.drop(columns=["setting", "verdict"]).sort_values(
                "role", ascending=False, kind="stable"
            )
            print(f"\nOutside their tolerance, {words}:")
            print(shown.to_string(index=False, float_format="{:.4g}".format, na_rep=""))
    if not in_full and (outside & ~counts).any():
        print("\nTo list the reduced cells that are outside too, add --all.")
    if not counts.any():
        print(f"\nNo cell in {folder} ran at the paper's settings.")
        return 2
    return int((outside & counts).any())


def _against_run(one: Path, other: Path, exact: bool, in_full: bool) -> int:
    from ntkvar.report.diff import compare_runs

    found = compare_runs(one, other)
    total = len(found.identical) + len(found.changed)
    print(f"{len(found.identical)} of {total} files are the same bytes.")
    if not found.changed:
        return 0
    if exact or in_full:
        print(f"These are not: {', '.join(found.changed)}")
    for words, tallies in (("table cells", found.cells), ("numbers in CSV files", found.numbers)):
        agreeing, shared = (
            sum(getattr(t, n) for t in tallies.values()) for n in ("agreeing", "shared")
        )
        print(f"\n{agreeing:,} of the {shared:,} {words} that both runs have agree.")
        for name, tally in tallies.items():
            if tallies is found.cells or tally.agreeing < tally.shared:
                print(f"  {name}: {tally.agreeing:,} of {tally.shared:,}")
    print(
        "\nThe runs disagree:" if found.disagreements else "\nEvery number is within its tolerance."
    )
    for _, group in groupby(found.disagreements, key=lambda pair: pair[0]):
        lines = [line for _, line in group]
        kept = lines if in_full else lines[:LINES_A_FILE]
        more = [f"and {len(lines) - len(kept):,} more, which --all lists"] * (kept != lines)
        print(*(f"  {line}" for line in kept + more), sep="\n")
    return int(exact or bool(found.disagreements))


def add_merge_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `ntkvar merge`."""
    parser.description = (
        "Gather one record from several output folders: for each row of a table, curve of a figure "
        "or study, the run that is nearest to the paper's settings. Of equal runs, the last DIR's "
        "is taken."
    )
    parser.set_defaults(run=run_merge)
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder, or one of the DIRs")
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="DIR", help="such as paper_outputs/cpu"
    )
    parser.add_argument(
        "--leave-out",
        action="append",
        default=[],
        metavar="NAME[:ROWS]",
        help="an experiment, or some rows or one curve of it, such as table7 or table4:gd,gd-c; "
        "may be repeated",
    )


def run_merge(arguments: argparse.Namespace) -> int:
    """Merge, write the page, and say what came from where."""
    from ntkvar.pipeline.merge import merge_folders

    print(*merge_folders(arguments.out, arguments.folders, arguments.leave_out), sep="\n")
    return 0


def add_page_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `ntkvar page`."""
    parser.description = (
        "Rebuild comparison.csv, claims.csv and appendix.html, .tex and .pdf from whatever an "
        "output folder holds. The PDF needs pdflatex, and is left out without it."
    )
    parser.set_defaults(run=run_page)
    parser.add_argument("folder", type=Path, metavar="DIR", help="such as paper_outputs/cpu")


def run_page(arguments: argparse.Namespace) -> int:
    """Write the files, and return the exit status."""
    from ntkvar.pipeline.page import write_page

    print(*write_page(arguments.folder), sep="\n")
    return 0
