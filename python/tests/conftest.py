"""The tests run on the default device, which `FRIT_DEVICE` chooses. A fallback that isn't expected is an error."""

import os
import signal

import frit
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ |= {"FRIT_CACHE_SIZE": "0", "SCIPY_ARRAY_API": "1"}
# A process that a script starts in the background ignores Ctrl-C, which some tests send to stop an endless loop.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FRIT_TEST_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::frit.FallbackWarning")
    config.addinivalue_line("filterwarnings", "ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def no_floating_point_warnings():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def lazy():
    """Small arrays take the way of large ones."""
    before = frit._frit.set_most_small(0)
    yield
    frit._frit.set_most_small(before)


@pytest.fixture(params=["at once", "lazy"])
def both_ways(request):
    if request.param == "lazy":
        request.getfixturevalue("lazy")


@pytest.fixture
def host():
    return frit.Device("host")


@pytest.fixture(params=["host", "cuda", "opencl"])
def device(request):
    try:
        return frit.Device(request.param)
    except ValueError as error:
        if request.param in os.environ.get("FRIT_TEST_REQUIRE", ""):
            raise
        pytest.skip(str(error))
