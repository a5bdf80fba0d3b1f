"""Gather one record from several output folders: for each row of a table, curve of a figure or
study, the run that is nearest to the paper's settings. Of equal runs, the last DIR's is taken."""

import argparse
from pathlib import Path

from ntkvar.cli.page import write_page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder, or one of the DIRs")
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="DIR", help="such as paper_outputs/cpu"
    )


def run(arguments: argparse.Namespace) -> int:
    """Merge, write the page, and say what came from where."""
    from ntkvar.pipeline.merge.folders import merge_folders

    origins = merge_folders(arguments.out, arguments.folders)
    print(*origins, *write_page(arguments.out), sep="\n")
    return 0
