"""The `map` job: voxel-wise feature maps of one lesion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lesionlab.core.errors import InputError, suggest
from lesionlab.core.images import Image, Mask
from lesionlab.core.progress import track
from lesionlab.core.text import split_names
from lesionlab.features.radiomics.catalogue import features_of
from lesionlab.features.radiomics.maps import MAPPABLE_FAMILIES, FeatureMaps, feature_maps
from lesionlab.features.radiomics.settings import RadiomicsSettings
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask
from lesionlab.study.measure import configured

PREVIEW = "preview.png"
_MAPPABLE = (*MAPPABLE_FAMILIES, *(f.key for family in MAPPABLE_FAMILIES for f in features_of(family)))
_USUAL_FAMILIES = ("firstorder", "glcm")


def map_features(
    image: Image | np.ndarray | str | Path,
    mask: Mask | np.ndarray | str | Path,
    out: str | Path | None = None,
    *,
    features: str | Sequence[str] | None = None,
    radius: int | None = None,
    preset: str | None = None,
    settings: str | Path | Mapping[str, Any] | None = None,
    modality: str | None = None,
    series: Sequence[str] | None = None,
    volume: int | None = None,
    segment: str | int | None = None,
    spacing: str | float | Sequence[float] | None = None,
    overwrite: bool = False,
) -> FeatureMaps:
    """Give each voxel of the lesion the features of the window around it. `maps[name]` is an image.

    `features` names families or features, such as "glcm" or "glcm_contrast". With no preset or settings,
    the image is measured as it is, for first order and GLCM. `out` gets `<feature>.nii.gz` and a preview.
    """
    is_plain = preset is None and settings is None
    study = configured("native" if is_plain else preset, settings, modality=modality, spacing=spacing)
    chosen = _narrowed(
        study.features.radiomics, features or (_USUAL_FAMILIES if settings is None else ()), radius
    )
    series, volume = tuple(series or study.table.series), study.table.volume if volume is None else volume
    picture = read_image(image, spacing=study.table.spacing, series=series, volume=volume)
    segment = study.table.segment if segment is None else str(segment)
    region = read_mask(mask, like=picture, segment=segment, spacing=study.table.spacing)
    maps = feature_maps(picture, region, chosen)
    if out is not None:
        inputs = [Path(source) for source in (image, mask) if isinstance(source, str | Path)]
        _write(maps, picture, region, Path(out), inputs, overwrite)
    return maps


def _narrowed(
    settings: RadiomicsSettings, wanted: str | Sequence[str], radius: int | None
) -> RadiomicsSettings:
    changes: dict[str, Any] = {}
    if radius is not None:
        changes["maps"] = settings.maps.parse(settings.maps.model_dump() | {"radius": radius})
    names = [name.lower() for name in split_names(wanted)]
    for name in names:
        if name not in _MAPPABLE:
            raise InputError(
                f"'{name}' is not a feature that can be mapped.", suggest(name, _MAPPABLE), kind="bad-setting"
            )
    if names:
        changes["families"] = tuple(dict.fromkeys(name.partition("_")[0] for name in names))
        changes["features"] = tuple(name for name in names if name.partition("_")[0] not in names)
    return settings.model_copy(update=changes)


def _write(
    maps: FeatureMaps, image: Image, mask: Mask, out: Path, inputs: list[Path], overwrite: bool
) -> None:
    from lesionlab.io.write import refuse_overwrite
    from lesionlab.io.write_images import write_image
    from lesionlab.report.maps import write_preview
    from lesionlab.study.output import locked, refuse_occupied

    files = {name: f"{name}.nii.gz" for name in maps.names}
    refuse_overwrite([out / file for file in (PREVIEW, *files.values())], inputs)
    with locked(out):
        if not overwrite:
            taken = [file for file in (PREVIEW, *files.values()) if (out / file).exists()]
            refuse_occupied(out, taken[:3])
        for name, file in track(files.items(), len(files), "Writing maps"):
            write_image(maps[name].data, image.grid, out / file)
        write_preview(maps, image, mask, out / PREVIEW)
