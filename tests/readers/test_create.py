"""Sampling, orders, the study folder, and how images are prepared."""

import gzip
import json
import shutil
from collections import Counter
from dataclasses import replace
from itertools import cycle, permutations, product

import numpy as np
import pandas as pd
import pytest
from support.reader_studies import held_out, make_study, write_scans
from support.studies import save, scan_cohort

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid, Image, Mask
from lesionlab.io.images import read_image
from lesionlab.readers.design import allocate, reading_order, shuffle_by_class
from lesionlab.readers.display import prepare_view
from lesionlab.readers.roster import read_roster
from lesionlab.readers.settings import DisplaySettings
from lesionlab.readers.store import Answer, Store
from lesionlab.study.reader_analysis import analyse_reads, export_reads
from lesionlab.study.reader_create import create_reader_study
from lesionlab.study.reader_serve import reader_links
from lesionlab.study.run import run


def shown(image, mask=None, **display):
    view, slices = prepare_view(image, mask, "t2", DisplaySettings(**display))
    stored = np.array([np.frombuffer(gzip.decompress(content), "<u2") for content in slices])
    return view, stored.reshape(view.shape) * view.slope + view.intercept


def test_the_sample_keeps_the_class_mix():
    assert allocate({"a": 30, "b": 20, "c": 40}, 9, balanced=False) == {"a": 3, "b": 2, "c": 4}
    assert allocate({"a": 97, "b": 3}, 10, balanced=False) == {"a": 8, "b": 2}
    assert allocate({"a": 90, "b": 10}, 12, balanced=True) == {"a": 6, "b": 6}


def test_no_patient_gives_two_cases():
    labels, patients = list("aaaaaabb"), list("pppqqrrs")
    queues = shuffle_by_class(labels, patients, seed=1)
    assert {name: sorted(patients[row] for row in rows) for name, rows in queues.items()} == {
        "a": ["p", "q"],
        "b": ["r", "s"],
    }


def test_a_crossover_reads_each_case_once_in_each_condition_a_session_apart():
    labels = {case: "ab"[case >= 8] for case in range(12)}
    plain, swapped = (reading_order(labels, "crossover", seed=0, reader=1, swapped=s) for s in (False, True))
    assert Counter((step.case, step.aided) for step in plain) == Counter(product(labels, (False, True)))
    assert sorted(step.case for step in plain[:12]) == list(labels) and plain[12].session == 2
    aided_first = [{step.case for step in steps[:12] if step.aided} for steps in (plain, swapped)]
    assert aided_first[0] == set(labels) - aided_first[1] and plain[0].aided != swapped[0].aided
    assert Counter(labels[case] for case in aided_first[0]) == {"a": 4, "b": 2}


def test_readers_get_their_own_orders_and_trainees_other_cases(scans, tmp_path):
    made = make_study(scans, tmp_path / "study", "4", trainees="Tom", design="crossover")
    assert (len(made.manifest.labels("study")), len(made.manifest.labels("teaching"))) == (9, 3)
    assert len({case.id for case in made.manifest.cases}) == 12
    with Store.open(made.folder) as store:
        rows = [store._rows("SELECT case_number FROM steps WHERE reader = ?", n) for n in range(1, 6)]
        assert [store.turn(reader).aided for reader in store.readers()[:4]] == [False, True, False, True]
    assert len({tuple(order) for order in rows}) == 5
    assert {case for (case,) in rows[4]} == set(made.manifest.labels("teaching"))


def test_a_course_made_apart_shares_no_case_with_the_study(scans, tmp_path):
    study = make_study(scans, tmp_path / "study", cases=6)
    course = make_study(scans, tmp_path / "course", None, trainees="Tom", cases=6)
    assert len({case.id for made in (study, course) for case in made.manifest.cases}) == 12


def test_only_cases_with_a_held_out_prediction_are_drawn(scans, tmp_path):
    made = make_study(replace(scans, predictions=scans.predictions[6:]), tmp_path / "study")
    assert {case.id for case in made.manifest.cases} == set(scans.predictions["id"][6:])


