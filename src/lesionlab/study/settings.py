"""Everything that decides a study's results."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, field_validator

from lesionlab.core.errors import suggest
from lesionlab.core.images import Unit
from lesionlab.core.options import Options
from lesionlab.evaluation.arms import ModelOptions
from lesionlab.features.colour import ColourSettings
from lesionlab.features.embedding import EmbeddingSettings
from lesionlab.features.outline import OutlineSettings
from lesionlab.features.photo_scale import PictureScale
from lesionlab.features.radiomics.settings import RadiomicsSettings
from lesionlab.io.cohort_options import CohortOptions

FeatureSet = Literal["radiomics", "outline", "colour", "embedding"]
ImageKind = Literal["scan", "grey picture", "photograph", "mask"]


class FeatureSettings(Options):
    """How one sequence is measured. What is left open here is fixed from the images, without labels."""

    kind: ImageKind | None = None
    unit: Unit | None = None
    sets: tuple[FeatureSet, ...] = ()
    segmenter: str = "auto"
    scale: Literal["auto", "none"] | PictureScale = "auto"
    radiomics: RadiomicsSettings = Field(default_factory=RadiomicsSettings)
    outline: OutlineSettings = Field(default_factory=OutlineSettings)
    colour: ColourSettings = Field(default_factory=ColourSettings)
    embedding: EmbeddingSettings = Field(default_factory=EmbeddingSettings)

    def with_files(self, segmenter: Callable[[str], str], network: Callable[[str], str]) -> FeatureSettings:
        """A copy in which the two settings that may be paths have gone through these functions."""
        embedding = self.embedding.model_copy(update={"model": network(self.embedding.model)})
        return self.model_copy(update={"segmenter": segmenter(self.segmenter), "embedding": embedding})

    def without_paths(self) -> FeatureSettings:
        def name(setting: str) -> str:
            return Path(setting).name if Path(setting).is_absolute() else setting

        return self.with_files(name, name)

    @field_validator("sets", mode="before")
    @classmethod
    def _in_a_fixed_order(cls, sets: object) -> object:
        if not isinstance(sets, list | tuple):
            return sets
        names = [str(name).lower().replace("color", "colour") for name in sets]
        for name in set(names) - set(get_args(FeatureSet)):
            raise ValueError(f"'{name}' is not a set of features. {suggest(name, get_args(FeatureSet))}")
        return [name for name in get_args(FeatureSet) if name in names]


class Validation(Options):
    models: tuple[str, ...] = ("auto",)
    folds: Annotated[int, Field(ge=2)] = 5
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    inner_folds: Annotated[int, Field(ge=2)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class ReviewOptions(Options):
    """`checks` covers the confounders and the features' importance.

    `coverage` is the prediction sets' aim.
    """

    checks: bool = True
    coverage: Annotated[float, Field(ge=0.5, lt=1)] = 0.9


class Resolved(Options):
    """Marks settings as complete, so that no preset is laid under them."""

    format: int
    version: str
    preset: str


class StudySettings(Options):
    """`features` serves every sequence that has no entry in `sequences`."""

    cohort: str | None = None
    title: str | None = None
    preset: str = "standard"
    positive: str | None = None
    second_mask: str | None = None
    table: CohortOptions = Field(default_factory=CohortOptions)
    validation: Validation = Field(default_factory=Validation)
    model: ModelOptions = Field(default_factory=ModelOptions)
    review: ReviewOptions = Field(default_factory=ReviewOptions)
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    sequences: dict[str, FeatureSettings] = Field(default_factory=dict)
    resolved: Resolved | None = None

    def of(self, sequence: str) -> FeatureSettings:
        return self.sequences.get(sequence, self.features)

    @property
    def plans(self) -> dict[str, FeatureSettings]:
        return self.sequences or {"": self.features}

    @property
    def is_planned(self) -> bool:
        """Whether these say how images are measured, as a run on someone else's feature table does not."""
        return all(plan.kind for plan in self.plans.values())

    def without_paths(self) -> StudySettings:
        table = self.table.model_copy(update={"image": None, "mask": None})
        public = self.with_plans({name: plan.without_paths() for name, plan in self.plans.items()})
        return public.model_copy(update={"cohort": None, "second_mask": None, "table": table})

    def with_plans(self, plans: dict[str, FeatureSettings]) -> StudySettings:
        sequences = {name: plan for name, plan in plans.items() if name}
        return self.model_copy(update={"features": plans.get("", self.features), "sequences": sequences})
