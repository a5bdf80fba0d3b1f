"""Goes once the workflow calls `pipeline.page.write_page`."""

from pathlib import Path

from ntkvar.report import pdf

missing_tex = pdf.missing_tex


def why_left_out(folder: Path) -> str:
    """Return the line that a run without TeX prints."""
    return pdf.why_left_out()


def typeset(folder: Path) -> None:
    """Write the PDF."""
    pdf.typeset(folder / "appendix.tex", folder.glob("[!.]*.pdf"))
