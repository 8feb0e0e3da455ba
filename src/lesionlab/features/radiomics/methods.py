"""The methods that some radiomics settings imply, for a manuscript."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from lesionlab.features.radiomics.catalogue import TEXTURE_FAMILIES
from lesionlab.features.radiomics.columns import columns_for
from lesionlab.features.radiomics.settings import RadiomicsSettings

_TEXTURE = {
    "2d": "within slices, averaged over slices and directions",
    "2d_merged": "within slices, with directions merged",
    "2.5d": "within slices, with slices merged and directions averaged",
    "2.5d_merged": "within slices, with slices and directions merged",
    "3d": "in 3D, averaged over directions",
    "3d_merged": "in 3D, with directions merged",
}


def methods(settings: RadiomicsSettings, unit: str, *, is_flat: bool) -> str:
    """For settings that leave nothing to "auto". `is_flat` says that the images are pictures."""
    steps = (
        _intensities(settings, is_flat),
        _geometry(settings, unit, is_flat),
        _measurement(settings, unit, is_flat),
    )
    return " ".join(chain(*steps))


def _intensities(settings: RadiomicsSettings, is_flat: bool) -> Iterator[str]:
    regions = {"largest_slice": "on its largest slice", "largest_axial_slice": "on its largest axial slice"}
    in_slice = settings.region in regions and not is_flat
    if not is_flat:
        yield f"Each lesion was measured {regions.get(settings.region, 'whole')}."
    if settings.bias_correction:
        yield f"The bias field was corrected by N4{' in that slice' * in_slice}."
    normalisation = settings.normalisation
    if by := {"body": "the body outside the lesion", "image": "all voxels"}.get(normalisation.method):
        clipped = f", clipped at ±{normalisation.clip:g}" if normalisation.clip else ""
        scaled = f", and multiplied by {normalisation.scale:g}" if normalisation.scale != 1 else ""
        yield f"Intensities were z-scored by {by}{' in that slice' * in_slice}{clipped}{scaled}."
    else:
        yield "Intensities were not normalised."


def _geometry(settings: RadiomicsSettings, unit: str, is_flat: bool) -> Iterator[str]:
    resampling = settings.resampling
    sides: tuple[float, ...] = () if resampling.spacing == "auto" else resampling.spacing
    sides = sides[:2] if is_flat or settings.region != "whole" else sides
    # Only PyRadiomics resamples a file that has no pixel size.
    if any(sides) and (unit == "mm" or settings.pyradiomics):
        lengths = " × ".join(f"{side:g}" for side in sides if side)
        kept = "" if all(sides) else ", keeping the other axes,"
        yield (
            f"Images were resampled to {lengths} {_plural(unit)}{kept} by {resampling.interpolation} "
            "interpolation."
        )
    elif unit == "mm":
        yield "Images were not resampled."
    if limits := settings.resegmentation.model_dump(exclude_defaults=True):
        yield f"Regions were re-segmented ({', '.join(f'{key} {value}' for key, value in limits.items())})."


def _plural(unit: str) -> str:
    return "mm" if unit == "mm" else "pixels"


def _measurement(settings: RadiomicsSettings, unit: str, is_flat: bool) -> Iterator[str]:
    binning = settings.binning
    bins = f"{binning.count} bins" if binning.width is None else f"bins of width {binning.width:g}"
    columns = columns_for(settings)
    measured = dict.fromkeys(block.family for block in (*columns.unfiltered, *columns.per_image))
    families = (name.upper() if name in TEXTURE_FAMILIES else name for name in measured)
    yield f"We computed {', '.join(families).replace('firstorder', 'first-order')} features, with {bins}."
    ways = " and ".join(_TEXTURE.get(each, each) for each in settings.texture.aggregations)
    if is_flat or settings.region != "whole":
        is_merged = "merged" in settings.texture.aggregations[0]
        ways = f"in 2D, with directions {'merged' if is_merged else 'averaged'}"
    if any(name in TEXTURE_FAMILIES for name in measured):
        yield f"Texture was computed {ways}."
    if settings.filters:
        kinds = dict.fromkeys(each.model_dump()["kind"] for each in settings.filters)
        yield f"Features were also computed on filtered images ({', '.join(kinds)})."
    if depths := settings.rim.depths_in(unit):
        ends = ", ".join(f"{depth:g}" for depth in depths)
        yield (
            f"The lesion's core and edge were compared with rings of tissue ending {ends} "
            f"{_plural(unit)} beyond it."
        )
    if settings.pyradiomics:
        yield "PyRadiomics' conventions were followed."
