import json

import cv2
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from support.photos import as_image, lesion_mask, load, paint, save, write_photo_cohort

import lesionlab as ll
from lesionlab.core.errors import InputError
from lesionlab.io.cohort import read_cohort
from lesionlab.io.cohort_options import CohortOptions
from lesionlab.segmentation.mask_files import made_by
from lesionlab.segmentation.regions import dice
from lesionlab.segmentation.segmenter import load_segmenter
from lesionlab.study.cache import Cache
from lesionlab.study.photos import maker_findings, supply_masks

BLANK = paint(np.zeros((120, 160), bool))


def kinds(findings):
    return {(finding.kind, finding.case) for finding in findings}


def test_segment_writes_masks_names_failures_and_sorts_its_sheet(tmp_path):
    write_photo_cohort(tmp_path, 3)
    save(BLANK, tmp_path / "photos/blank.png")
    save(cv2.GaussianBlur(load(tmp_path / "photos/c2.png"), (0, 0), 9), tmp_path / "photos/c2.png")
    (tmp_path / "photos/broken.jpg").write_bytes(b"\xff\xd8\xff no picture")
    result = ll.segment(tmp_path / "photos", tmp_path / "out", stages=True)
    assert sorted(path.stem for path in (tmp_path / "out").glob("*.png")) == ["c0", "c1", "c2"]
    assert {finding.case for finding in result.findings if finding.leaves_case_out} == {"blank", "broken"}
    assert dice(load(tmp_path / "out/c0.png") > 0, load(tmp_path / "drawn/c0.png") > 0) > 0.95
    assert load(tmp_path / "out/stages/c0.png").shape[1] > 1000
    sheet = result.sheet.read_text(encoding="utf-8")
    assert sheet.index("blank: ") < sheet.index("c2: ") < sheet.index("c0: ")


def test_a_corrected_mask_survives_and_only_overwrite_replaces_it(tmp_path):
    table, out = write_photo_cohort(tmp_path, 2), tmp_path / "out"
    ll.segment(table, out)
    assert made_by(out / "c0.png") == "auto"
    corrected = lesion_mask(9, (120, 160))
    save(corrected, out / "c0.png")
    assert list(ll.segment(table, out, method="pca-otsu").masks["origin"]) == ["corrected", "automatic"]
    assert np.array_equal(load(out / "c0.png") > 0, corrected)
    assert made_by(out / "c1.png") == "pca-otsu"
    ll.segment(table, out, overwrite=True)
    assert made_by(out / "c0.png") == "auto"


def test_a_correction_is_set_aside_when_its_photograph_is_replaced(tmp_path):
    table, out = write_photo_cohort(tmp_path, 2), tmp_path / "out"
    ll.segment(table, out)
    corrected, new = lesion_mask(9, (120, 160)), lesion_mask(7, (120, 160), radius=0.15)
    save(corrected, out / "c0.png")
    save(paint(new), tmp_path / "photos/c0.png")
    assert ("mask-set-aside", "c0") in kinds(ll.segment(table, out).findings)
    assert dice(load(out / "c0.png") > 0, new) > 0.9
    (kept,) = (out / "set-aside").iterdir()
    assert np.array_equal(load(kept) > 0, corrected)
    kept.replace(out / "c0.png")
    assert ll.segment(table, out).masks["origin"][0] == "corrected"


def test_a_mask_goes_when_its_photograph_no_longer_shows_a_lesion(tmp_path):
    table = write_photo_cohort(tmp_path, 2)
    ll.segment(table, tmp_path / "out")
    save(BLANK, tmp_path / "photos/c0.png")
    assert ("no-lesion", "c0") in kinds(ll.segment(table, tmp_path / "out").findings)
    assert not (tmp_path / "out/c0.png").exists()


def test_segment_refuses_to_write_over_its_inputs_or_with_an_unknown_method(tmp_path):
    table = write_photo_cohort(tmp_path, 2, drawn=[0, 1])
    with pytest.raises(InputError, match="among the photographs"):
        ll.segment(table, tmp_path / "photos")
    with pytest.raises(InputError, match="replace one of the inputs"):
        ll.segment(table, tmp_path / "drawn", overwrite=True)
    with pytest.raises(InputError, match="Did you mean 'pca-otsu'"):
        ll.segment(table, tmp_path / "out", method="pca_otsu")


def test_given_masks_win_and_origins_are_counted_by_class(tmp_path):
    cohort = read_cohort(write_photo_cohort(tmp_path, 20, drawn=range(1, 20, 2)))
    save(BLANK, tmp_path / "photos/c0.png")
    save(lesion_mask(2, (120, 160)), tmp_path / "masks/c2.png")
    save(lesion_mask(4, (50, 50)), tmp_path / "masks/c4.png")
    for _ in range(2):  # the second time from the cache, with a mask to put back
        supplied, origins = supply_masks(
            cohort, [""], tmp_path / "masks", "auto", cache=Cache(tmp_path / "cache")
        )
        assert origins.by_class().to_numpy().tolist() == [[10, 0, 0, 0], [0, 1, 7, 2]]
        assert [case.masks[""].path.parent.name for case in supplied.cases[:2]] == ["drawn", "masks"]
        assert list(supplied.table["id"]) == [case.id for case in supplied.cases]
        (tmp_path / "masks/c6.png").unlink()
    assert {("no-lesion", "c0"), ("mask-origin-by-class", "")} <= kinds(supplied.findings)
    (wrong_size,) = [finding for finding in supplied.findings if finding.case == "c4"]
    assert "50" in wrong_size.problem and "160" in wrong_size.problem


