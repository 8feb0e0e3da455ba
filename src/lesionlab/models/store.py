"""Models on disk: JSON and plain arrays in one safetensors file. Loading runs no stored code."""

from __future__ import annotations

import dataclasses
import hashlib
import importlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from lesionlab.core.errors import InputError, newer_format, require_torch
from lesionlab.models.pipeline import Model
from lesionlab.models.trees import Trees

FORMAT = 1

# The only types that a file may name, and their modules under `lesionlab.models`.
_TYPES = {
    "AutoClassifier": "auto",
    "Blend": "blend",
    "BoostedClassifier": "boosting",
    "CNNClassifier": "nets.cnn",
    "Calibrator": "calibrator",
    "ComBat": "combat",
    "FTestSelector": "selection",
    "ForestClassifier": "forest",
    "Harmoniser": "harmoniser",
    "LogisticClassifier": "linear",
    "MLPClassifier": "nets.mlp",
    "Model": "pipeline",
    "NaiveClassifier": "base",
    "NoInput": "pipeline",
    "NoveltyDetector": "novelty",
    "OutlineAligner": "outline",
    "PixelInput": "pipeline",
    "RelevanceRidgeClassifier": "kernel",
    "Standardiser": "scaling",
    "TailTamer": "scaling",
    "TableEncoder": "encoding",
    "TableInput": "pipeline",
    "Trees": "trees",
}

Arrays = dict[str, np.ndarray]


def to_state(model: Any) -> tuple[dict[str, Any], Arrays]:
    """A fitted model or estimator, as a dictionary for JSON and the arrays that it names."""
    arrays: Arrays = {}
    description = _encode(model, arrays)
    return {"format": FORMAT, "model": description, "checksum": _checksum(description, arrays)}, arrays


def from_state(state: Mapping[str, Any], arrays: Mapping[str, np.ndarray], file: str | Path = "") -> Any:
    """Undo `to_state`. Arrays whose names are not of the form `model/N` are ignored."""
    if isinstance(state.get("format"), int) and state["format"] > FORMAT:
        raise newer_format(file)
    own = {name: array for name, array in arrays.items() if name.startswith("model/")}
    try:
        if state["checksum"] != _checksum(state["model"], own):
            raise ValueError("The checksum differs.")
        return _decode(state["model"], own)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(file) from error


def save_model(model: Any, path: str | Path) -> None:
    state, arrays = to_state(model)
    Path(path).write_bytes(safetensors.numpy.save(arrays, {"lesionlab": json.dumps(state)}))


def load_model(path: str | Path) -> Model:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            state = json.loads((file.metadata() or {})["lesionlab"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError:
        raise InputError("The model file is missing.", "Run the study again.", path, "missing-file") from None
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise _damaged(path) from error
    return from_state(state, arrays, path)


def _damaged(file: str | Path) -> InputError:
    problem = "This is not a lesionlab model, or it has been damaged or edited."
    return InputError(
        problem, "Copy it again from the run folder, or run the study again.", file, "bad-model"
    )


def _checksum(description: Any, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode("utf-8"))
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _encode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode([key, item], arrays) for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        return _encode_array(value, arrays)
    name = type(value).__name__
    if name not in _TYPES:
        raise TypeError(f"A {name} cannot be stored in a model file.")
    fields = {key: _encode(item, arrays) for key, item in vars(value).items() if not key.startswith("_")}
    return {"type": name, "fields": fields}


def _encode_array(array: np.ndarray, arrays: Arrays) -> Any:
    if array.dtype.kind in "OUT":
        return {"texts": array.tolist()}
    if array.dtype.kind == "c":
        return {"complex": _encode([array.real, array.imag], arrays)}
    name = f"model/{len(arrays)}"
    arrays[name] = np.array(array, order="C")
    return {"array": name}


def _decode(value: Any, arrays: Arrays) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case {"texts": texts}:
            return np.array(texts, dtype=object)
        case {"complex": [real, imaginary]}:
            return _decode(real, arrays) + 1j * _decode(imaginary, arrays)
        case {"array": name}:
            return np.array(arrays[name])
        case {"type": name, "fields": dict(fields)}:
            return _build(name, {key: _decode(item, arrays) for key, item in fields.items()})
    return value


def _build(name: str, fields: dict[str, Any]) -> Any:
    if _TYPES[name].startswith("nets."):
        require_torch()
    kind = getattr(importlib.import_module(f"lesionlab.models.{_TYPES[name]}"), name)
    if dataclasses.is_dataclass(kind):
        return kind(**fields)  # type: ignore[operator]
    fitted = {key: item for key, item in fields.items() if key.endswith("_") and not key.startswith("_")}
    estimator = kind(**{key: item for key, item in fields.items() if key not in fitted})
    vars(estimator).update(fitted)
    for item in fitted.values():
        if isinstance(item, Trees) and not item.is_sound(estimator.n_features_in_):
            raise ValueError("A tree points outside its arrays.")
    return estimator
