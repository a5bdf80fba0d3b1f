"""Rebuild comparison.csv, claims.csv and appendix.html, .tex and .pdf from whatever an output
folder holds. The PDF needs pdflatex, and is left out without it."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="such as paper_outputs/cpu")


def run(arguments: argparse.Namespace) -> int:
    """Write the files, and return the exit status."""
    print(*write_page(arguments.folder), sep="\n")
    return 0


def write_page(folder: Path) -> list[Path]:
    """Write the files, and return those to open.

    They are printed only afterwards, so that a closed pipe cannot leave a stale PDF.
    """
    from ntkvar.report.appendix import write_appendix
    from ntkvar.report.typeset import missing_tex, typeset, why_left_out
    from ntkvar.results.folder import load_records

    write_appendix(folder, load_records(folder))
    if missing_tex():
        print(why_left_out(folder), file=sys.stderr)
        return [folder / "appendix.html"]
    typeset(folder)
    return [folder / "appendix.html", folder / "appendix.pdf"]
