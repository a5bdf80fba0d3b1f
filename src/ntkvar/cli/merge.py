"""Gather one record from several output folders: for each row of a table, curve of a figure or
study, the run that is nearest to the paper's settings. Of equal runs, the last DIR's is taken."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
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


def run(arguments: argparse.Namespace) -> int:
    """Merge, write the page, and say what came from where."""
    from ntkvar.pipeline.merge import merge_folders

    print(*merge_folders(arguments.out, arguments.folders, arguments.leave_out), sep="\n")
    return 0
