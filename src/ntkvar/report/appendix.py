"""The files that gather a whole output folder: the comparison, the claims, HTML and LaTeX."""

from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ntkvar.plot.style import save_figure
from ntkvar.report.agreement import agreement_figure
from ntkvar.report.claims import gather_claims, outcomes
from ntkvar.report.comparison import compare
from ntkvar.report.document import document_parts
from ntkvar.report.escaping import html, latex
from ntkvar.report.glossary import CELL_KEY, JUDGEMENTS, KEY, NAMES
from ntkvar.report.origins import list_origins
from ntkvar.report.overview import PAPER, PNC_PAPER, answer, count_table, summary
from ntkvar.report.page import embed, page_sections
from ntkvar.results.frames import write_csv
from ntkvar.results.record import Record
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
    """Write `comparison.*`, `claims.csv`, `appendix.html` and `.tex` from `folder`'s outputs."""
    comparison, claims = compare(folder, records), outcomes(folder, records.values())
    sections = page_sections(folder, records.values(), comparison)
    parts = document_parts(folder, records.values(), comparison)
    picture, picture_caption = agreement_figure(comparison)
    shared = {
        # A folder of users' own experiments has nothing to say of the paper.
        "of_paper": any(record.setting for record in records.values()),
        "paper": PAPER,
        "pnc_paper": PNC_PAPER,
        "answer": answer(comparison, claims),
        "summary": summary(folder, comparison, claims),
        "picture_caption": picture_caption,
        "claims": claims,
        "total": len(comparison),
        "counts": count_table(comparison),
        "key": KEY,
        "cell_key": CELL_KEY,
        "names": NAMES,
        "judgements": JUDGEMENTS,
        "commits": list_origins(folder, records.values()),
        "has_stand_ins": any(record.has_stand_ins for record in records.values()),
    }
    save_figure(picture, folder / "comparison")
    image = embed(folder / "comparison.png")
    page = _HTML.get_template("appendix.html").render(shared, sections=sections, picture=image)
    document = _LATEX.get_template("appendix.tex").render(shared, parts=parts)
    write_csv(folder / "comparison.csv", comparison)
    write_csv(folder / "claims.csv", gather_claims(records.values()))
    write_text(folder / "appendix.html", page)
    write_text(folder / "appendix.tex", document)
