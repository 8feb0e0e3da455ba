"""The bootstrap over groups. A patient's images rise and fall together, so they are drawn together."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import numpy as np

DRAWS = 2000
_WEIGHTS_PER_BATCH = 1_000_000


def group_weights(
    n_groups: int, *, draws: int = DRAWS, seed: int = 0, n_cases: int = 0
) -> Iterator[np.ndarray]:
    """How often each group is drawn, in batches of `[draw, group]`.

    A batch's `[:, group_of_case]` gives the case weights that `stats.metrics` takes. `n_cases` only sizes the
    batches, so that memory stays flat; the draws depend on `n_groups` and `seed` alone, which pairs models.
    """
    generator = np.random.default_rng(seed)
    batch = max(1, _WEIGHTS_PER_BATCH // max(n_groups, n_cases))
    for start in range(0, draws, batch):
        size = min(batch, draws - start)
        picks = (generator.random((size, n_groups)) * n_groups).astype(np.intp)
        picks += np.arange(size)[:, None] * n_groups
        yield np.bincount(picks.ravel(), minlength=size * n_groups).reshape(size, n_groups).astype(float)


def allow_for_training(value: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Widen the interval of a cross-validated share to twice the variance.

    The draws take the predictions as fixed, but each group also shaped the other folds' models. The arcsine
    scale keeps the bounds between 0 and 1.
    """
    centre, ends = (np.arcsin(np.sqrt(np.clip(share, 0, 1))) for share in (value, bounds))
    widened = np.sin(np.clip(centre + np.sqrt(2) * (ends - centre), 0, np.pi / 2)) ** 2
    return np.where(bounds == value, bounds, widened)


def interval(draws: np.ndarray, level: float = 0.95) -> np.ndarray:
    """The percentile interval along the first axis, as `[2, ...]`, from the draws that are defined."""
    tail = (1 - level) / 2
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")
        return np.nanquantile(draws, [tail, 1 - tail], axis=0)
