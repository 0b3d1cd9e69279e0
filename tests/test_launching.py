"""`load` and `launch`: arguments, names, variables, faults, and what is refused."""

import gc
import os
import signal
import subprocess
import sys
import threading
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest

from support import PTX_HEADER, has_gpu
from xptx.frontend import read
from xptx.runtime import CompileError, DeviceError, KernelFault, LaunchError, load
from xptx.runtime.cpu.workers import core_count

FILL = f"""{PTX_HEADER}
.global .s32 launches = 40;
.const .f32 weights[3] = {{1.0, 2.0}};
.visible .entry fill(.param .u64 out, .param .b32 bits, .param .u32 n, .param .f32 x) .maxntid 64 {{
  .reg .b64 %p; .reg .b32 %r<4>; .reg .f32 %f<2>;
  ld.param.u64 %p, [out]; ld.param.b32 %r0, [bits]; ld.param.u32 %r1, [n]; ld.param.f32 %f0, [x];
  ld.const.f32 %f1, [weights+4]; mul.f32 %f0, %f0, %f1;
  st.global.b32 [%p], %r0; st.global.u32 [%p+4], %r1; st.global.f32 [%p+8], %f0;
  red.global.add.s32 [launches], 1;
  ret;
}}"""
COPY = """kernel.func @copy(%from: memref<?x2xf32>, %to: memref<?x2xf32>) {
  %i = kernel.block_id x
  %j = kernel.thread_id x
  %x = memref.load %from[%i, %j] : memref<?x2xf32>
  memref.store %x, %to[%i, %j] : memref<?x2xf32>
  kernel.return }"""
SPIN = """kernel.func @spin(%forever: i1, %out: memref<i32>) {
  %one = arith.constant 1 : i32
  scf.while () : () -> () { scf.condition(%forever) } do { scf.yield }
  memref.store %one, %out[] : memref<i32>
  kernel.return }"""


def words(*values):
    return b"".join(value.tobytes() for value in values)


@pytest.mark.parametrize(
    ("given", "bits"),
    [
        (1.5, np.float32(1.5)),
        (7, np.int32(7)),
        (np.float32(-2), np.float32(-2)),
        (np.uint32(9), np.int32(9)),
    ],
)
def test_for_untyped_bits_the_value_decides(device, given, bits):
    out = np.zeros(3, "i4")
    load(FILL, device=device)["fill"].launch(1, 1, out, given, -1, 3)
    assert out.tobytes() == words(bits, np.int32(-1), np.float32(6))


OUT = np.zeros(3, "i4")


@pytest.mark.parametrize(
    ("grid", "block", "arguments", "options", "message"),
    [
        (1, 1, (OUT, 1, 2), {}, r"takes 4 arguments, but got 3; parameter 3 \(x: f32\)"),
        (1, 1, (OUT, 1, 2, 3, 4), {}, "takes 4 arguments, but got 5"),
        (1, 1, (OUT, 1, np.int64(2), 3), {}, r"parameter 2 \(n: i32\) has 4 bytes, but the int64"),
        (1, 1, (OUT, 1, 2.0, 3), {}, r"parameter 2 .* takes an integer"),
        (1, 1, (OUT, 1, np.float32(2), 3), {}, r"parameter 2 .* cannot take a float32"),
        (1, 1, (OUT, 1, 2**32, 3), {}, "does not fit in parameter 2"),
        (1, 1, (OUT, 1, 2, 1e60), {}, "does not fit in parameter 3"),
        (1, 1, (OUT, 1, OUT, 3), {}, r"parameter 2 .* not an array"),
        (1, 1, ([0, 0, 0], 1, 2, 3), {}, r"parameter 0 .* cannot take a list"),
        (
            1,
            1,
            (np.zeros(6, "i4")[::2], 1, 2, 3),
            {},
            r"parameter 0 \(out: i64\) is not contiguous",
        ),
        (1, 1, (np.zeros(3, ">i4"), 1, 2, 3), {}, "parameter 0"),
        (1, 1025, (OUT, 1, 2, 3), {}, "block.x is 1025, but must be from 1 to 1024"),
        (1, (9, 8), (OUT, 1, 2, 3), {}, "72 threads, but at most 64"),
        (0, 1, (OUT, 1, 2, 3), {}, "grid.x is 0"),
        ((1, 1, 1, 1), 1, (OUT, 1, 2, 3), {}, "grid is an integer or a tuple"),
        (1.0, 1, (OUT, 1, 2, 3), {}, "grid is an integer or a tuple"),
        (1, 1, (OUT, 1, 2, 3), {"shared_bytes": 1 << 20}, "shared_bytes is 1048576"),
        (1, 1, (OUT, 1, 2, 3), {"shared_bytes": -1}, "shared_bytes is a whole number"),
        (1, 1, (OUT, 1, 2, 3), {"timeout": 0}, "timeout must be above 0"),
        (1, 1, (OUT, 1, 2, 3), {"timeout": float("nan")}, "timeout must be above 0"),
        *(
            (1, 1, (OUT, 1, 2, 3), {"timeout": wrong}, "timeout is a number of seconds")
            for wrong in ("5", [1], 1j, np.ones(2), timedelta(seconds=1))
        ),
        (1, 1, (OUT, 1, 2, 3), {"bind": ["out"]}, r"parameter 0 .* cannot be bound"),
        (1, 1, (OUT, 1, 2, 3), {"bind": ["bitz"]}, "did you mean 'bits'"),
    ],
)
def test_a_wrong_launch_is_refused_before_it_runs(grid, block, arguments, options, message):
    program = load(FILL)
    with pytest.raises(LaunchError, match=message):
        program["fill"].launch(grid, block, *arguments, **options)
    assert program.globals["launches"] == 40


