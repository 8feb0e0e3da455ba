import json
from functools import partial

import pandas as pd
import pytest
from support.studies import command, feature_table, read, save, scan_cohort

import lesionlab as ll
from lesionlab.io.write_images import write_image
from lesionlab.study import extraction, folds
from lesionlab.study.output import locked

OPTIONS = {"preset": "native", "folds": 3, "jobs": 1}


@pytest.fixture
def work(monkeypatch):
    """The cases measured and the folds fitted, as they happen."""
    done = {"cases": [], "folds": []}
    measure, fit = extraction.measure_job, folds._fit
    monkeypatch.setattr(
        extraction, "measure_job", lambda job: done["cases"].append(job.case.id) or measure(job)
    )
    monkeypatch.setattr(folds, "_fit", lambda problem, task: done["folds"].append(task) or fit(problem, task))
    return done


def test_only_new_and_changed_cases_are_measured_again(tmp_path, work):
    path = save(scan_cohort(tmp_path, 12), tmp_path / "cohort.csv")
    ll.run(path, tmp_path / "out", **OPTIONS)
    work["cases"].clear(), work["folds"].clear()
    ll.run(path, tmp_path / "out", **OPTIONS)
    assert work == {"cases": [], "folds": []}

    save(scan_cohort(tmp_path, 14), path)
    image = ll.read_image(tmp_path / "5.nii.gz")
    write_image(image.data + 7, image.grid, tmp_path / "5.nii.gz")
    ll.run(path, tmp_path / "out", **OPTIONS)
    assert work["cases"] == ["005", "012", "013"]
    ll.run(path, tmp_path / "fresh", **OPTIONS)
    for name in ("features.csv", "predictions.csv"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "fresh" / name).read_bytes()


def test_a_changed_setting_is_never_served_from_the_cache(tmp_path):
    path = save(scan_cohort(tmp_path, 12), tmp_path / "cohort.csv")
    ll.run(path, tmp_path / "out", **OPTIONS)
    two_bins = {"features": {"radiomics": {"binning": {"count": 2}}}}
    ll.run(path, tmp_path / "out", settings=two_bins, **OPTIONS)
    assert read(tmp_path / "out" / "features.csv")["firstorder_entropy"].max() <= 1


def test_an_interrupted_run_resumes_and_damaged_entries_are_redone(tmp_path, work, monkeypatch):
    table = feature_table()
    unbroken = ll.run(table, tmp_path / "unbroken", jobs=1).predictions()
    total, fit = len(work["folds"]), folds._fit
    work["folds"].clear()

    def interrupted(problem, task):
        if len(work["folds"]) == 3:
            raise KeyboardInterrupt
        return fit(problem, task)

    monkeypatch.setattr("lesionlab.study.cache._SECONDS_NOT_KEPT", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folds, "_fit", interrupted)
        ll.run(table, tmp_path / "out", jobs=1)
    with pytest.raises(ll.InputError, match="did not finish"):
        ll.predict(tmp_path / "out", table)
    entry = next((tmp_path / "out" / "cache").iterdir())
    entry.write_bytes(entry.read_bytes()[:-5] + b"xxxxx")
    assert ll.run(table, tmp_path / "out", jobs=1).predictions().equals(unbroken)
    assert len(work["folds"]) == total + 1


def test_a_deleted_output_comes_back_and_a_dropped_models_files_go(tmp_path):
    table = feature_table()
    ll.run(table, tmp_path, models="auto,logistic")
    (tmp_path / "figures" / "mine.txt").write_text("my notes", encoding="utf-8")
    (tmp_path / "report.html").unlink()
    assert ll.run(table, tmp_path, models="auto,logistic").report.is_file()
    ll.run(table, tmp_path)
    assert not list(tmp_path.rglob("*logistic*"))
    assert (tmp_path / "figures" / "mine.txt").is_file()


def test_other_work_is_never_overwritten_unasked(tmp_path):
    first, second = (save(feature_table(seed=seed), tmp_path / f"{seed}.csv") for seed in (0, 1))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "report.html").write_text("my own", encoding="utf-8")
    with pytest.raises(ll.InputError, match=r"report\.html"):
        ll.run(first, tmp_path / "mine")
    assert (tmp_path / "mine" / "report.html").read_text(encoding="utf-8") == "my own"
    before = ll.run(first, tmp_path / "out").predictions()
    with pytest.raises(ll.InputError, match="another table"):
        ll.run(second, tmp_path / "out")
    assert ll.RunFolder(tmp_path / "out").predictions().equals(before)
    assert not ll.run(second, tmp_path / "out", overwrite=True).predictions().equals(before)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with locked(tmp_path / "out"):
        done = command("run", save(feature_table(), tmp_path / "table.csv"), "-o", tmp_path / "out")
    assert done.returncode == 2
    assert "Another run" in done.stderr


