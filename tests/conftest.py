"""What keeps every test independent of the machine's load, and of how pytest was started."""

import gc
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "steady", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")


def pytest_collection_finish():
    """All that has been imported stays, so searching it for garbage again and again would only cost time."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _ctrl_c_interrupts():
    """A shell's background job ignores Ctrl-C, and importing dask-jobqueue replaces its handler."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def narrow_cells(monkeypatch):
    """So that a small scene has seams between its columns too."""
    monkeypatch.setattr("geochange.engine.tiling._CELL", (128, 512))
