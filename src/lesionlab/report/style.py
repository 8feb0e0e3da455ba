"""How charts look."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#8C6D31")
GREY = "#8a94a0"

_STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#5b6672",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "lesionlab",  # the same chart gives the same bytes
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
}


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def render_svg(draw: Callable[[Figure], Any], size: tuple[float, float]) -> bytes:
    """Draw a chart in our style, leaving the settings of a user's own plots as they were."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    buffer = BytesIO()
    style: Any = {**_STYLE, "axes.prop_cycle": f"cycler(color={list(COLOURS)})"}
    with rc_context(style), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=size, layout="constrained")
        draw(figure)
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def panels(figure: Figure, count: int, columns: int = 3) -> list[Axes]:
    """`count` axes, filling rows of at most `columns`."""
    rows, columns = panel_grid(count, columns)
    return [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def panel_grid(count: int, columns: int = 3) -> tuple[int, int]:
    return -(-count // columns), min(count, columns)


def panel_size(count: int, columns: int = 3, each: tuple[float, float] = (3.3, 3.3)) -> tuple[float, float]:
    rows, columns = panel_grid(count, columns)
    return columns * each[0], rows * each[1]


def roc_axes(axes: Axes, title: str) -> None:
    """Frame a ROC plot, with the diagonal of chance."""
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal", title=title)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
