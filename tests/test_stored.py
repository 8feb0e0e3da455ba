"""What users stored must open in every later release.

tests/stored/<format> holds a small example of each kind, made from this suite's synthetic cohorts when that
format was new, with the answers that it then gave. The examples are never made again. Reports are left out.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.photos import lesion_mask, load, write_photo_cohort
from support.studies import read, save, scan_cohort

import lesionlab as ll

STORED = Path(__file__).parent / "stored" / "1"
EXPECTED = read(STORED / "expected-predictions.csv")


@pytest.mark.parametrize(("run", "model"), EXPECTED[["run", "model"]].drop_duplicates().to_numpy().tolist())
def test_a_stored_run_predicts_as_it_did(run, model, tmp_path):
    if run == "scan-run":
        table = scan_cohort(tmp_path, 3, start=100).assign(site="a").drop(columns="label")
        cohort = save(table, tmp_path / "cohort.csv")
    else:
        cohort = write_photo_cohort(tmp_path, 3, drawn=range(3))
    answers = ll.predict(STORED / run, cohort, model=model)
    expected = EXPECTED[(EXPECTED["run"] == run) & (EXPECTED["model"] == model)]
    # The CNN's arithmetic is in half precision on processors that have it.
    np.testing.assert_allclose(answers.iloc[:, 2], expected["p"], atol=0.02 if model == "cnn" else 1e-4)
    if model != "cnn":
        assert answers["prediction_set"].tolist() == expected["prediction_set"].tolist()
    folder = ll.RunFolder(STORED / run)
    assert len(folder.predictions().query("model == @model")) == folder.models[model]["n"]


def test_a_stored_segmenter_finds_lesions(tmp_path):
    write_photo_cohort(tmp_path, 3)
    ll.segment(tmp_path / "photos", tmp_path / "masks", method=STORED / "segmenter.safetensors")
    found, truth = load(tmp_path / "masks" / "c2.png") > 0, lesion_mask(2, (120, 160), roughness=0.03)
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.9


def test_a_stored_reader_study_gives_its_reads(tmp_path):
    study = shutil.copytree(STORED / "reader-study", tmp_path / "study")
    ll.export_reads(study, tmp_path / "reads.csv")
    expected = read(STORED / "expected-reads.csv")
    pd.testing.assert_frame_equal(read(tmp_path / "reads.csv")[list(expected)], expected)
