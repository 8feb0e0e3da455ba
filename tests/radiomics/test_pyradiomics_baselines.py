import ast
import csv

import pytest

from lesionlab.features.radiomics.catalogue import all_features
from lesionlab.features.radiomics.engine import measure_radiomics
from lesionlab.features.radiomics.presets import PRESETS
from lesionlab.features.radiomics.pyradiomics import from_parameters
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask

TEXTURES = ["glcm", "glrlm", "glszm", "ngtdm", "gldm"]
FROM_THE_MESH = ("MeshVolume", "Surface", "Sphericity")


def read_case(shared, name):
    image = read_image(shared / "pyradiomics" / f"{name}_image.nrrd")
    return image, read_mask(shared / "pyradiomics" / f"{name}_label.nrrd", like=image)


def baselines(shared, family):
    path = shared / "pyradiomics" / "baseline" / f"baseline_{family}.csv"
    with path.open(encoding="utf-8", newline="") as file:
        keys, *columns = zip(*(row for row in csv.reader(file) if row), strict=True)
    return {column[0]: dict(zip(keys, column, strict=True)) for column in columns}


def features_in(column):
    return {name: float(value) for name, value in column.items() if name.startswith("original_")}


@pytest.mark.parametrize("case", ["brain1", "breast1"])
@pytest.mark.parametrize("family", ["shape", "firstorder", *TEXTURES])
def test_every_baseline_column_is_met(shared, case, family):
    image, mask = read_case(shared, case)
    columns = {name: column for name, column in baselines(shared, family).items() if name.startswith(case)}
    assert columns
    for name, column in columns.items():
        setting = ast.literal_eval(column["diagnostics_Configuration_Settings"])
        result = measure_radiomics(
            image, mask, from_parameters({"setting": setting, "featureClass": {family: []}})
        )
        ours = dict(zip(result.names, result.values.tolist(), strict=True))
        assert ours == pytest.approx(
            features_in(column), rel=1e-3 if family == "shape" else 1e-6, abs=1e-7
        ), name


def test_native_matches_the_baselines_but_for_the_known_departures(shared):
    result = measure_radiomics(*read_case(shared, "brain1"), PRESETS["native"])
    ours = dict(zip(result.names, result.values.tolist(), strict=True))
    theirs = {}
    for family in ["shape", "firstorder", *TEXTURES]:
        theirs |= features_in(baselines(shared, family)["brain1_FBN" if family in TEXTURES else "brain1"])
    shifted_or_binned = {"Energy", "TotalEnergy", "RootMeanSquared", "Entropy", "Uniformity"}
    compared = 0
    for feature in all_features():
        expected = theirs.get(f"original_{feature.family}_{feature.pyradiomics_name}")
        if expected is None or feature.name == "mcc" or feature.pyradiomics_name in shifted_or_binned:
            continue
        if feature.name == "kurtosis":
            expected -= 3
        if feature.name.endswith("axis_length"):
            expected *= (4137 / 4136) ** 0.5
        tolerance = 1e-3 if feature.pyradiomics_name.startswith(FROM_THE_MESH) else 1e-6
        assert ours[feature.key] == pytest.approx(expected, rel=tolerance), feature.key
        compared += 1
    assert compared == 101
