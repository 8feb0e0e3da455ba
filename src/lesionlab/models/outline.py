"""The outline aligner. Its template and modes are learnt across cases, so it is fitted on training rows."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from lesionlab.core.errors import InputError
from lesionlab.curves import fourier
from lesionlab.curves.alignment import align, mean_shape
from lesionlab.curves.shape_space import principal_modes

# The mean of more outlines than this is no better, and a fit happens in every inner fold.
_OUTLINES_FOR_MEAN = 500
_RAW = re.compile(r"(.*)outline_raw_[xy]_(?:sin|cos)(\d+)")


def raw_columns(columns: Iterable[str]) -> dict[str, list[str]]:
    """The unaligned coefficients' columns in basis order, by their sequence's prefix (`""`, `"t2_"`)."""
    found = {match[0]: match for column in columns if (match := _RAW.fullmatch(str(column)))}
    harmonics: dict[str, int] = {}
    for match in found.values():
        harmonics[match[1]] = max(harmonics.get(match[1], 2), int(match[2]))
    wanted = {
        prefix: [f"{prefix}outline_raw_{name}" for name in fourier.real_names(min(count, len(found)))]
        for prefix, count in harmonics.items()
    }
    for name in (name for names in wanted.values() for name in names if name not in found):
        raise InputError(
            f"The table has some of an outline's coefficients, but not '{name}'.",
            "Keep all the outline_raw_ columns that `lesionlab extract` wrote, or remove them all.",
            kind="missing-column",
        )
    return wanted


def unit_curves(table: pd.DataFrame, columns: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which rows have an outline; and for those, its coefficients at unit scale, and its scale."""
    weights = table[columns].to_numpy(dtype=float)
    present = np.isfinite(weights).all(axis=1) & weights.any(axis=1)
    return present, *fourier.normalise(fourier.from_real(weights[present]))


class OutlineAligner(TransformerMixin, BaseEstimator):
    """Replace each sequence's `outline_raw_*` columns by features of the aligned shape.

    It takes and returns a DataFrame indexed by case id. Other columns pass through, and a case with no
    outline gets NaN.

    `template` is the id of the case to align to. Without one, or where it is not among the training rows,
    the mean training shape serves; `named_template_` says which it was, for each sequence. The features are
    the distance to the template and the scores on the first `modes` modes of a functional PCA. With `paper`,
    they are those of Davila et al.: the coefficients aligned on a grid of 100 start points, then the scale,
    angle, start point and distance.
    """

    def __init__(self, template: str | None = None, paper: bool = False, modes: int = 6) -> None:
        self.template = template
        self.paper = paper
        self.modes = modes

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        sequences = raw_columns(X.columns)
        if len({len(columns) for columns in sequences.values()}) > 1:
            raise InputError(
                "The sequences' outlines have different numbers of harmonics.",
                "Extract them all with the same settings.",
            )
        width = max(map(len, sequences.values()), default=0)
        self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        self.n_features_in_ = X.shape[1]
        self.named_template_ = np.zeros(len(sequences), bool)
        self.templates_ = np.zeros((len(sequences), width))
        self.centres_ = np.zeros((len(sequences), width))
        self.directions_ = np.zeros((len(sequences), 0 if self.paper else min(self.modes, width), width))
        for number, columns in enumerate(sequences.values()):
            present, curves, _ = unit_curves(X, columns)
            if present.any():
                self._fit_sequence(number, curves, X.index[present].astype(str) == self.template)
        return self

    def _fit_sequence(self, number: int, curves: np.ndarray, is_template: np.ndarray) -> None:
        self.named_template_[number] = is_template.any()
        template = curves[is_template.argmax()] if is_template.any() else mean_shape(_spread_sample(curves))
        self.templates_[number] = fourier.to_real(template)
        if not self.paper:
            modes = principal_modes(align(curves, template).shapes, self.modes)
            self.centres_[number], self.directions_[number] = modes.centre, modes.directions

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        check_is_fitted(self)
        sequences = raw_columns(self.feature_names_in_)
        parts = [X[self._passed_through()]]
        for number, (prefix, columns) in enumerate(sequences.items()):
            present, curves, scales = unit_curves(X, columns)
            names = self._names(prefix)
            values = np.full((len(X), len(names)), np.nan)
            if present.any() and self.templates_[number].any():
                values[present] = self._features(number, curves, scales)
            parts.append(pd.DataFrame(values, index=X.index, columns=names))
        return pd.concat(parts, axis=1)

    def _features(self, number: int, curves: np.ndarray, scales: np.ndarray) -> np.ndarray:
        aligned = align(curves, fourier.from_real(self.templates_[number]), exact=not self.paper)
        weights = fourier.to_real(aligned.shapes)
        if self.paper:
            return np.column_stack([weights, scales, aligned.angles, aligned.starts, aligned.distances])
        scores = (weights - self.centres_[number]) @ self.directions_[number].T
        return np.column_stack([scores, aligned.distances])

    def _names(self, prefix: str) -> list[str]:
        if self.paper:
            names = [f"outline_aligned_{name}" for name in fourier.real_names(self.templates_.shape[1] // 4)]
            names += ["outline_scale", "pose_angle", "pose_start"]
        else:
            names = [f"outline_mode_{mode + 1}" for mode in range(self.directions_.shape[1])]
        return [prefix + name for name in [*names, "outline_template_distance"]]

    def _passed_through(self) -> list[str]:
        return [name for name in self.feature_names_in_ if not _RAW.fullmatch(str(name))]

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        made = [name for prefix in raw_columns(self.feature_names_in_) for name in self._names(prefix)]
        return np.asarray([*self._passed_through(), *made], dtype=object)


def _spread_sample(curves: np.ndarray) -> np.ndarray:
    """Curves at even steps from the roundest to the least round, whatever order they came in."""
    by_roundness = np.argsort(np.abs(curves[:, curves.shape[1] // 2 + 1]))
    return curves[by_roundness[:: -(-len(curves) // _OUTLINES_FOR_MEAN)]]
