import pytest
from sklearn.utils.estimator_checks import check_estimator

from lesionlab.models.auto import AutoClassifier
from lesionlab.models.base import NaiveClassifier
from lesionlab.models.boosting import BoostedClassifier
from lesionlab.models.encoding import TableEncoder
from lesionlab.models.forest import ForestClassifier
from lesionlab.models.kernel import RelevanceRidgeClassifier
from lesionlab.models.linear import LogisticClassifier
from lesionlab.models.nets.cnn import CNNClassifier
from lesionlab.models.nets.mlp import MLPClassifier
from lesionlab.models.scaling import Standardiser, TailTamer
from lesionlab.models.selection import FTestSelector

ESTIMATORS = [
    AutoClassifier(),
    BoostedClassifier(20),
    CNNClassifier((16,), (16,), learning_rate=0.02, epochs=6),
    ForestClassifier(10),
    ForestClassifier(10, criterion="entropy", splitter="random"),
    FTestSelector(2),
    LogisticClassifier(),
    LogisticClassifier(solver="coordinate-descent"),
    MLPClassifier((16,), learning_rate=0.02, epochs=10),
    NaiveClassifier(),
    RelevanceRidgeClassifier(),
    RelevanceRidgeClassifier(gamma=0.25, n_landmarks=30),
    Standardiser(),
    TableEncoder(),
    TailTamer(),
    TailTamer("rank"),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_passes_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert sum(each["status"] == "passed" for each in results) > 40