def test_a_template_that_finds_only_some_masks_has_the_rest_made(tmp_path):
    table = write_photo_cohort(tmp_path, 4)
    (tmp_path / "drawn/c3.png").unlink()
    for template, made in (("drawn/{id}.png", 1), ("misspelt/{id}.png", 0)):
        cohort = read_cohort(table, CohortOptions(mask=template))
        _, origins = supply_masks(cohort, [""], tmp_path / "masks", "auto", from_template=True)
        assert origins.makers().get("auto", 0) == made


def test_a_change_of_mask_maker_is_flagged():
    assert not maker_findings({"auto": 50, "by hand": 50}, {"auto": 3})
    assert "90 drawn by hand" in maker_findings({"by hand": 90}, {"auto": 3})[0].problem


def test_a_picture_saved_at_twice_the_size_keeps_its_size_features(tmp_path):
    table = write_photo_cohort(tmp_path, 3, drawn=range(3), shape=(240, 320))
    for folder, method in (("photos", cv2.INTER_CUBIC), ("drawn", cv2.INTER_NEAREST)):
        doubled = cv2.resize(load(tmp_path / folder / "c0.png"), (640, 480), interpolation=method)
        save(doubled, tmp_path / folder / "c1.png")
    sizes = ll.extract(table, features="outline")[["outline_area", "outline_perimeter", "outline_diameter"]]
    np.testing.assert_allclose(sizes.iloc[1], sizes.iloc[0], rtol=1e-6)


def test_photographs_alone_give_a_model_that_takes_corrections_and_predicts(tmp_path):
    table, out = write_photo_cohort(tmp_path, 20), tmp_path / "run"
    ll.run(table, out=out, features="outline,colour", models="logistic", folds=2)
    report = (out / "report.html").read_text(encoding="utf-8")
    assert all(words in report for words in ("mean shape", "modes of variation", "more and more harmonics"))
    corrected = lesion_mask(0, (120, 160), radius=0.15)
    save(corrected, out / "masks/c0.png")
    ll.run(table, out=out, features="outline,colour", models="logistic", folds=2)
    area = pd.read_csv(out / "features.csv", index_col="id").loc["c0", "outline_area"]
    assert area == pytest.approx(corrected.sum(), rel=0.01)
    new = write_photo_cohort(tmp_path / "new", 4, shape=(240, 320))
    assert list(ll.predict(out, new)["predicted"]) == ["nv", "mel", "nv", "mel"]


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    table = pd.read_csv(write_photo_cohort(folder, 20, drawn=range(20)))
    table.assign(lesion_id=table.index // 2).to_csv(folder / "cohort.csv", index=False)
    return ll.train_segmenter(folder / "cohort.csv", folder / "net.seg", epochs=40, jobs=1)


def test_a_trained_segmenter_works_on_whole_groups_that_it_never_saw(training):
    numbers = sorted({int(name[1:]) for name in training.held_out["id"]})
    assert numbers[1::2] == [number + 1 for number in numbers[::2]]
    assert training.trained_on + len(numbers) == 20
    assert training.summary().loc["trained", "dice"] > 0.9
    upright = lesion_mask(50, (400, 300))
    segmenter = load_segmenter(str(training.path))
    assert dice(segmenter(as_image(paint(upright))).mask.data[0], upright) > 0.9
    with pytest.raises(InputError, match="No lesion was found"):
        segmenter(as_image(BLANK))


def test_damaged_and_newer_segmenter_files_are_refused(training, tmp_path):
    (tmp_path / "cut").write_bytes(training.path.read_bytes()[:5000])
    weights = safetensors.numpy.load_file(training.path)
    safetensors.numpy.save_file(
        weights, tmp_path / "newer", {"lesionlab-segmenter": json.dumps({"format": 2})}
    )
    for name, words in (("cut", "damaged"), ("newer", "newer release")):
        with pytest.raises(InputError, match=words):
            load_segmenter(str(tmp_path / name))


def test_training_needs_masks_and_a_free_name(training, tmp_path):
    table = write_photo_cohort(tmp_path, 6, drawn=[0])
    with pytest.raises(InputError, match="at least 5"):
        ll.train_segmenter(table, tmp_path / "net.seg")
    with pytest.raises(InputError, match="exists"):
        ll.train_segmenter(table, training.path)


def test_numbered_masks_can_be_traced_to_photographs_that_share_a_name(tmp_path):
    write_photo_cohort(tmp_path, 2)
    save(BLANK, tmp_path / "photos/c0.bmp")
    result = ll.segment(tmp_path / "photos", tmp_path / "out")
    assert "masks-numbered" in {finding.kind for finding in result.findings}
    masks = pd.read_csv(tmp_path / "out/masks.csv").set_index("photograph")["mask"]
    assert pd.isna(masks["c0.bmp"])
    assert dice(load(tmp_path / "out" / masks["c1.png"]) > 0, load(tmp_path / "drawn/c1.png") > 0) > 0.95
