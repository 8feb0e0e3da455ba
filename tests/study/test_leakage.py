import numpy as np
import pytest
from support.studies import feature_table, save, scan_cohort

import lesionlab as ll
from lesionlab.io.write_images import write_image


@pytest.mark.parametrize("copies", [1, 3])
def test_noise_scores_chance_also_when_nobody_named_the_patients(tmp_path, copies):
    table = feature_table(n=80, features=2000, signal=0, copies=copies)
    run = ll.run(table, tmp_path, models="auto,logistic,forest", trials=3, folds=4, jobs=1)
    # With 40 patients a class, the standard error of a chance AUC is 0.065.
    assert max(metrics["auc"] for metrics in run.models.values()) < 0.66
    assert run["group"] == ("Patient ID" if copies > 1 else None)
    assert (run.predictions().groupby("group")["fold"].nunique() == 1).all()


def test_the_same_noise_would_look_perfect_if_patients_were_split(tmp_path):
    table = feature_table(n=80, features=2000, signal=0, copies=3).drop(columns="Patient ID")
    assert ll.run(table, tmp_path, folds=4, jobs=1).models["auto"]["auc"] > 0.9


def test_changing_the_test_labels_changes_no_prediction(tmp_path):
    table = feature_table(n=70, features=30).assign(split=["train"] * 50 + ["test"] * 20)
    shuffled = table.copy()
    shuffled.loc[50:, "label"] = np.random.default_rng(0).permutation(table["label"][50:])
    first, second = (
        ll.run(each, tmp_path / name, models="auto,logistic,forest", trials=3).predictions()
        for name, each in (("a", table), ("b", shuffled))
    )
    assert not first["label"].equals(second["label"])
    assert first.drop(columns="label").equals(second.drop(columns="label"))


def test_one_scan_saved_in_two_formats_is_one_group(tmp_path):
    table = scan_cohort(tmp_path, 4)
    image = ll.read_image(tmp_path / "0.nii.gz")
    write_image(image.data, image.grid, tmp_path / "copy.nrrd")
    table.loc[3, "image"] = "copy.nrrd"
    groups = ll.extract(save(table, tmp_path / "cohort.csv"), preset="native")["group"]
    assert groups[0] == groups[3]
    assert groups.nunique() == 3
