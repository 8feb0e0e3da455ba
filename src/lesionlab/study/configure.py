"""Lays options over a settings file over a preset, and writes settings back to a file."""

from __future__ import annotations

import tomllib
from collections.abc import Container, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import tomli_w

from lesionlab.core.errors import InputError, newer_format, suggest
from lesionlab.core.text import split_names
from lesionlab.core.version import __version__
from lesionlab.io.limits import MAX_SETTINGS_BYTES
from lesionlab.io.write import atomic
from lesionlab.study.presets import AS_CONFIGURED, preset
from lesionlab.study.settings import StudySettings

FORMAT = 1
USUAL_STABILITY = 0.75
Names = str | Sequence[str] | None


class TableOptions(TypedDict, total=False):
    """The command line's options under their own names. None means not given."""

    id: str | None
    label: str | None
    group: str | None
    site: str | None
    clinical: Names
    classes: str | None
    image: str | Path | None
    mask: str | Path | None
    series: Names
    volume: int | None
    segment: str | int | None
    spacing: str | float | Sequence[float] | None


class ExtractOptions(TableOptions, total=False):
    preset: str | None
    settings: str | Path | Mapping[str, Any] | None
    features: Names
    modality: str | None
    segmenter: str | Path | None
    embedding_model: str | Path | None


class RunOptions(ExtractOptions, total=False):
    title: str | None
    positive: str | None
    models: Names
    folds: int | None
    repeats: int | None
    seed: int | None
    trials: int | None
    epochs: int | None
    cnn_size: int | None
    search: str | None
    sensitivity: float | None
    stability: float | None
    second_mask: str | Path | None
    redundancy: float | None
    combat: bool | None
    combat_reference: str | None
    coverage: float | None
    checks: bool | None


_PLACES = {
    **{name: f"table.{name}" for name in TableOptions.__annotations__},
    **{name: f"validation.{name}" for name in ("models", "folds", "repeats", "seed")},
    **{name: f"model.{name}" for name in ("trials", "epochs", "cnn_size", "search")},
    **{
        name: f"model.{name}"
        for name in ("sensitivity", "stability", "redundancy", "combat", "combat_reference")
    },
    **{name: f"review.{name}" for name in ("coverage", "checks")},
    **{name: name for name in ("title", "positive", "second_mask")},
    "features": "features.sets",
    "segmenter": "features.segmenter",
    "embedding_model": "features.embedding.model",
    "modality": "features.radiomics.modality",
}
_LISTS = ("features", "models")
_TEXTS = (
    "positive",
    "second_mask",
    "combat_reference",
    "segment",
    "segmenter",
    "embedding_model",
    "image",
    "mask",
)
# A table of these is one choice, so it replaces the one beneath it and does not mix with it.
_WHOLE = ("binning", "ivh_binning", "scale")


def configure(options: Mapping[str, Any]) -> StudySettings:
    """Settings from `RunOptions`."""
    given = {name: value for name, value in options.items() if value is not None}
    source, named_preset = given.pop("settings", {}), given.pop("preset", None)
    file = "" if isinstance(source, Mapping) else Path(source)
    written = _read_file(Path(file)) if file else dict(source)
    overrides = _nest(given)
    StudySettings.parse(overrides)  # so that a bad option is not blamed on the file
    if "resolved" in written and "modality" in given:
        problem = "These settings are complete, and their normalisation already follows from a modality."
        raise InputError(problem, "Give --modality with the cohort table, and without this file.", file)
    values = _merge(_base(written, named_preset, file), written)
    if file and Path(file).suffix.lower() != ".toml":
        values["features"]["radiomics"] = written["features"]["radiomics"]
    if isinstance(values.get("sequences"), dict):
        values["sequences"] = {
            name: _merge(_merge(values.get("features", {}), own), overrides.get("features", {}))
            for name, own in values["sequences"].items()
        }
    values = _merge(values, overrides | ({"preset": named_preset} if named_preset else {}))
    return _with_absolute_paths(_with_implied(StudySettings.parse(values, file)), file, given)


