"""The default model: a committee of unlike learners, with no search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from lesionlab.models.base import Classifier, draw_seed
from lesionlab.models.blend import Blend
from lesionlab.models.boosting import BoostedClassifier
from lesionlab.models.forest import ForestClassifier
from lesionlab.models.kernel import RelevanceRidgeClassifier
from lesionlab.models.pipeline import transformed
from lesionlab.models.scaling import Standardiser, TailTamer
from lesionlab.stats.splits import fewest_groups, grouped_folds

Scale = Literal["robust", "rank"]
_SCALES: tuple[Scale, ...] = ("robust", "rank")
# Favoured columns are repeated until they make up this share of the table, but no more often than this.
_FAVOURED_SHARE, _MOST_COPIES = 0.1, 50
# Keeps a member that is certain, and wrong, from outvoting the others.
_DOUBT = 0.005


class Size(NamedTuple):
    """What a member is fitted to. A `draft` only informs the blend, so a rougher forest will do."""

    rows: int
    columns: int
    draft: bool


class Member(NamedTuple):
    """`make` takes a size and a seed. The member sits where the number of rows is within `rows`."""

    scale: Scale
    make: Callable[[Size, int], Classifier]
    rows: range = range(2**62)
    say: float = 1.0


def _kernel(size: Size, seed: int) -> Classifier:
    return RelevanceRidgeClassifier(0.1, 0.5, gamma=0.25, random_state=seed)


def _forest(size: Size, seed: int) -> Classifier:
    return ForestClassifier(
        60 if size.draft else 400,
        max_features=min(max(0.15, size.columns**-0.5), 80 / size.columns),
        min_samples_leaf=min(max(size.rows // 6, 1), 11),
        random_state=seed,
    )


def _boosted(size: Size, seed: int) -> Classifier:
    return BoostedClassifier(200, 0.06, max_features=min(0.1, 50 / size.columns), random_state=seed)


MEMBERS = {
    "focused ridge": Member("robust", lambda *_: RelevanceRidgeClassifier(0.3, relevance=2.0)),
    "broad ridge": Member("rank", lambda *_: RelevanceRidgeClassifier(0.05, relevance=1.25)),
    "kernel ridge": Member("rank", _kernel, range(300, 2**62), say=1.5),
    "forest": Member("rank", _forest, range(500), say=2.5),
    "boosted trees": Member("rank", _boosted, range(500, 2**62)),
}


def first_blend(y: np.ndarray) -> Blend:
    return Blend.untuned({name: member.say for name, member in MEMBERS.items() if len(y) in member.rows}, y)


class AutoClassifier(Classifier):
    """Ridge models, a kernel model and trees, on raw features that may have gaps.

    Without a `blend`, it learns one by cross-validation over the groups that it is fitted to. The columns
    numbered in `favoured`, such as a few clinical ones among hundreds of features, get a larger say.
    """

    def __init__(
        self,
        blend: Blend | None = None,
        favoured: Sequence[int] = (),
        draft: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.blend = blend
        self.favoured = favoured
        self.draft = draft
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        seed = draw_seed(self.random_state)
        self.blend_ = self.blend or self._learn_blend(X, y, groups, seed)
        self.columns_ = _with_copies(X.shape[1], self.favoured)
        self.scalers_ = {name: [TailTamer(name).fit(X), Standardiser(4.0, seed)] for name in _SCALES}
        tables = {
            name: standardiser.fit_transform(tamer.transform(X)).take(self.columns_, axis=1)
            for name, (tamer, standardiser) in self.scalers_.items()
        }
        members = [MEMBERS[name] for name in self.blend_.weights]
        size = Size(len(X), len(self.columns_), self.draft)
        self.scales_ = [member.scale for member in members]
        self.members_ = [each.make(size, seed).fit(tables[each.scale], y) for each in members]

    def votes(self, X: np.ndarray) -> np.ndarray:
        """Log-probabilities [member, row, class], before the blend."""
        tables = {
            name: transformed(X, steps).take(self.columns_, axis=1) for name, steps in self.scalers_.items()
        }
        pairs = zip(self.members_, self.scales_, strict=True)
        return np.log(np.array([member.predict_proba(tables[scale]) for member, scale in pairs]) + _DOUBT)

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        # A blend that is used again may know classes that these training rows lacked.
        lacks_classes = len(self.classes_) < len(self.blend_.offsets)
        return self.blend_.probabilities(self.votes(X), self.classes_ if lacks_classes else slice(None))

    @property
    def feature_importances_(self) -> np.ndarray:
        uses = np.array([member.feature_importances_ for member in self.members_])
        return np.bincount(
            self.columns_, np.average(uses, axis=0, weights=list(self.blend_.weights.values()))
        )

    def _learn_blend(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, seed: int) -> Blend:
        start = first_blend(y)
        if fewest_groups(y, groups)[1] < 2:
            return start
        votes = np.empty((len(start.weights), len(y), len(self.classes_)))
        for learn, held_out in grouped_folds(y, groups, 5, seed):
            votes[:, held_out] = (
                AutoClassifier(start, self.favoured, draft=True, random_state=seed)
                .fit(X[learn], y[learn])
                .votes(X[held_out])
            )
        return start.tuned(votes, y, groups)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _with_copies(n_columns: int, favoured: Sequence[int]) -> np.ndarray:
    """Column numbers. A copy lightens a column's penalty and has trees try it more often, all in one way."""
    copies = min(int(_FAVOURED_SHARE * n_columns / max(len(favoured), 1)), _MOST_COPIES)
    return np.r_[np.arange(n_columns), np.repeat(np.asarray(favoured, np.intp), max(copies - 1, 0))]
