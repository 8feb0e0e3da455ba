import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support.tables import dataset_of, first_fold, fit

from lesionlab.core.cohort import Case
from lesionlab.core.errors import InputError
from lesionlab.core.images import Source
from lesionlab.evaluation.arms import ModelOptions, parse_arm
from lesionlab.models.pipeline import PixelInput
from lesionlab.models.store import from_state, to_state
from lesionlab.study.pixels import inputs_of_arms, inputs_of_model, stored_pixels


def photograph(folder, name, mask):
    Image.fromarray(mask * np.uint8(255)).save(folder / f"{name}_mask.png")
    Image.fromarray(np.where(mask[..., None], [90, 40, 20], [220, 180, 160]).astype(np.uint8)).save(
        folder / f"{name}.png"
    )
    return Case(name, {"": Source(folder / f"{name}.png")}, {"": Source(folder / f"{name}_mask.png")})


def box(height, width=12, shape=(30, 41)):
    mask = np.zeros(shape, bool)
    mask[4 : 4 + height, 6 : 6 + width] = True
    return mask


def test_full_size_pictures_come_back_exactly_and_leave_no_files(tmp_path):
    cases = [photograph(tmp_path, str(height), box(height)) for height in (3, 9, 20)]
    inputs = inputs_of_arms(
        [parse_arm("cnn"), parse_arm("image:cnn")], cases, ModelOptions(protocol="melanoma")
    )
    assert inputs == [PixelInput("mask", (1, 30, 41)), PixelInput("image", (3, 30, 41))]
    with stored_pixels(cases, inputs, folder=tmp_path) as pixels:
        sent = pickle.loads(pickle.dumps(pixels))
        np.testing.assert_array_equal(
            sent(["20", "3"], "mask", None)[:, 0], np.array([box(20), box(3)]) * 255
        )
        assert sent(["9"], "image", None)[0, :, 5, 7].tolist() == [90, 40, 20]
    assert not list(tmp_path.glob("pixels-*"))


def test_other_sizes_are_fitted_to_the_frame_without_distortion(tmp_path):
    cases = [photograph(tmp_path, "tall", box(40, 40, (160, 80)))]
    with stored_pixels(cases, [PixelInput("mask", (1, 30, 40))]) as pixels:
        (picture,) = pixels(["tall"], "mask", 40)[0]
    assert picture.any(axis=0).sum() == 10 and abs(picture.any(axis=1).sum() - 10) <= 1


def test_a_cnn_is_refused_where_no_sequence_is_complete(tmp_path):
    source = {"t1": Source(tmp_path)}, {"t2": Source(tmp_path)}
    with pytest.raises(InputError, match="no sequence has them all"):
        inputs_of_arms(
            [parse_arm("cnn")], [Case(str(n), each, each) for n, each in enumerate(source)], ModelOptions()
        )


@pytest.mark.parametrize("name", ["cnn", "image:cnn"])
def test_a_cnn_arm_runs_and_its_stored_model_reads_new_files(name, tmp_path):
    y = np.arange(36) % 2
    cases = [photograph(tmp_path, str(n), box(5 + 12 * label + n % 5)) for n, label in enumerate(y)]
    options, dataset = ModelOptions(trials=1, epochs=2, cnn_size=20), dataset_of(np.empty((36, 0)))
    fold = first_fold(dataset, y, inner_folds=2)
    with stored_pixels(cases, inputs_of_arms([parse_arm(name)], cases, options)) as pixels:
        result = fit(replace(dataset, pixels=pixels), y, fold, name, options)
    assert result.input_size == 15 * 20 * (1 if name == "cnn" else 3)
    model = from_state(*to_state(result.model))
    with stored_pixels(cases[::-1], inputs_of_model(model)) as pixels:
        again = model.predict_proba(replace(dataset, pixels=pixels).take(fold.test))
    np.testing.assert_array_equal(again, result.probabilities)
