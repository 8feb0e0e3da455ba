"""The parts that every page is made of, and how a page is written.

Parts hold plain text. The template escapes all of it, so a user's text can never become markup.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lesionlab.core.version import __version__
from lesionlab.io.write import atomic, safe_name
from lesionlab.io.write_tables import write_table

if TYPE_CHECKING:
    from jinja2 import Template
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Text:
    """A paragraph. A `lead` is set large, and `code` keeps its line breaks."""

    text: str
    style: Literal["plain", "lead", "small", "code", "heading"] = "plain"


@dataclass(frozen=True)
class Notice:
    text: str
    tone: Literal["good", "note", "warning", "error"] = "warning"


@dataclass(frozen=True)
class Tiles:
    """Headline figures, each a (label, value, small print)."""

    items: Sequence[tuple[str, str, str]]


@dataclass(frozen=True, eq=False)
class Table:
    """Shown without its index, and saved whole as `tables/<name>.csv`. The page shows `most_rows` of it."""

    name: str
    caption: str
    frame: pd.DataFrame
    most_rows: int = 60


@dataclass(frozen=True)
class Chart:
    """`draw` fills an empty figure of `size` inches. It is also saved as `figures/<name>.svg`."""

    name: str
    caption: str
    draw: Callable[[Figure], Any]
    size: tuple[float, float] = (9.0, 3.4)


@dataclass(frozen=True, eq=False)
class Gallery:
    """Pictures, each a (caption, JPEG), at least `width` pixels wide on the page."""

    caption: str
    pictures: Sequence[tuple[str, bytes]]
    width: int = 170


Block = Text | Notice | Tiles | Table | Chart | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    folded: bool = False


@dataclass(frozen=True)
class Page:
    """`summary` is the first screen. Sections with no blocks are left out."""

    title: str
    subtitle: str
    summary: Sequence[Block]
    sections: Sequence[Section] = ()


def write_page(page: Page, folder: Path, name: str = "report.html") -> Path:
    """Write one self-contained page, and beside it each chart and table as a file of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    sections = [section for section in page.sections if section.blocks]
    blocks = [*page.summary, *(block for section in sections for block in section.blocks)]
    for table in (block for block in blocks if isinstance(block, Table)):
        write_table(table.frame, _beside(folder, "tables", table.name, ".csv"))
    charts = {block.name: _save_chart(block, folder) for block in blocks if isinstance(block, Chart)}
    html = _template().render(page=page, sections=sections, charts=charts, version=__version__)
    with atomic(folder / name) as temporary:
        temporary.write_text(html, encoding="utf-8")
    return folder / name


def _beside(folder: Path, kind: str, name: str, suffix: str) -> Path:
    (folder / kind).mkdir(exist_ok=True)
    return folder / kind / f"{safe_name(name)}{suffix}"


def _save_chart(chart: Chart, folder: Path) -> str:
    from lesionlab.report.style import render_svg

    svg = render_svg(chart.draw, chart.size)
    with atomic(_beside(folder, "figures", chart.name, ".svg")) as temporary:
        temporary.write_bytes(svg)
    return _data_uri("image/svg+xml", svg)


@cache
def _template() -> Template:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("lesionlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        cell=format_cell,
        split_interval=_split_interval,
        file_name=safe_name,
        jpeg=partial(_data_uri, "image/jpeg"),
        kind=lambda block: type(block).__name__,
    )
    return environment.get_template("page.html")


def format_cell(value: object) -> str:
    if value is None or pd.isna(value):
        return "–"
    if isinstance(value, float | np.floating):
        return f"{value:.3f}" if value == 0 or 1e-3 <= abs(float(value)) < 1e5 else f"{value:.2e}"
    return f"{value:,}" if isinstance(value, int | np.integer) and not isinstance(value, bool) else str(value)


def _split_interval(text: str) -> tuple[str, str]:
    """An estimate and its interval, so that a narrow column breaks between them and nowhere else."""
    match = re.fullmatch(r"(\S+) (\([\d.]+–[\d.]+\))", text)
    return (match[1], match[2]) if match else (text, "")


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode('ascii')}"