def _with_implied(settings: StudySettings) -> StudySettings:
    """Second masks turn the stability filter on, and a reference site turns ComBat on."""
    model = settings.model
    stability = model.stability or (USUAL_STABILITY if settings.second_mask else None)
    implied = {"stability": stability, "combat": model.combat or model.combat_reference is not None}
    return settings.model_copy(update={"model": model.model_copy(update=implied)})


def _base(written: dict[str, Any], named: str | None, file: str | Path) -> dict[str, Any]:
    resolved = written.get("resolved")
    if not isinstance(resolved, dict):
        return preset(str(named or written.get("preset", "standard")).lower())
    if isinstance(resolved.get("format"), int) and resolved["format"] > FORMAT:
        raise newer_format(file)
    if named or "preset" in written:
        problem = "These settings are complete, so a preset would change nothing."
        raise InputError(problem, "Run the cohort table with the preset, or edit the settings.", file)
    return {"preset": resolved.get("preset")}


def _read_file(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise InputError("The settings file does not exist.", "Check its path.", file, "missing-file")
    if file.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError("At over 4 MB, this is no settings file.", "Check its path.", file, "too-large")
    if file.suffix.lower() in (".yaml", ".yml", ".json"):
        from lesionlab.features.radiomics.pyradiomics import from_parameter_file

        radiomics = from_parameter_file(file)
        label = radiomics.pyradiomics and radiomics.pyradiomics.label
        features = {**AS_CONFIGURED, "radiomics": radiomics.model_dump(exclude_none=True)}
        return {
            "features": features,
            "table": {"segment_column": "Label", **({"segment": str(label)} if label else {})},
        }
    if file.suffix.lower() != ".toml":
        raise InputError("Settings come as .toml, or as PyRadiomics' .yaml.", "Rename the file.", file)
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("The file is not in UTF-8.", "Save it as UTF-8.", file, "bad-setting") from None
    except tomllib.TOMLDecodeError as error:
        fix = "Put text in quotation marks, write paths with / and write numbers with a decimal point."
        raise InputError(f"This is not valid TOML: {error}.", fix, file, "bad-setting") from None


def _nest(given: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in given.items():
        if name not in _PLACES:
            fix = suggest(name, RunOptions.__annotations__)
            raise InputError(f"'{name}' is not an option.", fix, kind="bad-setting")
        *parents, key = _PLACES[name].split(".")
        place = nested
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = _as_setting(name, value)
    return nested


def _as_setting(name: str, value: Any) -> Any:
    if name in _LISTS and isinstance(value, str):
        return split_names(value)
    return str(value) if name in _TEXTS else value


def _merge(base: Any, over: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    return {**base} | {key: new if key in _WHOLE else _merge(base.get(key), new) for key, new in over.items()}


def _with_absolute_paths(settings: StudySettings, file: str | Path, given: Container[str]) -> StudySettings:
    """A path in a file is relative to that file, and one in an option to the working folder."""
    folder = Path(file).parent

    def anchored(option: str, setting: str) -> str:
        path = Path(setting) if option in given else folder / setting
        return str(path.resolve()) if setting not in ("auto", "pca-otsu") and path.exists() else setting

    plans = {
        name: plan.with_files(partial(anchored, "segmenter"), partial(anchored, "embedding_model"))
        for name, plan in {"": settings.features, **settings.sequences}.items()
    }
    cohort = settings.cohort and str(folder / settings.cohort.replace("\\", "/"))
    return settings.with_plans(plans).model_copy(update={"cohort": cohort})


def write_settings(settings: StudySettings, path: Path, *, only: Sequence[str] = ()) -> None:
    """Write complete settings, or `only` some of their tables, which `configure` reads back as they are."""
    values = settings.model_dump(mode="json", exclude_none=True, exclude={"preset"})
    values["resolved"] = {"format": FORMAT, "version": __version__, "preset": settings.preset}
    del values["features" if settings.sequences else "sequences"]
    kept = {key: value for key, value in values.items() if not only or key in (*only, "resolved")}
    with atomic(path) as temporary:
        temporary.write_text(tomli_w.dumps(kept), encoding="utf-8")
