import os
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

from support import HAS_CUDA_EXTRA, has_gpu
from xptx.runtime import load
from xptx.support.collecting import collect_rarely

os.environ["XPTX_CACHE_DIR"] = "off"
collect_rarely()
# A shell starts a background job with SIGINT ignored. Tests interrupt themselves and their children.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "xptx", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("xptx")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda_extra: needs NVIDIA's compilers, but no GPU")
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")


def pytest_collection_modifyitems(items):
    if any(map(os.environ.get, ("XPTX_ALL_FORMS", "XPTX_EXAMPLES"))):  # These runs take hours.
        for item in items:
            item.add_marker(pytest.mark.timeout(0))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda_extra") and not HAS_CUDA_EXTRA:
        pytest.skip("the cuda extra is not installed")
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no GPU")


@pytest.fixture(scope="session", autouse=True)
def _first_launch():
    """It builds the workers' own code, which a test that watches LLVM would take for a kernel's."""
    load("kernel.func @k() { kernel.return }")["k"].launch(1, 1)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def driver(monkeypatch):
    from fake_driver import FakeDriver

    fake = FakeDriver()
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", fake)
    yield fake
    assert not fake.contexts
