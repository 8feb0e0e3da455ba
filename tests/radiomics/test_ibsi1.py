import pytest
from support.ibsi import misses, read_case, reference_rows

from lesionlab.features.radiomics.engine import measure_radiomics
from lesionlab.features.radiomics.presets import PRESETS

CONFIGURATIONS = [
    ("ibsi-phantom", "phantom", "digital_phantom", 482),
    ("ibsi-a", "ct", "config_A", 346),
    ("ibsi-b", "ct", "config_B", 346),
    ("ibsi-c", "ct", "config_C", 210),
    ("ibsi-d", "ct", "config_D", 210),
    ("ibsi-e", "ct", "config_E", 210),
]


@pytest.mark.parametrize(("preset", "case", "table", "count"), CONFIGURATIONS)
def test_every_reference_value_is_met(shared, preset, case, table, count):
    result = measure_radiomics(*read_case(shared / "ibsi1" / case), PRESETS[preset])
    rows = reference_rows(shared / "ibsi1" / "reference" / f"{table}.csv")
    assert len(rows) == count
    assert misses(rows, dict(zip(result.names, result.values.tolist(), strict=True))) == []
    # The five features that have no reference value are there too.
    assert len(result.names) == count + 5
    assert result.findings == ()
