"""The segments that a mask file holds, and the user's choice among them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lesionlab.core.errors import Finding, InputError, empty_mask
from lesionlab.core.images import Grid
from lesionlab.core.text import listed
from lesionlab.io.pieces import piece_sizes, take_piece

UNION_WORDS = ("union", "all")
_PIECE = re.compile(r"(?:(?P<segment>.*):)?\s*(?P<piece>largest|each|piece\s*(?P<number>\d+))", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Segment:
    """One label, segment or structure. `draw` makes its boolean array, or is None if it is empty."""

    number: int
    name: str
    draw: Callable[[], np.ndarray] | None

    def __str__(self) -> str:
        return " ".join(
            filter(None, (str(self.number), self.name and f"'{self.name}'", "" if self.draw else "(empty)"))
        )


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A mask file's segments, on one grid. `is_vouched` if DICOM identifiers tie that grid to the image."""

    segments: tuple[Segment, ...]
    grid: Grid
    findings: tuple[Finding, ...] = ()
    is_vouched: bool = False

    @property
    def drawn(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.draw]


def split_choice(choice: str) -> tuple[str, str]:
    """`tumour:largest` as ("tumour", "largest"). The piece is "", "each", "largest" or a number."""
    match = _PIECE.fullmatch(choice.strip())
    if not match:
        return choice.strip(), ""
    return (match["segment"] or "").strip(), match["number"] or match["piece"].lower()


def select_region(segmentation: Segmentation, choice: str) -> np.ndarray:
    """The region that `choice` names: a name or number, several joined by `+`, `union`, or a piece of one."""
    names, piece = (choice, "") if _named(segmentation.segments, choice) else split_choice(choice)
    if piece == "each":
        fix = "Use it on a cohort table, or choose one segment here."
        raise InputError("'each' makes one case of every segment, so it gives no single mask.", fix)
    chosen = choose_segments(segmentation, names)
    regions = [segment.draw() for segment in chosen if segment.draw]
    region = reduce(np.logical_or, regions) if regions else None
    if region is None or not region.any():
        raise empty_mask(f"Segment {_listed(chosen)} is empty.") if names else empty_mask()
    if not piece:
        return region
    rank, count = 1 if piece == "largest" else int(piece), len(piece_sizes(region))
    if not 1 <= rank <= count:
        raise InputError(
            f"The mask has no piece {rank}.", f"Choose from 1 to {count}.", kind="unknown-segment"
        )
    return take_piece(region, segmentation.grid, rank - 1)


def choose_segments(segmentation: Segmentation, names: str) -> list[Segment]:
    segments, drawn = segmentation.segments, segmentation.drawn
    if not drawn:
        named = [segment for segment in segments if segment.name]
        raise empty_mask(f"The mask is empty: {_listed(named)}.") if named else empty_mask()
    if not names and len(drawn) > 1:
        raise InputError(
            f"The mask holds {len(drawn)} segments: {_listed(segments)}.",
            "Choose with --segment or a use_segment column: a name or number, several joined by +, "
            "'each' or 'union'.",
            kind="several-segments",
        )
    if _named(segments, names):
        return [_find(segments, names)]
    if not names or names.lower() in UNION_WORDS:
        return drawn
    return [_find(segments, part) for part in re.split(r"[+,]", names)]


def _named(segments: Sequence[Segment], name: str) -> list[Segment]:
    exact = [segment for segment in segments if name and segment.name == name]
    return exact or [s for s in segments if name and s.name.casefold() == name.casefold()]


def _find(segments: Sequence[Segment], choice: str) -> Segment:
    """The one segment with that name or number. Of names parted by `|`, the first that the file has."""
    for name in (part.strip() for part in (choice, *choice.split("|"))):
        number = name.removeprefix("label ").removesuffix(".0")
        found = _named(segments, name) or [s for s in segments if str(s.number) == number]
        if len(found) == 1:
            return found[0]
        if found:
            problem = f"Several segments are named '{name}': {_listed(found)}."
            raise InputError(problem, "Choose by number.", kind="several-segments")
    # Pictures store "label 1" as white.
    if choice.strip() == "1" and [(segment.number, segment.name) for segment in segments] == [(255, "")]:
        return segments[0]
    problem = f"The mask has no segment '{choice.strip()}'. It holds: {_listed(segments)}."
    fix = "Choose one of these with --segment, or for this case in a use_segment column."
    raise InputError(problem, fix, kind="unknown-segment")


def _listed(segments: Sequence[Segment]) -> str:
    return listed(segments, 60)