@pytest.mark.parametrize(
    "wrong",
    [np.zeros((3, 2)), np.zeros((3, 2), "i4"), np.zeros((2, 3), "f4"), np.zeros(6, "f4"), 4096],
)
def test_a_memref_checks_type_and_shape(wrong):
    with pytest.raises(LaunchError, match=r"parameter 1 \(to: memref<\?x2xf32>\)"):
        load(COPY)["copy"].launch(3, 2, np.zeros((3, 2), "f4"), wrong)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_arrays_and_raw_addresses_are_changed_in_place():
    source, target = np.arange(6, dtype="f4").reshape(3, 2), np.zeros((4, 2), "f4")
    load(COPY)["copy"].launch(3, 2, OnlyDLPack(source), OnlyDLPack(target[1:]))
    assert np.array_equal(target[1:], source)
    with pytest.raises(LaunchError, match="not contiguous"):
        load(COPY)["copy"].launch(1, 2, OnlyDLPack(source[::2]), target)
    out = np.zeros(3, "i4")
    load(FILL)["fill"].launch(1, 1, out.ctypes.data, 1, 2, 0)
    assert out.tolist() == [1, 2, 0]


def test_variables_are_read_written_and_shared_by_variants(device):
    program, out = load(FILL, device=device), np.zeros(3, "f4")
    assert program.globals["weights"].tolist() == [1, 2, 0]
    program.globals["weights"] = [0, 10, 0]
    for n, bind in ((1, ()), (2, ["n"]), (3, ["n", 3]), (2, ["n"])):
        program["fill"].launch(1, 1, out, 0, n, n, bind=bind)
        assert (out.view("i4")[1], out[2]) == (n, 10 * n)
    assert program.globals["launches"] == 44
    assert load(FILL, device=device).globals["launches"] == 40
    with pytest.raises(LaunchError, match="has 12 bytes, not 24"):
        program.globals["weights"] = np.zeros(3)
    with pytest.raises(KeyError, match="did you mean 'weights'"):
        program.globals["wieghts"]


def test_each_set_of_bound_values_is_compiled_once(monkeypatch):
    from xptx.lowering.cpu import host

    texts, real = [], host.compile_object
    monkeypatch.setattr(host, "compile_object", lambda text: texts.append(text) or real(text))
    kernel, out = load(FILL)["fill"], np.zeros(3, "f4")
    for n, x in ((123456, 0.0), (123456, 0.0), (123456, -0.0), (7, 0.0)):
        kernel.launch(1, 1, out, 0, n, x, bind=("n", "x"))
        assert words(out[2]) == words(np.float32(x))
    assert ["123456" in text for text in texts] == [True, True, False]


