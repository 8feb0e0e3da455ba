"""The contact sheet: every made mask on its photograph, the least certain first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lesionlab.core.images import Image, Mask
from lesionlab.report.page import Block, Gallery, Notice, Page, Section, Text, Tiles, write_page
from lesionlab.report.pictures import overlay

SHEET = "contact_sheet.html"
_PICTURES_A_PAGE = 400
_HOW_TO_CORRECT = (
    "To correct a mask, open its PNG in this folder in any picture editor, paint the lesion white and all "
    "else black, and save it under the same name. Where no lesion was found, you may add such a file. Then "
    "give the same command again: your files are used, and never replaced."
)


@dataclass(frozen=True)
class Thumbnail:
    """`picture` is a JPEG, so that a large cohort's sheet fits in memory."""

    caption: str
    picture: bytes


def thumbnail(caption: str, image: Image, mask: Mask | None) -> Thumbnail:
    return Thumbnail(caption, overlay(image, mask, 220))


def write_contact_sheet(
    folder: Path, thumbnails: Sequence[Thumbnail], figures: Sequence[tuple[str, str, str]]
) -> Path:
    """Write the pictures in the order given, on as many pages as they need."""
    starts = range(0, max(len(thumbnails), 1), _PICTURES_A_PAGE)
    names = [SHEET, *(f"contact_sheet_{number + 1}.html" for number in range(1, len(starts)))]
    for old in folder.glob("contact_sheet_[0-9]*.html"):
        old.unlink()
    for number, start in enumerate(starts):
        shown = thumbnails[start : start + _PICTURES_A_PAGE]
        pictures = [(each.caption, each.picture) for each in shown]
        blocks: list[Block] = [
            Gallery("Confidence runs from 0 to 1, and only ranks the masks.", pictures, 190)
        ]
        if number + 1 < len(names):
            blocks.append(Notice(f"The sheet goes on in {names[number + 1]}, in this folder.", "note"))
        subtitle = f"Page {number + 1} of {len(names)}" if len(names) > 1 else ""
        sections = [Section("The least certain first", blocks)]
        page = Page("Contact sheet", subtitle, [Tiles(figures), Text(_HOW_TO_CORRECT)], sections)
        write_page(page, folder, names[number])
    return folder / SHEET
