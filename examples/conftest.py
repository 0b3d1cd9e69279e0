from importlib.util import find_spec

import pytest


@pytest.fixture(params=[".cu", ".ptx"])
def suffix(request):
    """Each kernel has its PTX beside it, for machines that NVIDIA's wheels do not serve."""
    if request.param == ".cu" and find_spec("cuda") is None:
        pytest.skip("the cuda extra is not installed")
    return request.param