def test_an_unreadable_case_gives_way_to_another(tmp_path):
    source = held_out(write_scans(tmp_path / "scans"))
    first = make_study(source, tmp_path / "first", cases=6).manifest.cases[0]
    (tmp_path / f"scans/{first.id}-t1.nii.gz").unlink()
    made = make_study(source, tmp_path / "second", cases=6)
    assert [finding.case for finding in made.findings] == [first.id]
    assert set(Counter(case.truth for case in made.manifest.cases).values()) == {2}
    shutil.rmtree(tmp_path / "scans")
    with pytest.raises(InputError, match="No case's images"):
        make_study(source, tmp_path / "third")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cases": 13}, "at most 12"),
        ({"cases": 12, "trainees": "Tom"}, "too few cases"),
        ({"readers": "Ana,ana"}, "Two readers"),
        ({"readers": "0"}, "no readers"),
        ({"class_names": {"adenoma": "warthin"}}, "name of its own"),
        ({"design": "random"}, "sequential"),
        ({"display": {"windows": {"T3": (1, 2)}}}, "no sequence 'T3'"),
        ({"display": {"windows": {"t1": (1, 0)}}}, "above zero"),
    ],
)
def test_a_refused_study_leaves_nothing_behind(scans, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        make_study(scans, tmp_path / "study", **settings)
    assert not list(tmp_path.iterdir())


def test_a_study_is_never_overwritten_and_a_newer_one_is_refused(scans, tmp_path):
    folder = make_study(scans, tmp_path / "study", cases=6).folder
    with pytest.raises(InputError, match="new folder"):
        make_study(scans, folder)
    (folder / "reads.sqlite").write_bytes(b"")
    with pytest.raises(InputError, match="cannot be opened"):
        Store.open(folder)
    content = json.loads((folder / "study.json").read_text(encoding="utf-8"))
    for text, message in ((json.dumps(content | {"reader_study_format": 2}), "newer"), ("{", "damaged")):
        (folder / "study.json").write_text(text, encoding="utf-8")
        with pytest.raises(InputError, match=message):
            Store.open(folder)


def test_links_change_all_together_or_not_at_all(scans, tmp_path):
    folder = make_study(scans, tmp_path / "study", cases=6).folder
    before = reader_links(folder)
    with pytest.raises(InputError, match="Did you mean 'Ben'"):
        reader_links(folder, add="Cy", revoke=["Ana", "Benn"])
    assert reader_links(folder) == before
    after = reader_links(folder, add="=Cy:junior", revoke=["Ana"], renew=["Ben"], out=tmp_path / "links.csv")
    assert after[0] == before[0] and not after[1].link and after[2].link not in ("", before[2].link)
    text = (tmp_path / "links.csv").read_text(encoding="utf-8")
    assert "'=Cy" in text and after[3].link in text and "organiser" not in text


def test_a_roster_can_be_a_table(tmp_path):
    (tmp_path / "who.csv").write_text("Name;Experience\nLee, Ana;Senior\nBen;senior \n", encoding="utf-8")
    people = read_roster(str(tmp_path / "who.csv"), "study")
    assert [(person.name, person.experience) for person in people] == [
        ("Lee, Ana", "senior"),
        ("Ben", "senior"),
    ]


@pytest.mark.parametrize(
    ("steps", "plane", "edges", "right", "down"),
    [
        ((1, 1.1, 4), "Axial", "RLAP", (1, 0, 0), (0, 1, 0)),
        ((1, 4, 1.1), "Coronal", "RLSI", (1, 0, 0), (0, 0, -1)),
        ((4, 1, 1.1), "Sagittal", "APSI", (0, 1, 0), (0, 0, -1)),
    ],
)
def test_every_way_to_store_a_scan_is_shown_alike(steps, plane, edges, right, down):
    """Each voxel holds its distance to the screen's right plus 100 times that downward."""
    gradient = np.add(right, np.multiply(100, down))
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        affine = np.eye(4)
        affine[:3, :3] = np.diag(steps)[:, order] * signs
        shape = tuple(np.array((4, 5, 6))[list(order)])
        values = np.einsum("w,wa,aijk->ijk", gradient, affine[:3, :3], np.indices(shape))
        view, pixels = shown(Image(values, Grid(shape, affine)))
        assert (view.plane, view.edges, view.spacing) == (plane, edges, pytest.approx((4, 1.1, 1)))
        assert np.diff(pixels, axis=2) == pytest.approx(1, abs=0.02)
        assert np.diff(pixels, axis=1) == pytest.approx(110, abs=0.02)


def test_a_picture_claims_no_sides_even_with_a_pixel_size():
    data = np.arange(12, dtype=np.uint8).reshape(3, 4)
    view, pixels = shown(read_image(data, spacing=0.5))
    assert (view.plane, view.edges, view.in_mm) == ("", "", True) and (pixels[0] == data).all()


def test_the_marker_follows_the_lesion_through_a_flip():
    grid = Grid((3, 10, 10), Grid.regular((3, 10, 10), (4, 1, 1)).affine * [1, -1, -1, 1])
    lesion = np.zeros(grid.shape, dtype=bool)
    lesion[1:, 1:3, 2:5] = True
    image, mask = Image(lesion * 500 - 1000, grid), Mask(lesion, grid)
    view, pixels = shown(image, mask, windows={"t2": (1, 2), "": (3, 4)})
    assert view.boxes == {1: (7, 5, 9, 8), 2: (7, 5, 9, 8)} and view.window == (1, 2)
    assert (pixels[1, 7:9, 5:8] == -500).all() and pixels.min() == -1000
    assert shown(image, mask, marker="none")[0].boxes == {}


def test_a_gap_or_a_stray_value_does_not_flatten_the_picture():
    values = np.random.default_rng(0).random((1, 40, 40)) * 1e-3
    values[0, 0, :2] = np.nan, 1e9
    view, pixels = shown(Image(values, Grid.regular(values.shape)))
    assert pixels[0, 1:] == pytest.approx(values[0, 1:], abs=1e-6)
    assert view.window == pytest.approx((5e-4, 1e-3), rel=0.05)


def test_a_table_edited_since_the_run_is_refused(scans, tmp_path):
    table = scans.cohort.table
    shifted = replace(scans.cohort, table=table.assign(label=np.roll(table["label"], 1)))
    with pytest.raises(InputError, match="'secret000' was 'adenoma', and is now 'warthin'"):
        make_study(replace(scans, cohort=shifted), tmp_path / "study")


def test_a_run_from_features_takes_its_images_from_a_cohort_table(scans, tmp_path):
    features = scans.cohort.table[["id", "label"]].assign(size=np.random.default_rng(0).normal(size=12))
    features.to_csv(tmp_path / "features.csv", index=False)
    run(tmp_path / "features.csv", out=tmp_path / "run", models="logistic", folds=2, repeats=2, jobs=1)
    with pytest.raises(InputError, match="--cohort"):
        create_reader_study(tmp_path / "run", tmp_path / "study")
    made = create_reader_study(tmp_path / "run", tmp_path / "study", cohort=scans.cohort.path, show_sets=True)
    predictions = pd.read_csv(tmp_path / "run" / "predictions.csv", index_col="id")
    first = predictions.query("repeat == 1 and model == 'logistic'")
    assert {case.id: (case.model_answer, "|".join(case.prediction_set)) for case in made.manifest.cases} == {
        name: (row["predicted"], row["prediction_set"]) for name, row in first.iterrows()
    }
    assert [finding.kind for finding in made.findings] == ["full-sets"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_no_comment_spoils_an_export(scans, tmp_path, suffix):
    folder = make_study(scans, tmp_path / "study").folder
    comments = cycle(["=1+1", 'a,"b\n\nc;d', "\x00\x0b\x1a", "x\ry", "\t@é😀", "\ufffe\u2028"])
    with Store.open(folder) as store, store.transaction():
        for reader in store.readers():
            while turn := store.turn(reader):
                answer = Answer(scans.classes[(turn.case + reader.id) % 3], 3, next(comments), 1)
                store.save(reader, turn.number, turn.stage, answer)
    export_reads(folder, tmp_path / f"reads.{suffix}")
    assert analyse_reads(tmp_path / f"reads.{suffix}").readers.equals(analyse_reads(folder).readers)


def test_a_bright_lesion_does_not_set_the_window():
    data = np.random.default_rng(0).uniform(1, 100, (4, 30, 30))
    region = np.zeros(data.shape, bool)
    region[1:3, 10:20, 10:20] = True
    grid = Grid.regular(data.shape, (3, 1, 1))
    plain, bright = (shown(Image(data + more * region, grid), Mask(region, grid))[0] for more in (0, 900))
    assert plain.window == bright.window


def test_a_ct_with_no_air_in_it_gets_a_ct_window_from_the_runs_modality(tmp_path):
    run(
        save(scan_cohort(tmp_path), tmp_path / "cohort.csv"),
        tmp_path / "run",
        modality="ct",
        folds=3,
        checks=False,
    )
    made = create_reader_study(tmp_path / "run", tmp_path / "study")
    assert {(view.hounsfield, view.window) for case in made.manifest.cases for view in case.views} == {
        (True, (40, 400))
    }


def test_a_window_for_all_sequences_leaves_photographs_as_they_are():
    photograph = Image(np.full((1, 8, 8, 3), (200, 150, 120), np.uint8), Grid.regular((1, 8, 8)))
    assert prepare_view(photograph, None, "", DisplaySettings(windows={"": (40, 400)}))[0].window == (
        127.5,
        255,
    )


def test_names_and_experience_are_compared_as_the_analysis_compares_them(scans, tmp_path):
    with pytest.raises(InputError, match="Two readers are called"):
        make_study(scans, tmp_path / "twins", readers="J.S.,J.S")
    make_study(scans, tmp_path / "study", readers="Ana:Senior,Ben:senior")
    assert [link.experience for link in reader_links(tmp_path / "study")[1:]] == ["Senior", "Senior"]
