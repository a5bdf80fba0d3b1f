"""The sections of `appendix.html`: each table beside the paper's, and each figure."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from ntkvar.report.beside import shown_table
from ntkvar.results.folder import figure_file, paper_label
from ntkvar.results.record import Record
from ntkvar.storage import damaged_file

LINES_UNFOLDED = 15


def page_sections(
    folder: Path, records: Iterable[Record], comparison: pd.DataFrame
) -> list[dict[str, Any]]:
    """Return each record with its captioned tables and figures, as the template takes them.

    What the paper does not have beside one of its tables is `more`, which starts folded.
    """
    sections = []
    for record in records:
        exhibits: list[dict[str, Any]] = [
            {
                "stem": stem,
                "caption": caption,
                "table": table,
                "fold": len(table.lines) > LINES_UNFOLDED,
            }
            for stem, caption in record.tables.items()
            for table in [shown_table(folder / f"{stem}.csv", record, comparison)]
        ]
        exhibits += [
            {"stem": stem, "caption": caption, "image": embed(figure_file(folder, stem, "png"))}
            for stem, caption in record.figures.items()
        ]
        more = [e for e in exhibits if paper_label(record) and e["stem"] != record.name]
        sections.append(
            {"record": record, "main": [e for e in exhibits if e not in more], "more": more}
        )
    return sections


def embed(path: Path) -> str:
    """Return a PNG file as the address of an image. WebP takes half the bytes."""
    packed = io.BytesIO()
    try:
        with Image.open(path) as image:
            palette = image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    except OSError as error:
        raise damaged_file(path, error) from error
    palette.save(packed, "webp", lossless=True)
    return "data:image/webp;base64," + base64.b64encode(packed.getvalue()).decode()
