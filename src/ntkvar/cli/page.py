"""Rebuild comparison.csv, claims.csv and appendix.html, .tex and .pdf from whatever an output
folder holds. The PDF needs pdflatex, and is left out without it."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="such as paper_outputs/cpu")


def run(arguments: argparse.Namespace) -> int:
    """Write the files, and return the exit status."""
    from ntkvar.pipeline.page import write_page

    print(*write_page(arguments.folder), sep="\n")
    return 0
