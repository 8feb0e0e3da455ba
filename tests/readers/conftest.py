import pytest
from support.reader_studies import held_out, write_scans


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """Twelve synthetic cases of three classes, with made-up held-out predictions."""
    return held_out(write_scans(tmp_path_factory.mktemp("scans")))
