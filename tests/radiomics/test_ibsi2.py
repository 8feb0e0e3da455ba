import numpy as np
import pytest
from support.ibsi import misses, read_case, reference_rows

from lesionlab.core.images import Mask
from lesionlab.features.radiomics.engine import images_of, measure_radiomics
from lesionlab.features.radiomics.prepare import prepare
from lesionlab.features.radiomics.settings import RadiomicsSettings
from lesionlab.io.images import read_image


def laws_steps(test, phantom, kernels, boundary):
    plain = {"kind": "laws", "kernels": kernels, "boundary": boundary}
    return {
        f"{test}_1": (phantom, plain),
        f"{test}_2": (phantom, plain | {"pooling": "max"}),
        f"{test}_3": (phantom, plain | {"pooling": "max", "energy_distance": 7}),
    }


def wavelet(name, band, **more):
    return {"kind": "wavelet", "wavelet": name, "bands": [band], **more}


NARROW_GABOR = {"kind": "gabor", "sigma": 10, "wavelength": 4, "aspect": 0.5, "boundary": "zero"}
WIDE_GABOR = {"kind": "gabor", "sigma": 20, "wavelength": 8, "aspect": 2.5}
MAPS = {
    **{
        f"1_a_{number}": ("checkerboard", {"kind": "mean", "width": 15, "boundary": boundary})
        for number, boundary in enumerate(["zero", "nearest", "periodic", "mirror"], 1)
    },
    "1_b_1": ("impulse", {"kind": "mean", "width": 15, "boundary": "zero", "by_slice": True}),
    "2_a": ("impulse", {"kind": "log", "sigma": 3, "boundary": "zero"}),
    "2_b": ("checkerboard", {"kind": "log", "sigma": 5}),
    "2_c": ("checkerboard", {"kind": "log", "sigma": 5, "by_slice": True}),
    **laws_steps("3_a", "impulse", "E5L5S5", "zero"),
    **laws_steps("3_b", "checkerboard", "E3W5R5", "mirror"),
    **laws_steps("3_c", "checkerboard", "L5S5", "mirror"),
    "4_a_1": ("impulse", NARROW_GABOR | {"angle": 60}),
    "4_a_2": ("impulse", NARROW_GABOR | {"angle_step": 45, "three_planes": True}),
    "4_b_1": ("sphere", WIDE_GABOR | {"angle": 225}),
    "4_b_2": ("sphere", WIDE_GABOR | {"angle_step": 22.5, "three_planes": True}),
    "5_a_1": ("impulse", wavelet("db2", "LHL", boundary="zero")),
    "5_a_2": ("impulse", wavelet("db2", "LHL", boundary="zero", pooling="mean")),
    "6_a_1": ("sphere", wavelet("coif1", "HHL", boundary="periodic")),
    "6_a_2": ("sphere", wavelet("coif1", "HHL", boundary="periodic", pooling="mean")),
    "7_a_1": ("checkerboard", wavelet("haar", "LLL", level=2, pooling="mean")),
    "7_a_2": ("checkerboard", wavelet("haar", "HHH", level=2, pooling="mean")),
    **{f"8_a_{level}": ("checkerboard", {"kind": "simoncelli", "level": level}) for level in (1, 2, 3)},
    "9_a": ("impulse", {"kind": "log", "sigma": 3, "boundary": "zero", "riesz": (1, 0, 0)}),
    "9_b_1": ("sphere", {"kind": "log", "sigma": 3, "boundary": "zero", "riesz": (0, 2, 0)}),
    "10_b_1": ("pattern_1", {"kind": "simoncelli", "riesz": (0, 2, 0)}),
}


def test_every_reference_map_has_a_test(shared):
    assert sorted(MAPS) == sorted(path.name.split(".")[0] for path in (shared / "ibsi2" / "maps").iterdir())


@pytest.mark.parametrize("test", MAPS)
def test_response_map_is_within_a_hundredth_of_its_range(shared, test):
    phantom, image_filter = MAPS[test]
    image = read_image(shared / "ibsi2" / "phantoms" / f"{phantom}.nii.gz")
    expected = read_image(shared / "ibsi2" / "maps" / f"{test}.nii.gz").data
    settings = RadiomicsSettings.parse({"original": False, "filters": [image_filter]})
    scene = prepare(image, Mask(np.ones(image.grid.shape, bool), image.grid), settings)
    ((_, response, _),) = images_of(scene, settings)
    assert np.abs(response - expected).max() / np.ptp(expected) <= 0.01


def phase_2_filters(in_3d):
    filters = [
        {"kind": "mean", "width": 5},
        {"kind": "log", "sigma": 1.5},
        {"kind": "laws", "kernels": "L5E5" + "E5" * in_3d, "pooling": "max", "energy_distance": 7},
        {
            "kind": "gabor",
            "sigma": 5,
            "wavelength": 2,
            "aspect": 1.5,
            "angle_step": 22.5,
            "three_planes": in_3d,
        },
        wavelet("db3", "L" * in_3d + "LH", pooling="mean"),
        wavelet("db3", "H" * in_3d + "HH", level=2, pooling="mean"),
        {"kind": "simoncelli", "level": 1},
        {"kind": "simoncelli", "level": 2},
    ]
    return [image_filter | {"by_slice": not in_3d} for image_filter in filters]


@pytest.mark.parametrize(("configuration", "count"), [("A", 162), ("B", 161)])
def test_phase_2_values_are_met(shared, configuration, count):
    in_3d = configuration == "B"
    settings = {
        "resampling": {"spacing": 1, "interpolation": "cubic", "round_values": True} if in_3d else {},
        "resegmentation": {"low": -1000, "high": 400},
        "filters": phase_2_filters(in_3d),
        "families": ["firstorder"],
        "naming": "ibsi",
    }
    result = measure_radiomics(*read_case(shared / "ibsi1" / "ct"), RadiomicsSettings.parse(settings))
    rows = [
        row
        for row in reference_rows(shared / "ibsi2" / "phase2_reference.csv")
        if configuration in row["filter_id"]
    ]
    assert len(rows) == count
    found = {}
    for number, values in enumerate(result.values.reshape(9, 18).tolist(), 1):
        own_rows = [row for row in rows if row["filter_id"] == f"{number}.{configuration}"]
        found[number] = misses(own_rows, dict(zip(result.names[:18], values, strict=True)))
    assert not any(found.values()), found