def test_a_launch_that_contradicts_a_binding_is_refused():
    kernel = load(FILL, passes='kernel-specialise{block=4 grid=2 args="2=5","1=0.5"}')["fill"]
    out = np.zeros(3, "f4")
    kernel.launch(2, 4, out, 0.5, 5, 1)
    assert (out[0], out.view("i4")[1]) == (0.5, 5)
    for grid, block, bits, n, message in (
        (2, 8, 0.5, 5, r"built for \(4, 1, 1\)"),
        (1, 4, 0.5, 5, r"built for \(2, 1, 1\)"),
        (2, 4, 0.5, 6, "parameter 2 .* is 6, but the kernel was specialised to 5"),
        (2, 4, 0.25, 5, "specialised to 0.5"),
    ):
        with pytest.raises(LaunchError, match=message):
            kernel.launch(grid, block, out, bits, n, 1)


def test_load_leaves_a_module_as_it_was():
    module = read(SPIN)
    before = str(module)
    load(module, passes="kernel-flatten")["spin"].launch(1, 1, False, np.zeros((), "i4"))
    assert str(module) == before


def test_names_that_are_not_there():
    with pytest.raises(KeyError, match="did you mean 'copy'"):
        load(COPY)["cpy"]
    with pytest.raises(CompileError, match="there is no kernel"):
        load("func.func @f() { func.return }")
    with pytest.raises(CompileError, match="did you mean 'kernel-structure'"):
        load(COPY, passes="kernel-structur")
    with pytest.raises(DeviceError, match="'cpu' or 'cuda'"):
        load(COPY, device="gpu")


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_a_missing_gpu_is_one_line():
    with pytest.raises(DeviceError, match=r"^[^\n]*(no GPU|cuda-bindings)[^\n]*$"):
        load(COPY, device="cuda")


TEMPLATES = """
__device__ int calls;
namespace outer { __global__ void plain(int* out) { *out = 1; } }
__global__ void twin(int* out) {}
__global__ void twin(float* out) {}
template <class T, unsigned N> __global__ void scale(T* x) { x[threadIdx.x] *= N * FACTOR; ++calls; }
template __global__ void scale<int, 2>(int*);
"""


@pytest.mark.cuda_extra
@pytest.mark.parametrize(
    "host_code", ["", "#include <vector>\nint main() { return std::vector<int>().size(); }"]
)
def test_names_and_templates_of_cxx(device, host_code):
    program = load(TEMPLATES + host_code, defines={"FACTOR": 10}, device=device)
    integers, floats = np.zeros(1, "i4"), np.ones(1, "f4")
    program["plain"].launch(1, 1, integers)
    program["scale"].launch(1, 1, integers)
    program["scale<int,2>"].launch(1, 1, integers)
    program["scale<float, 4 + 4>"].launch(1, 1, floats)
    assert (integers[0], floats[0], program.globals["calls"]) == (400, 80, 3)
    assert program["outer::plain"].name == "_ZN5outer5plainEPi"
    with pytest.raises(KeyError, match="may mean several"):
        program["twin"]


def test_a_timeout_stops_an_endless_loop_and_the_program_goes_on():
    kernel, out = load(SPIN)["spin"], np.zeros((), "i4")
    with pytest.raises(KernelFault) as caught:
        kernel.launch(100, 2, True, out, timeout=0.05)
    assert (caught.value.kind, out) == ("timeout", 0)
    for timeout in (None, Decimal(60), np.float32(60), 10**400, float("inf")):
        kernel.launch(1, 1, False, out := np.zeros((), "i4"), timeout=timeout)
        assert out == 1


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
def test_an_interrupt_stops_an_endless_loop():
    kernel, out = load(SPIN)["spin"], np.zeros((), "i4")
    kernel.launch(1, 4, False, out)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        kernel.launch(4, 4, True, out, timeout=60)


