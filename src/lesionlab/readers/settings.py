"""What the organiser decides about a reader study."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, field_validator

from lesionlab.core.options import Options

Mode = Literal["study", "teaching"]
Design = Literal["sequential", "crossover"]
Marker = Literal["box", "none"]

CONFIDENCE_LEVELS = ("Guessing", "Unsure", "Fairly sure", "Sure", "Certain")


class Participant(Options):
    """A reader, or a trainee, who is told the true answers and so gets cases that no reader does."""

    name: str = Field(min_length=1, max_length=200)
    experience: str = Field(default="", max_length=200)
    mode: Mode = "study"


class DisplaySettings(Options):
    """How cases first appear. With `fixed`, readers can scroll through the slices and change nothing else.

    `windows` gives (level, width) by sequence; the name `""` serves every sequence without its own.
    """

    fixed: bool = False
    windows: dict[str, tuple[float, float]] = Field(default_factory=dict)
    zoom: float = Field(default=1.0, ge=1, le=16)
    marker: Marker = "box"

    @field_validator("windows")
    @classmethod
    def _need_widths(cls, windows: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        if any(width <= 0 for _, width in windows.values()):
            raise ValueError("A window's width must be above zero.")
        return windows


class ReaderStudySettings(Options):
    """`cases` and `teaching_cases` default to 30 and 10, or to as many as the run has.

    `class_names` is what readers see in place of a label such as `mel`.
    """

    title: str = Field(default="Reader study", min_length=1, max_length=200)
    instructions: str = Field(default="", max_length=10_000)
    class_names: dict[str, str] = Field(default_factory=dict)
    model: str | None = None
    cases: int | None = Field(default=None, ge=2)
    teaching_cases: int | None = Field(default=None, ge=1)
    balanced: bool = False
    design: Design = "sequential"
    washout_days: float = Field(default=28.0, ge=0, le=3650)
    show_probabilities: bool = False
    show_sets: bool = False
    display: DisplaySettings = DisplaySettings()
    seed: int = Field(default=0, ge=0)
