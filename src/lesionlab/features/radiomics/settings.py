"""What to measure, and how the image is prepared for it. The steps run in the order of these fields."""

from __future__ import annotations

from typing import Annotated, Literal, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from lesionlab.core.errors import suggest
from lesionlab.core.options import Options
from lesionlab.features.radiomics.catalogue import Family, all_features
from lesionlab.imaging.binning import Binning
from lesionlab.imaging.filters.kinds import Filter
from lesionlab.imaging.resample import Interpolation

Modality = Literal["auto", "mr", "ct", "pet", "map", "photo", "other"]
Aggregation = Literal["2d", "2d_merged", "2.5d", "2.5d_merged", "3d", "3d_merged"]
ItkInterpolation = Literal[
    "gaussian", "label_gaussian", "hamming_sinc", "cosine_sinc", "welch_sinc", "lanczos_sinc", "blackman_sinc"
]
Length = Annotated[float, Field(ge=0)]
Depth = Annotated[float, Field(gt=0, le=200)]

MAX_DISTANCE = 10
Distance = Annotated[int, Field(ge=1, le=MAX_DISTANCE)]


class Normalisation(Options):
    """Z-scores by the `body` outside the lesion or by the whole `image`, cut at `clip`, times `scale`."""

    method: Literal["auto", "none", "body", "image"] = "none"
    scale: float = Field(default=1.0, gt=0)
    clip: float | None = Field(default=None, gt=0)


class Resampling(Options):
    """`spacing` is in mm: along a row, down a column and across slices. A 0 keeps that axis as it is."""

    spacing: Literal["auto"] | tuple[Length, Length, Length] = (0.0, 0.0, 0.0)
    interpolation: Interpolation | ItkInterpolation = "linear"
    mask_interpolation: Literal["nearest", "linear"] = "linear"
    round_values: bool = False

    @field_validator("spacing", mode="before")
    @classmethod
    def _spread_one_number(cls, spacing: object) -> object:
        sides = (spacing,) * 3 if isinstance(spacing, int | float) else spacing
        is_three = isinstance(sides, list | tuple) and len(sides) == 3
        if sides != "auto" and not is_three:
            raise ValueError("Give one number, or three such as [1, 1, 0], where 0 keeps that axis as it is.")
        return sides


class Resegmentation(Options):
    """Limits on the intensities that are measured. Shape keeps the whole region, unless `shape` is set.

    `low` and `high` are intensities, shares of the region's maximum, or standard deviations from its mean.
    Then whatever lies over `outliers` standard deviations from the mean of the rest is dropped too.
    """

    low: float | None = None
    high: float | None = None
    unit: Literal["absolute", "relative", "sigma"] = "absolute"
    outliers: float | None = Field(default=None, gt=0)
    shape: bool = False

    @model_validator(mode="after")
    def _check_order(self) -> Resegmentation:
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError("'low' must not be above 'high'.")
        return self


class Texture(Options):
    """How texture matrices are built and combined. `weighting` applies where directions are merged."""

    aggregations: Literal["auto"] | Annotated[tuple[Aggregation, ...], Field(min_length=1)] = ("3d",)
    distances: tuple[Distance, ...] = Field(default=(1,), min_length=1)
    symmetric: bool = True
    weighting: Literal["none", "manhattan", "euclidean", "infinity"] = "none"
    dependence_tolerance: int = Field(default=0, ge=0)


class Rim(Options):
    """How far from the lesion each shell around it ends: in mm, and in pixels for files with no spacing.

    `surface` adds the lesion's distance from the body's surface. Photographs show none, and never get it.
    """

    depths: tuple[Depth, ...] = Field(default=(), max_length=10)
    pixel_depths: tuple[Depth, ...] = ()
    surface: bool = False

    @model_validator(mode="after")
    def _check_depths(self) -> Rim:
        for depths in (self.depths, self.pixel_depths):
            if list(depths) != sorted(set(depths)):
                raise ValueError("Rim depths must increase.")
        return self

    def depths_in(self, unit: str) -> tuple[float, ...]:
        """Where the two lists differ in length, `depths` rules, and its numbers are taken as pixels."""
        fits = unit == "pixel" and len(self.pixel_depths) == len(self.depths)
        return self.pixel_depths if fits else self.depths


class PyRadiomics(Options):
    """Settings that only PyRadiomics has. With this table present, its conventions replace IBSI's.

    Its columns depend on whether the files hold pictures or volumes, which is what `dimensions` says.
    """

    dimensions: Literal["auto", 2, 3] = "auto"
    slice_axis: Literal[0, 1, 2] = 0
    pad_distance: int = Field(default=5, ge=0)
    pre_crop: bool = False
    minimum_dimensions: int = Field(default=2, ge=1, le=3)
    minimum_size: int = Field(default=0, ge=0)
    label: int | None = Field(default=None, ge=1)


class Maps(Options):
    """A map's window reaches `radius` voxels each way, and `masked` keeps it in the region."""

    radius: int = Field(default=1, ge=1, le=10)
    masked: bool = True
    background: float | Literal["nan"] = "nan"


class RadiomicsSettings(Options):
    """The defaults measure the image as it is. `features` narrows each family that it names."""

    modality: Modality = "auto"
    orientation: Literal["patient", "file"] = "patient"
    region: Literal["auto", "whole", "largest_slice", "largest_axial_slice"] = "whole"
    bias_correction: bool = False
    normalisation: Normalisation = Normalisation()
    resampling: Resampling = Resampling()
    resegmentation: Resegmentation = Resegmentation()
    original: bool = True
    filters: tuple[Filter, ...] = ()
    binning: Binning = Binning(count=64)
    ivh_binning: Binning | None = None
    energy_shift: float = 0.0
    texture: Texture = Texture()
    families: tuple[Family, ...] = ("shape", "firstorder", "glcm", "glrlm", "glszm", "ngtdm", "gldm")
    features: tuple[str, ...] = ()
    rim: Rim = Rim()
    naming: Literal["lesionlab", "ibsi", "pyradiomics"] = "lesionlab"
    pyradiomics: PyRadiomics | None = None
    maps: Maps = Maps()

    @property
    def measures_surface(self) -> bool:
        return self.rim.surface and self.modality != "photo"

    @field_validator("modality", mode="before")
    @classmethod
    def _accept_usual_spellings(cls, modality: object) -> object:
        spelling = str(modality).lower()
        return {"mri": "mr", "pt": "pet", "adc": "map", "us": "other"}.get(spelling, spelling)

    @field_validator("families", "features", mode="before")
    @classmethod
    def _refuse_unknown_names(cls, names: object, info: ValidationInfo) -> object:
        is_family = info.field_name == "families"
        for name in names if isinstance(names, list | tuple) else ():
            known = get_args(Family) if is_family else [feature.key for feature in all_features()]
            if name not in known:
                kind = "a family of features" if is_family else "a feature"
                raise ValueError(f"'{name}' is not {kind}. {suggest(str(name), known)}")
        return names

    @model_validator(mode="after")
    def _check_combination(self) -> RadiomicsSettings:
        for key in self.features:
            if key.partition("_")[0] not in self.families:
                raise ValueError(f"'{key}' needs '{key.partition('_')[0]}' among the families.")
        if self.pyradiomics is None and self.resampling.interpolation in get_args(ItkInterpolation):
            raise ValueError(
                f"Interpolation '{self.resampling.interpolation}' needs PyRadiomics' conventions."
            )
        return self