@pytest.mark.parametrize(
    ("body", "kind", "line", "thread"),
    [
        ('kernel.assert %low, "too high"', "assert", 5, 33),
        ("scf.if %low {} else {\nkernel.trap }", "trap", 6, 33),
        ("%n = arith.constant 96 : i32\nkernel.barrier count(%n)", "deadlock", 6, 0),
        ("scf.if %low {\nkernel.barrier } else { kernel.warp_sync }", "deadlock", 6, 0),
        ("func.call @down(%t) : (i32) -> ()", "stack-overflow", 7, 0),
        (
            "%p = kernel.to_ptr %t : i32 to !kernel.ptr\nkernel.call_indirect %p() : !kernel.ptr, () -> ()",
            "trap",
            6,
            0,
        ),
    ],
)
def test_faults_name_their_place(body, kind, line, thread):
    source = f"""kernel.func @k() {{
      %t = kernel.thread_id x : i32
      %c33 = arith.constant 33 : i32
      %low = arith.cmpi ult, %t, %c33 : i32
      {body}
      kernel.return }}
    func.func private @down(%x: i32) {{ func.call @down(%x) : (i32) -> ()  func.return }}"""
    with pytest.raises(KernelFault) as caught:
        load(source)["k"].launch(1, 64)
    fault = caught.value
    assert (fault.kind, fault.position.line) == (kind, line)
    assert (fault.block, fault.thread) == ((0, 0, 0), (thread, 0, 0))


def test_an_unsupported_instruction_is_refused_and_other_kernels_run():
    source = (
        FILL
        + "\n.entry other() {\n .reg .b32 %r;\n getctarank.shared::cluster.u32 %r, %r;\n ret; }"
    )
    program = load(source)
    with pytest.raises(CompileError, match=r":17:2: error: .*'getctarank.* CPU"):
        program["other"].launch(1, 1)
    program["fill"].launch(1, 1, OUT.copy(), 0, 0, 0)
    assert program.globals["launches"] == 41


@pytest.mark.skipif(core_count() < 2, reason="there is one core")
def test_blocks_run_at_the_same_time():
    """Each of two blocks waits for the other."""
    source = """kernel.func @meet(%count: memref<i32>) {
      %one = arith.constant 1 : i32
      %old = kernel.atomic add %one to %count : i32 -> memref<i32>
      scf.while () : () -> () {
        %now = kernel.atomic max %one to %count : i32 -> memref<i32>
        %alone = arith.cmpi eq, %now, %one : i32
        scf.condition(%alone)
      } do { scf.yield }
      kernel.return }"""
    count = np.zeros((), "i4")
    load(source)["meet"].launch(2, 1, count, timeout=60)
    assert count == 2


def test_every_thread_of_a_three_dimensional_launch_runs_once():
    source = """kernel.func @mark(%out: memref<?x?x?xi32>) {
      %x = kernel.global_id x
      %y = kernel.global_id y
      %z = kernel.global_id z
      %one = arith.constant 1 : i32
      kernel.barrier
      %old = kernel.atomic add %one to %out[%z, %y, %x] : i32 -> memref<?x?x?xi32>
      kernel.return }"""
    kernel = load(source)["mark"]
    outs = [np.zeros((2 * 7, 3 * 5, 11 * 3), "i4") for _ in range(3)]
    launches = [
        threading.Thread(target=kernel.launch, args=((11, 3, 2), (3, 5, 7), out)) for out in outs
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        for launch in launches:
            action(launch)
    assert all((out == 1).all() for out in outs)


def test_the_runtime_loads_no_compiler_until_it_needs_one():
    code = "import sys, xptx.runtime, xptx.dialects; print([m for m in ('xdsl', 'llvmlite') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_code_outlives_the_linker_that_loaded_it(monkeypatch):
    monkeypatch.setattr("xptx.lowering.cpu.host._LIBRARIES_PER_LINKER", 1)
    kernel, out = load(FILL)["fill"], np.zeros(3, "i4")
    for n in (1, 2, 3, 1, 2):
        kernel.launch(1, 1, out, 0, n, 0, bind="n")
        assert out[1] == n
        gc.collect()


@pytest.mark.parametrize("threshold", [0, 700, 10**6])
def test_compiling_leaves_the_garbage_collector_as_it_was(threshold):
    before = gc.get_threshold()
    gc.set_threshold(threshold, 11, 12)
    try:
        load(COPY)["copy"].compile(1, 2)
        with pytest.raises(CompileError):
            load(COPY.replace("%from[", "%missing["))
        assert gc.get_threshold() == (threshold, 11, 12)
    finally:
        gc.set_threshold(*before)
