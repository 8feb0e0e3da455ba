"""Named sets of settings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lesionlab.core.errors import InputError, suggest

if TYPE_CHECKING:
    from lesionlab.features.radiomics.settings import RadiomicsSettings

# A published configuration says what to measure and at what scale, whatever the images are.
AS_CONFIGURED = {"sets": ["radiomics"], "scale": "none"}

_PROTOCOLS: dict[str, dict[str, Any]] = {
    "standard": {},
    "parotid": {
        "features": {"sets": ["radiomics"]},
        "validation": {"models": ["forest", "logistic"], "inner_folds": 5},
        "model": {"protocol": "parotid", "threshold": 0.5},
    },
    "melanoma": {
        "features": {"sets": ["outline"], "segmenter": "pca-otsu", "outline": {"descriptors": False}},
        "validation": {"models": ["mlp", "cnn"], "folds": 20, "inner_folds": 2},
        "model": {"protocol": "melanoma", "trials": 10, "threshold": 0.5, "template": "ISIC_0024803"},
    },
}


def radiomics_preset(name: str) -> RadiomicsSettings:
    from lesionlab.features.radiomics.presets import PRESETS

    if name not in PRESETS and name not in _PROTOCOLS:
        fix = suggest(name, {**_PROTOCOLS, **PRESETS})
        raise InputError(f"'{name}' is not a preset.", fix, kind="bad-setting")
    return PRESETS.get(name, PRESETS["standard"])


def preset(name: str) -> dict[str, Any]:
    """A preset as a settings file would spell it."""
    protocol = _PROTOCOLS.get(name, {"features": AS_CONFIGURED})
    radiomics = radiomics_preset(name).model_dump(exclude_none=True)
    return {**protocol, "preset": name, "features": {**protocol.get("features", {}), "radiomics": radiomics}}
