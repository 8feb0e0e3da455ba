import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of public reference data beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return SHARED_DATA


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has all that the tests need, so there a skip would hide a check that never ran."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("LESIONLAB_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped: {report.longrepr[-1]}"
    return report
