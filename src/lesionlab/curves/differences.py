"""Where along an aligned border one class differs from the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lesionlab.curves import fourier

POINTS = 128
MEASURES = ("Distance from the centre", "Raggedness")
_SHUFFLES = 500


@dataclass(frozen=True, eq=False)
class BorderDifferences:
    """Cohen's d [class, measure, point]. By chance alone, all lie within ±`chance` 95 times in 100."""

    effects: np.ndarray
    chance: float


def border_profiles(shapes: np.ndarray) -> np.ndarray:
    """[shape, measure, point]. Raggedness is the distance from the shape's own smoothed outline."""
    fine = shapes - fourier.blur(shapes, 6)
    curves = np.stack([shapes, fine], axis=1)
    step = -(-shapes.shape[1] // POINTS)
    return np.abs(fourier.evaluate(curves, POINTS * step))[..., ::step]


def border_differences(profiles: np.ndarray, members: np.ndarray, *, seed: int = 0) -> BorderDifferences:
    """Compare independent profiles, by `members` [class, profile], each class against the rest.

    Chance is the largest effect anywhere under shuffled labels, which allows for looking at every point.
    """
    values = profiles.reshape(len(profiles), -1)
    scores = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
    random = np.random.default_rng(seed)
    shuffled = [np.abs(_effects(scores, random.permutation(members, axis=1))).max() for _ in range(_SHUFFLES)]
    effects = _effects(scores, members).reshape(len(members), *profiles.shape[1:])
    return BorderDifferences(effects, float(np.quantile(shuffled, 0.95)))


def _effects(scores: np.ndarray, members: np.ndarray) -> np.ndarray:
    count, share = len(scores), members.mean(axis=1, keepdims=True)
    gaps = members @ scores / (count * share * (1 - share))
    within = (1 - share * (1 - share) * gaps**2) * count / (count - 2)
    return gaps / np.sqrt(np.maximum(within, 1e-9))