def test_a_newer_format_is_refused(tmp_path):
    run = ll.run(feature_table(), tmp_path)
    (tmp_path / "run.json").write_text(json.dumps(run.record | {"format": 99}), encoding="utf-8")
    with pytest.raises(ll.InputError, match="newer release"):
        ll.RunFolder(tmp_path)


def test_an_edited_draft_is_kept_and_a_runs_files_are_not_outputs(tmp_path):
    table = feature_table()
    ll.run(table, tmp_path)
    (tmp_path / "methods.txt").write_text("my wording", encoding="utf-8")
    ll.run(table, tmp_path)
    assert [path.read_text(encoding="utf-8") for path in tmp_path.rglob("*-edited-*")] == ["my wording"]
    with pytest.raises(ll.InputError, match="a run's files"):
        ll.predict(tmp_path, table, tmp_path / "predictions.csv")


def test_a_refused_run_does_not_make_the_folder_ours(tmp_path):
    with pytest.raises(ll.InputError, match="two sites"):
        ll.run(feature_table(), tmp_path, combat=True)
    (tmp_path / "report.html").write_text("my own", encoding="utf-8")
    with pytest.raises(ll.InputError, match="other work"):
        ll.run(feature_table(), tmp_path)


def test_another_frame_with_the_same_columns_is_another_study(tmp_path):
    table = feature_table()
    ll.run(table.head(50), tmp_path, checks=False)
    assert ll.run(table, tmp_path, checks=False)["n_cases"] == 60
    with pytest.raises(ll.InputError, match="another table"):
        ll.run(feature_table(seed=1), tmp_path)


def test_a_file_that_changes_during_a_run_is_measured_again_by_the_next(tmp_path, work, monkeypatch):
    path, fit = save(scan_cohort(tmp_path, 12), tmp_path / "cohort.csv"), folds._fit
    image = ll.read_image(tmp_path / "5.nii.gz")

    def change_and_fit(problem, task):
        write_image(image.data + 7, image.grid, tmp_path / "5.nii.gz")
        return fit(problem, task)

    with monkeypatch.context() as patch:
        patch.setattr(folds, "_fit", change_and_fit)
        ll.run(path, tmp_path / "out", **OPTIONS)
    work["cases"].clear()
    ll.run(path, tmp_path / "out", **OPTIONS)
    assert work["cases"] == ["005"]


@pytest.mark.parametrize("job", ["extract", "predict"])
def test_a_table_that_was_interrupted_goes_on_where_it_stopped(tmp_path, work, monkeypatch, job):
    path, out = save(scan_cohort(tmp_path, 12), tmp_path / "cohort.csv"), tmp_path / "tables" / "table.csv"
    start = partial(ll.predict, ll.run(path, tmp_path / "run", **OPTIONS)) if job == "predict" else ll.extract
    expected, measure = start(path, jobs=1), extraction.measure_job

    def until_the_eighth(job):
        if job.case.id == "007":
            raise KeyboardInterrupt
        return measure(job)

    monkeypatch.setattr("lesionlab.study.cache._SECONDS_NOT_KEPT", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(extraction, "measure_job", until_the_eighth)
        start(path, out, jobs=1)
    image = ll.read_image(tmp_path / "2.nii.gz")
    write_image(image.data.astype(float), image.grid, tmp_path / "2.nii.gz")
    work["cases"].clear()
    pd.testing.assert_frame_equal(start(path, out, jobs=1), expected)
    assert work["cases"] == ["002", "007", "008", "009", "010", "011"]
    assert not (tmp_path / "tables" / "table.csv.unfinished").exists()


def test_a_folder_of_the_users_is_never_taken_for_unfinished_work(tmp_path):
    (notes := tmp_path / "table.csv.unfinished" / "notes.txt").parent.mkdir()
    notes.write_text("mine", encoding="utf-8")
    with pytest.raises(ll.InputError, match="something else is there"):
        ll.extract(save(scan_cohort(tmp_path, 3), tmp_path / "cohort.csv"), tmp_path / "table.csv")
    assert notes.is_file()
