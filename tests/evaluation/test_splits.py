import numpy as np
import pytest

from lesionlab.core.errors import InputError
from lesionlab.stats.splits import make_split_plan


@pytest.mark.parametrize("seed", range(30))
def test_groups_stay_together_and_every_class_is_left_to_learn_from(seed):
    random = np.random.default_rng(seed)
    count = random.integers(12, 60)
    groups = np.repeat(np.arange(count), random.integers(1, 9, count))
    labels = np.where(random.random(len(groups)) < 0.05 * (seed % 3), 0, groups % 3).astype(str)
    plan, _ = make_split_plan(labels, groups.astype(str), repeats=2, seed=seed)
    for repeat in range(2):
        tested = np.concatenate([fold.test for fold in plan.folds if fold.repeat == repeat])
        assert sorted(tested) == list(range(len(groups)))
    for fold in (*plan.folds, plan.final):
        assert not set(groups[fold.train]) & set(groups[fold.test])
        assert sorted(np.concatenate([rows for _, rows in fold.inner])) == list(range(len(fold.train)))
        for learn, held_out in fold.inner:
            assert not set(groups[fold.train[learn]]) & set(groups[fold.train[held_out]])
            assert len(set(labels[fold.train[learn]])) == 3


def test_folds_are_stratified_and_differ_by_repeat_and_seed():
    labels, groups = np.repeat(["a", "b"], [83, 17]), np.arange(100)
    plan, findings = make_split_plan(labels, groups, repeats=2)
    assert not findings
    assert {len(fold.test) for fold in plan.folds} == {20}
    assert {(labels[fold.test] == "b").sum() for fold in plan.folds} == {3, 4}
    firsts = plan.folds[0], plan.folds[5], make_split_plan(labels, groups, seed=1)[0].folds[0]
    assert len({tuple(fold.test) for fold in firsts}) == 3


@pytest.mark.parametrize(("rare", "asked", "used"), [(4, 5, 4), (3, 5, 3), (3, 2, 3), (4, 2, 2)])
def test_a_rare_class_limits_the_folds(rare, asked, used):
    plan, findings = make_split_plan(np.repeat(["a", "b"], [30, rare]), np.arange(30 + rare), folds=asked)
    assert len(plan.folds) == used and len(findings) == (used != asked)


@pytest.mark.parametrize(
    ("labels", "groups", "split", "message"),
    [
        ("aaaaaa", "123456", None, "only one class, 'a'"),
        ("aaabbb", "123445", None, "'b' has 2 groups.*at least 3"),
        ("aabbab", "123415", "----++", "both the training and the test"),
        ("aabbac", "123456", "----++", "'c' is in the test set only"),
        ("aabbab", "123456", "------", "hold both"),
    ],
)
def test_refusals(labels, groups, split, message):
    sides = split and np.array([{"-": "train", "+": "test"}[side] for side in split])
    with pytest.raises(InputError, match=message):
        make_split_plan(np.array(list(labels)), np.array(list(groups)), split=sides)


def test_a_fixed_test_set_is_the_final_fold_and_its_labels_change_no_split():
    labels, split = np.tile(["a", "b"], 20), np.repeat(["train", "test"], [30, 10])
    plan, _ = make_split_plan(labels, np.arange(40), split=split)
    other, findings = make_split_plan(np.where(split == "test", "a", labels), np.arange(40), split=split)
    assert plan.folds == (plan.final,) and plan.final.test.tolist() == list(range(30, 40))
    np.testing.assert_equal(plan.final.inner, other.final.inner)
    assert [finding.kind for finding in findings] == ["class-not-tested"]
