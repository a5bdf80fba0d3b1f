"""The files that gather a whole output folder: the comparison, the claims, HTML and LaTeX."""

from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ntkvar.report.claims import gather_claims
from ntkvar.report.comparison import TOLERANCE_RULE, compare, count_verdicts, summarise
from ntkvar.report.document import document_parts
from ntkvar.report.escaping import html, latex
from ntkvar.report.frames import write_csv
from ntkvar.report.origins import list_origins
from ntkvar.report.page import page_sections
from ntkvar.report.record import Record
from ntkvar.storage import write_text

_HTML = Environment(
    loader=PackageLoader("ntkvar.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
# Jinja's own delimiters are everyday LaTeX.
_LATEX = _HTML.overlay("<%", "%>", "<<", ">>", "<#", "#>", autoescape=False)
_HTML.filters["html"], _LATEX.filters["latex"] = html, latex


def write_appendix(folder: Path, records: Mapping[str, Record]) -> None:
    """Write `comparison.csv`, `claims.csv`, `appendix.html` and `.tex` from `folder`'s outputs."""
    comparison, claims = compare(folder, records), gather_claims(records.values())
    verdicts = {
        "total": len(comparison),
        "summary": summarise(comparison),
        "counts": count_verdicts(comparison),
        "tolerance_rule": TOLERANCE_RULE,
        "claims": claims.to_dict("records"),
        "commits": list_origins(folder, records.values()),
        "has_stand_ins": any(record.setting == "stand-in" for record in records.values()),
    }
    sections = page_sections(folder, records.values(), comparison)
    page = _HTML.get_template("appendix.html").render(verdicts, sections=sections)
    parts = document_parts(folder, records.values())
    document = _LATEX.get_template("appendix.tex").render(verdicts, parts=parts)
    write_csv(folder / "comparison.csv", comparison)
    write_csv(folder / "claims.csv", claims)
    write_text(folder / "appendix.html", page)
    write_text(folder / "appendix.tex", document)
