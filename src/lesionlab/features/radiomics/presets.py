"""Named settings."""

from __future__ import annotations

from lesionlab.features.radiomics.catalogue import Family, features_of
from lesionlab.features.radiomics.settings import (
    Aggregation,
    Normalisation,
    RadiomicsSettings,
    Resampling,
    Resegmentation,
    Rim,
    Texture,
)
from lesionlab.imaging.binning import Binning

_STANDARD = RadiomicsSettings(
    region="auto",
    normalisation=Normalisation(method="auto"),
    resampling=Resampling(spacing="auto", interpolation="cubic"),
    binning=Binning(count=32),
    texture=Texture(aggregations="auto"),
    rim=Rim(depths=(2, 6, 12), pixel_depths=(4, 12, 24), surface=True),
)


def _all_but(family: str, *left_out: str) -> tuple[str, ...]:
    return tuple(f.key for f in features_of(family) if f.pyradiomics_name and f.name not in left_out)


_PAROTID = RadiomicsSettings(
    region="largest_axial_slice",
    resampling=Resampling(spacing=(1, 1, 1)),
    features=(
        *_all_but("shape", "mesh_volume"),
        *_all_but("firstorder"),
        *_all_but("glszm", "high_gray_level_zone_emphasis"),
    ),
)

_IBSI_FAMILIES: tuple[Family, ...] = (
    *("shape", "morphology", "local", "firstorder", "histogram", "ivh"),
    *("glcm", "glrlm", "glszm", "gldzm", "ngtdm", "gldm"),
)
_BY_SLICE: tuple[Aggregation, ...] = ("2d", "2d_merged", "2.5d", "2.5d_merged")
_BY_VOLUME: tuple[Aggregation, ...] = ("3d", "3d_merged")


def _ibsi(
    aggregations: tuple[Aggregation, ...],
    binning: Binning,
    resampling: Resampling,
    resegmentation: Resegmentation,
    ivh_binning: Binning | None = None,
) -> RadiomicsSettings:
    return RadiomicsSettings(
        resampling=resampling,
        resegmentation=resegmentation,
        binning=binning,
        ivh_binning=ivh_binning,
        texture=Texture(aggregations=aggregations),
        families=_IBSI_FAMILIES,
        naming="ibsi",
    )


_CUBES = Resampling(spacing=(2, 2, 2), round_values=True)
_SOFT_TISSUE = Resegmentation(low=-500, high=400)

PRESETS: dict[str, RadiomicsSettings] = {
    "standard": _STANDARD,
    "native": RadiomicsSettings(),
    "parotid": _PAROTID,
    "ibsi-phantom": _ibsi(_BY_SLICE + _BY_VOLUME, Binning(width=1), Resampling(), Resegmentation()),
    "ibsi-a": _ibsi(_BY_SLICE, Binning(width=25), Resampling(), _SOFT_TISSUE),
    "ibsi-b": _ibsi(
        _BY_SLICE, Binning(count=32), Resampling(spacing=(2, 2, 0), round_values=True), _SOFT_TISSUE
    ),
    "ibsi-c": _ibsi(
        _BY_VOLUME, Binning(width=25), _CUBES, Resegmentation(low=-1000, high=400), Binning(width=2.5)
    ),
    "ibsi-d": _ibsi(_BY_VOLUME, Binning(count=32), _CUBES, Resegmentation(outliers=3)),
    "ibsi-e": _ibsi(
        _BY_VOLUME,
        Binning(count=32),
        Resampling(spacing=(2, 2, 2), interpolation="cubic", round_values=True),
        Resegmentation(low=-1000, high=400, outliers=3),
        Binning(count=1000),
    ),
}
