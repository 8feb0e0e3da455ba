"""A synthetic cohort laid out as the parotid paper's: four sequences, each with its own grid and mask."""

import numpy as np
import pandas as pd
import pytest
from support.studies import read, save

import lesionlab as ll
from lesionlab.core.images import Grid
from lesionlab.io.write_images import write_image

GRIDS = {
    "t1": Grid.regular((7, 60, 60), (3.0, 0.8, 0.8)),
    "t1ce": Grid.regular((7, 48, 64), (3.0, 1.0, 0.75)),
    "t2": Grid.regular((5, 80, 80), (5.0, 0.6, 0.6)),
    "dwi": Grid.regular((6, 32, 32), (4.0, 1.5, 1.5)),
}
T2_SIGNAL = {"adenoma": 700, "carcinoma": 450, "warthin": 250}
ABSENT = {(0, "dwi"), (4, "dwi"), (7, "t1ce"), (11, "t1")}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, generator, rows = tmp_path_factory.mktemp("parotid"), np.random.default_rng(0), []
    for number in range(30):
        label, radius = list(T2_SIGNAL)[number % 3], generator.uniform(8, 13)
        row = {
            "id": f"p{number}",
            "label": label,
            "age": 40 + number,
            "sex": "fm"[number % 2],
            "radius": radius,
        }
        for name, grid in GRIDS.items():
            if (number, name) in ABSENT:
                continue
            index, y, x = np.indices(grid.shape)
            disc = (np.hypot(y * grid.spacing[1] - 23, x * grid.spacing[2] - 24) < radius) & (index == 2)
            level = generator.normal(T2_SIGNAL[label] if name == "t2" else 400, 30)
            values = np.where(index == 2, level, 5000) + generator.normal(0, 20, grid.shape)
            row[f"image_{name}"], row[f"mask_{name}"] = f"{number}{name}.nii.gz", f"{number}{name}.nrrd"
            write_image(values.astype(np.int16), grid, folder / row[f"image_{name}"])
            write_image(disc, grid, folder / row[f"mask_{name}"])
        rows.append(row)
    return save(pd.DataFrame(rows), folder / "cohort.csv")


@pytest.fixture(scope="module")
def run(cohort):
    return ll.run(
        cohort, cohort.parent / "out", preset="parotid", clinical="age,sex", trials=4, folds=3, jobs=1
    )


def test_every_patient_stays_in_with_four_times_108_features(run):
    features = read(run.folder / "features.csv")
    assert features.shape == (30, 4 + 4 * 108)
    for name in GRIDS:
        lacking = features.filter(regex=f"^{name}_").isna().all(axis=1)
        assert set(np.flatnonzero(lacking)) == {number for number, absent in ABSENT if absent == name}
    gaps = [finding.problem for finding in run.findings if finding.kind == "missing-sequence"]
    assert "Sequence dwi is absent for 1 of 10 adenoma, 1 of 10 carcinoma, 0 of 10 warthin." in gaps
    assert not any(finding.leaves_case_out for finding in run.findings)


def test_each_grid_measures_the_drawn_slice_and_no_other(run, cohort):
    features, radii = read(run.folder / "features.csv"), read(cohort)["radius"]
    for name in GRIDS:
        assert features[f"{name}_firstorder_maximum"].max() < 1000
        diameters = features.filter(regex=f"^{name}_shape_major_axis").iloc[:, 0]
        assert (diameters - 2 * radii).abs().max() < 1


def test_the_models_find_the_sequence_that_holds_the_signal(run):
    assert list(run.models) == ["forest", "logistic", "naive"]
    for name in ("forest", "logistic"):
        assert run.models[name]["auc"] > 0.9
        assert run.models[name]["selected"][0].startswith("t2_")


def test_new_patients_may_lack_a_whole_sequence(run, cohort):
    table = read(cohort).drop(columns=["image_dwi", "mask_dwi"]).head(6)
    predicted = ll.predict(run, save(table, cohort.parent / "new.csv"))
    assert predicted["predicted"].tolist() == table["label"].tolist()


def test_each_sequence_is_tried_alone_and_left_out(run):
    sequences = run["confounders"]["sequences"]
    assert sequences["t2"]["alone_auc"] > 0.9 > 0.7 > sequences["t2"]["left_out_auc"]
    assert sequences["t1"]["alone_auc"] < 0.7 < 0.9 < sequences["t1"]["left_out_auc"]


def test_features_extracted_without_a_sequence_predict_the_same(run, cohort, tmp_path):
    table = save(read(cohort).assign(image_dwi=None, mask_dwi=None).head(4), cohort.parent / "few.csv")
    ll.extract(table, tmp_path / "f.csv", settings=run.folder / "study.toml")
    pd.testing.assert_frame_equal(ll.predict(run, tmp_path / "f.csv"), ll.predict(run, table))
