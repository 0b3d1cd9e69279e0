"""The CUDA runtime's own logic, against a stand-in for the driver."""

import sys

import numpy as np
import pytest
from test_constructors import LOGGING
from test_launching import COPY, FILL

from xptx.runtime import DeviceError, KernelFault, LaunchError, load

pytestmark = pytest.mark.cuda_extra


def matrices():
    return np.arange(6, dtype="f4").reshape(3, 2), np.zeros((3, 2), "f4")


def test_host_arrays_are_copied_in_and_out(driver):
    source, target = matrices()
    source.flags.writeable = False
    load(COPY, device="cuda")["copy"].launch(3, 2, source, target)
    assert np.array_equal(target, source)
    assert [driver.calls.count(f"cuMemcpy{way}") for way in ("HtoD", "DtoH")] == [2, 1]
    assert ".target sm_86" in driver.modules[0]
    assert not driver.allocations


def test_arrays_that_overlap_still_do(driver):
    whole = np.arange(8, dtype="f4").reshape(4, 2)
    load(COPY, device="cuda")["copy"].launch(1, 2, whole, whole[3:])
    assert whole.ravel().tolist() == [0, 1, 2, 3, 4, 5, 0, 1]
    assert driver.calls.count("cuMemAlloc") == 1


class DeviceArray:
    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = {**array.__array_interface__, "stream": 5}


def test_device_arrays_are_used_in_place(driver):
    source, target = matrices()
    load(COPY, device="cuda")["copy"].launch(3, 2, DeviceArray(source), DeviceArray(target))
    assert np.array_equal(target, source)
    assert not [call for call in driver.calls if call.startswith("cuMem")]
    assert driver.calls.index("cuStreamSynchronize") < driver.calls.index("cuLaunchKernel")
    with pytest.raises(LaunchError, match=r"parameter 0 .* is on a GPU"):
        load(COPY)["copy"].launch(3, 2, DeviceArray(source), target)


def test_every_status_is_checked(driver):
    def use():
        with load(FILL, device="cuda") as program:
            program.globals["launches"] = 1
            program["fill"].launch(1, 1, np.zeros(3, "i4"), 1, 2, 3, shared_bytes=60_000, timeout=9)

    use()
    for name in sorted(set(driver.calls) - {"cuCtxPopCurrent"}):
        driver.failing = {name: sys.modules["fake_driver"].STATUS.CUDA_ERROR_UNKNOWN}
        if name in ("cuInit", "cuStreamQuery"):
            setattr(driver, name, lambda *_, status=driver.failing[name]: (status,))
        with pytest.raises(DeviceError, match="CUDA_ERROR_UNKNOWN"):
            use()
        vars(driver).pop(name, None)


def test_shared_memory_is_limited_by_the_device(driver):
    with pytest.raises(LaunchError, match="at most 101376 bytes"):
        load(COPY, device="cuda")["copy"].launch(3, 2, *matrices(), shared_bytes=102_000)


def test_a_fault_is_not_hidden_by_the_failures_after_it(driver):
    source = "kernel.func @k(%a: memref<?xf32>) { kernel.trap  kernel.return }"
    with pytest.raises(KernelFault, match="CUDA_ERROR_ASSERT"):
        load(source, device="cuda")["k"].launch(1, 1, np.zeros(1, "f4"))


def test_a_timeout_gives_control_back(driver):
    driver.busy = True
    with pytest.raises(KernelFault) as caught:
        load(COPY, device="cuda")["copy"].launch(3, 2, *matrices(), timeout=0.01)
    assert caught.value.kind == "timeout"
    assert "cuMemFree" not in driver.calls


def test_variables_move_with_the_variants(driver):
    program, out = load(FILL, device="cuda"), np.zeros(3, "f4")
    program.globals["weights"] = np.float32([0, 10, 0])
    for n, bind in ((1, ()), (2, ["n"]), (3, ["n"]), (2, ["n"])):
        program["fill"].launch(1, 1, out, 0, n, n, bind=bind)
        assert (out.view("i4")[1], out[2]) == (n, 10 * n)
    assert (program.globals["launches"], len(driver.modules)) == (44, 3)


def test_binding_is_refused_once_a_variable_points_into_its_module(driver):
    source = """kernel.global global @self : memref<i64>
    kernel.func @k(%n: i32) {
      %p = kernel.address_of @self : !kernel.ptr<global>
      kernel.store %p to %p : !kernel.ptr<global> -> !kernel.ptr<global>
      kernel.return }"""
    kernel = load(source, device="cuda")["k"]
    kernel.launch(1, 1, 5)
    with pytest.raises(LaunchError, match="'self' holds an address"):
        kernel.launch(1, 1, 5, bind="n")


def test_the_runtime_runs_constructors(driver):
    with load(LOGGING, device="cuda") as program:
        assert program.globals["log"] == 2313
        launches = driver.calls.count("cuLaunchKernel")
    assert driver.calls.count("cuLaunchKernel") > launches, "the destructors did not run"
