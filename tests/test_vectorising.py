"""The vector path: which kernels take it, and that idle lanes leave no trace."""

import ctypes
import mmap
import os
import random
import tracemalloc
from functools import partial

import numpy as np
import pytest
import random_lanes
from hypothesis import given, settings
from hypothesis import strategies as st

from support import transformed
from xptx.frontend import read
from xptx.lowering import to_ptx
from xptx.lowering.cpu import host
from xptx.runtime import CompileError, KernelFault, load
from xptx.transforms.cpu.vectorise import costs, general_parts, refusals, rerolling

EXAMPLES = int(os.environ.get("XPTX_EXAMPLES", "12"))
FIRST_SEED = int(os.environ.get("XPTX_FIRST_SEED", "0"))
PAGE = mmap.PAGESIZE


def check_random(seed, source_of, repeats=1):
    rng = random.Random(seed)
    program = random_lanes.generate(rng)
    program = program._replace(body=program.body[:3] * (repeats - 1) + program.body)
    number, inputs = rng.choice(random_lanes.NUMBERS), rng.randbytes(random_lanes.INPUT_BYTES + 64)
    out = np.zeros(program.output_bytes, "u1")
    kernel = load(source_of(random_lanes.to_text(program), program))["random"]
    arguments = (out, np.frombuffer(inputs, "u1"), number)
    expected = random_lanes.evaluate(program, number, inputs)
    for _ in ("perhaps quick code", "optimised code"):
        out[:] = 0
        kernel.launch(random_lanes.BLOCKS, program.block, *arguments, timeout=60)
        assert out.tobytes() == expected, kernel.path
        kernel.compile(random_lanes.BLOCKS, program.block)
    return kernel.path


def vector_ir(lanes, text, program):
    block = ",".join(map(str, program.block))
    passes = f"kernel-specialise{{block={block}}},kernel-vectorise{{lanes={lanes}}}"
    return str(transformed(text, passes))


WAYS = {
    "as it is": lambda text, _: text,
    "through PTX": lambda text, _: to_ptx(read(text), "sm_80"),
    "through specialised PTX": lambda text, program: to_ptx(
        transformed(
            WAYS["through PTX"](text, program),
            f"kernel-specialise{{block={','.join(map(str, program.block))}}}",
        )
    ),
    "for any block": lambda text, _: transformed(text, "kernel-vectorise"),
    "from vector IR": partial(vector_ir, 4),
    "with the most lanes and rows": partial(vector_ir, 64),
}


@settings(max_examples=EXAMPLES)
@given(st.integers(0, 2**32), st.sampled_from(list(WAYS)))
def test_random_kernels(seed, way):
    check_random(seed, WAYS[way])


@pytest.mark.parametrize("bits", [128, 512])
def test_each_width_of_registers(bits, monkeypatch):
    """LLVM fits any vector to the real host, so each width's code can run here."""
    monkeypatch.setattr(host, "register_bits", lambda: bits)
    assert check_random(bits, WAYS["as it is"]).name == "vector"


def entry(body, parameters="%out: !kernel.ptr<global>, %n: i32", others=""):
    return f"""kernel.func @k({parameters}) {{
      %t = kernel.thread_id x : i32
      %one = arith.constant 1 : i32
      %c32 = arith.constant 32 : i32
      %low = arith.cmpi ult, %t, %n : i32
      {body}
      kernel.return }}
      {others}"""


SPIN = """scf.while () : () -> () {
        %seen = kernel.load %out order(volatile) : !kernel.ptr<global> -> i32
        %waits = arith.cmpi eq, %seen, %one : i32
        scf.condition(%waits) } do { scf.yield }"""
RECURSIVE = """func.func private @down(%again: i1) {
        %no = arith.constant false
        scf.if %again { func.call @down(%no) : (i1) -> () }
        func.return }"""


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (entry(SPIN), ":7:9: a loop around this kernel.load may wait for another thread"),
        (entry("kernel.barrier id(%one) count(%c32)"), ":6:7: a barrier is named or counted"),
        (
            entry("func.call @down(%low) : (i1) -> ()", others=RECURSIVE),
            ":8:7: 'down' is recursive",
        ),
        (
            entry(
                "scf.if %low { kernel.warp_sync\nkernel.store %t to %out : i32 -> !kernel.ptr<global> } else { kernel.warp_sync }"
            ),
            "the lanes of a warp may not all reach this kernel.warp_sync together",
        ),
    ],
    ids=["spin", "named barrier", "recursion", "two branches"],
)
def test_a_kernel_that_needs_more_says_why(source, reason):
    kernel = load(source)["k"]
    assert kernel.path is None
    kernel.launch(1, 32, np.zeros(1, "i4"), 5)
    assert (kernel.path.name, kernel.path.lanes) == ("general", 1)
    assert kernel.path.reason.endswith(reason)
    assert reason in str(transformed(source, "kernel-vectorise"))


SCALE = """kernel.func @k(%data: !kernel.ptr<global>, %n: i32, %first: i32) {{
  %t = kernel.global_id x : i32
  %inside = arith.cmpi ult, %t, %n : i32
  scf.if %inside {{
    %step = arith.constant {step} : i32
    %spread = arith.muli %t, %step : i32
    %i = arith.addi %spread, %first : i32
    {index}
    %wide = arith.{extend} %j : i32 to i64
    %p = kernel.offset %data, %wide : !kernel.ptr<global>, i64
    %x = kernel.load %p : !kernel.ptr<global> -> {of}
    %y = arith.addi %x, %x : {of}
    kernel.store %y to %p : {of} -> !kernel.ptr<global>
  }}
  kernel.return }}"""
PLAIN = "%j = arith.maxui %i, %i : i32"
OPAQUE = "%none = arith.divui %t, %n : i32\n%j = arith.xori %i, %none : i32"


def test_the_general_path_can_be_forced():
    source = SCALE.format(step=4, index=PLAIN, extend="extsi", of="i32")
    for vectorise, name in ((True, "vector"), (False, "general")):
        kernel, data = load(source, vectorise=vectorise)["k"], np.arange(70, dtype="i4")
        kernel.launch(2, 64, data, 70, 0)
        assert (kernel.path.name, data.tolist()) == (name, list(range(0, 140, 2)))
    assert str(kernel.path) == "the general path: vectorising is turned off"


@pytest.mark.skipif(os.name != "posix", reason="it protects pages")
@pytest.mark.parametrize("index", [PLAIN, OPAQUE], ids=["affine", "varying"])
@pytest.mark.parametrize(("size", "step"), [(4, 1), (1, 1), (8, 1), (4, 2), (4, -1), (2, 9)])
def test_an_idle_lane_touches_no_memory(size, step, index):
    """The last active lane's element lies right beside a page that cannot be touched."""
    memory = np.frombuffer(mmap.mmap(-1, 3 * PAGE), "u1")
    for page in (0, 2):
        at = ctypes.c_void_p(memory.ctypes.data + page * PAGE)
        assert ctypes.CDLL(None).mprotect(at, PAGE, 0) == 0
    data = memory[PAGE : 2 * PAGE].view(f"i{size}")
    source = SCALE.format(step=step * size, index=index, extend="extsi", of=f"i{8 * size}")
    kernel = load(source)["k"]
    for n in (1, 7, 31, 33, 64):
        first = data.size - 1 - (n - 1) * step if step > 0 else n - 1
        data[:] = expected = np.ones_like(data)
        expected[first::step] = 2
        kernel.launch(2, 64, data, n, first * size)
        assert kernel.path.name == "vector"
        np.testing.assert_array_equal(data, expected)


@pytest.mark.skipif(os.name != "posix", reason="it maps memory that it never touches")
@pytest.mark.parametrize(("extend", "wrap"), [("extsi", 2**31), ("extui", 0)])
def test_an_index_that_wraps_between_two_lanes(extend, wrap):
    memory = np.frombuffer(mmap.mmap(-1, 2**32, mmap.MAP_PRIVATE), "u1")
    memory[:64] = memory[-64:] = 1
    kernel = load(SCALE.format(step=1, index=PLAIN, extend=extend, of="i8"))["k"]
    kernel.launch(1, 32, memory.ctypes.data + wrap, 32, wrap - 3)
    assert memory[-4:].tolist() == [1, 2, 2, 2]
    assert memory[:30].tolist() == [2] * 29 + [1]


@pytest.mark.parametrize("of", ["i16", "i32", "i64", "index"])
def test_an_idle_lane_does_not_trap(of):
    source = f"""kernel.func @k(%data: memref<?x{of}>) {{
      %t = kernel.thread_id x
      %zero = arith.constant 0 : {of}
      %top = arith.constant 1000 : {of}
      %x = memref.load %data[%t] : memref<?x{of}>
      %some = arith.cmpi ne, %x, %zero : {of}
      scf.if %some {{
        %positive = arith.cmpi sgt, %x, %zero : {of}
        kernel.assert %positive, "an idle lane got here"
        %q = arith.divsi %top, %x : {of}
        memref.store %q, %data[%t] : memref<?x{of}>
      }}
      kernel.return }}"""
    data = (np.arange(40) % 7).astype({"i16": "i2", "i32": "i4"}.get(of, "i8"))
    expected = [1000 // x if x else 0 for x in data.tolist()]
    (kernel := load(source)["k"]).launch(1, 40, data)
    assert (kernel.path.name, data.tolist()) == ("vector", expected)


@pytest.mark.parametrize(
    "step",
    [
        "%next = arith.maxui %i, %t : i32",
        "%p = kernel.offset %out, %i : !kernel.ptr<global>, i32\n%next = kernel.load %p : !kernel.ptr<global> -> i32",
        "kernel.barrier\n%next = arith.addi %n, %n : i32",
    ],
    ids=["divergent", "lane by lane", "with a barrier"],
)
def test_a_timeout_stops_each_kind_of_loop(step):
    body = f"""%start = arith.muli %t, %c32 : i32
      %last = scf.while (%i = %start) : (i32) -> i32 {{
        {step}
        %goes = arith.cmpi ne, %next, %c32 : i32
        scf.condition(%goes) %next : i32
      }} do {{ ^bb0(%j: i32): scf.yield %j : i32 }}"""
    source = entry(body)
    assert "lanes = " in str(transformed(source, "kernel-vectorise"))
    with pytest.raises(KernelFault, match="timeout"):
        load(source)["k"].launch(9, 32, np.zeros(256, "i4"), 0, timeout=0.05)


def test_a_timeout_stops_a_huge_grid_without_loops():
    kernel = load(entry("%old = kernel.atomic add %one to %out : i32 -> !kernel.ptr<global>"))["k"]
    with pytest.raises(KernelFault, match="timeout"):
        kernel.launch((2**31 - 1, 65535), 32, np.zeros(1, "i4"), 0, timeout=0.05)


def test_memory_does_not_grow_with_the_grid():
    body = "kernel.barrier\n%old = kernel.atomic add %one to %out : i32 -> !kernel.ptr<global>"
    kernel, count = load(entry(body))["k"], np.zeros(1, "i4")
    kernel.launch(1000, 32, count, 0)
    tracemalloc.start()
    kernel.launch(2_000_000, 32, count, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count[0], peak < 500_000) == (32 * 2_001_000, True)


def test_each_block_size_is_compiled_once(monkeypatch):
    texts, real = [], host.compile_object
    monkeypatch.setattr(host, "compile_object", lambda text: texts.append(text) or real(text))
    kernel = load(entry("%old = kernel.atomic add %one to %out : i32 -> !kernel.ptr<global>"))["k"]
    count = np.zeros(1, "i4")
    for grid, block in ((1, 32), (5, 32), (1, 7), (2, 32)):
        kernel.launch(grid, block, count, 0)
    assert (len(texts), count[0]) == (2, 8 * 32 + 7)


def test_the_pass_leaves_one_entry_and_takes_another():
    shared = """func.func private @bump(%p: !kernel.ptr<global>, %by: i32) {
      %third = arith.remui %by, %by : i32
      %sum = arith.addi %by, %third : i32
      %old = kernel.atomic add %sum to %p : i32 -> !kernel.ptr<global>
      func.return }"""
    call = "func.call @bump(%out, %n) : (!kernel.ptr<global>, i32) -> ()"
    other = entry(f"kernel.barrier id(%one) count(%c32)\n{call}").replace("@k", "@other")
    module = transformed(entry(call, others=shared) + other, "kernel-vectorise")
    program, count = load(str(module)), np.zeros(1, "i4")
    for name, path in (("k", "vector"), ("other", "general")):
        program[name].launch(2, 32, count, 3)
        assert program[name].path.name == path
    assert count[0] == 2 * 64 * 3
    with pytest.raises(
        CompileError, match="after kernel-vectorise, this entry is for the CPU only"
    ):
        to_ptx(module)


def test_a_kernel_with_vectors_of_its_own():
    source = """kernel.func @k(%p: !kernel.ptr<global>) {
      %x = kernel.load %p : !kernel.ptr<global> -> vector<4xi32>
      %y = arith.muli %x, %x : vector<4xi32>
      kernel.store %y to %p : vector<4xi32> -> !kernel.ptr<global>
      kernel.return }"""
    data = np.arange(4, dtype="i4")
    (kernel := load(source)["k"]).launch(1, 1, data)
    assert (kernel.path.name, data.tolist()) == ("general", [0, 1, 4, 9])
    with pytest.raises(CompileError, match="vectors have one dimension"):
        load(source.replace("<4x", "<2x2x"))["k"].launch(1, 1, data)


FEW_SEEDS = range(FIRST_SEED, FIRST_SEED + EXAMPLES // 3)


@pytest.mark.parametrize("seed", FEW_SEEDS)
def test_compact_code_gives_the_same_results(seed, monkeypatch):
    monkeypatch.setattr(costs, "_MOST_WEIGHT_INLINED", -1)
    check_random(seed, WAYS["as it is"])


@pytest.mark.parametrize("seed", FEW_SEEDS)
def test_rerolled_code_gives_the_same_results(seed, monkeypatch):
    monkeypatch.setattr(rerolling, "_LEAST_OPS_SAVED", 8)
    monkeypatch.setattr(rerolling, "_LEAST_OPS_IN_A_TRIP", 2)
    check_random(seed, WAYS["as it is"], repeats=5)


@pytest.mark.parametrize("seed", FEW_SEEDS)
def test_a_general_part_may_start_anywhere(seed, monkeypatch):
    def mark_some_stores(entry):
        stores = [op for op in entry.walk() if op.name == "kernel.store"]
        for op in random.Random(seed).sample(stores, 2):
            refusals._mark(op, op, "the test says so")

    monkeypatch.setattr(refusals, "mark_waiting_loops", mark_some_stores)
    monkeypatch.setattr(general_parts, "_LARGEST_SHARE", 1)
    way = ("as it is", "from vector IR", "for any block", "with the most lanes and rows")[seed % 4]
    reason = check_random(seed, WAYS[way]).reason
    assert "the test says so" in reason or reason.endswith("reach this barrier together")


@pytest.mark.cuda_extra
def test_a_struct_that_a_call_returns_keeps_the_vector_path():
    source = """struct Odd { short low; char bytes[7]; };
    __device__ __noinline__ Odd make(int t) {
      Odd odd = {(short)-t};
      for (int i = 0; i < 7; ++i) odd.bytes[i] = t & 1 ? t + i : i;
      return odd;
    }
    __global__ void k(double* x, int* out) {
      int t = threadIdx.x;
      Odd odd = t % 3 ? make(t) : make(1);
      x[t] = sin(x[t]), out[t] = odd.low + 100 * odd.bytes[t % 7];
    }"""
    kernel, x, out = load(source)["k"], np.geomspace(1e-3, 1e12, 64), np.zeros(64, "i4")
    kernel.launch(1, 64, sines := x.copy(), out)
    given = np.where((t := np.arange(64)) % 3, t, 1)
    assert out.tolist() == (-given + 100 * (t % 7 + given * (given & 1))).tolist()
    np.testing.assert_allclose(sines, np.sin(x), rtol=0, atol=1e-14)
    assert kernel.path.name == "vector"


@pytest.mark.parametrize("extend", ["extsi", "extui"])
@pytest.mark.parametrize("test", ["ult", "sle", "ugt", "sge"])
def test_an_extended_index_is_compared_in_each_lane(extend, test):
    source = f"""kernel.func @k(%out: memref<64xi32>, %first: i32, %base: i64, %limit: i64) {{
      %t = kernel.thread_id x
      %lane = arith.index_cast %t : index to i32
      %index = arith.addi %first, %lane : i32
      %wide = arith.{extend} %index : i32 to i64
      %sum = arith.addi %base, %wide : i64
      %holds = arith.cmpi {test}, %sum, %limit : i64
      scf.if %holds {{ memref.store %lane, %out[%t] : memref<64xi32> }}
      kernel.return
    }}"""
    kernel, of = load(source)["k"], "u8" if test[0] == "u" else "i8"
    compare = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
    for first in (0, -9, 2**31 - 9):
        index = (first + np.arange(64)).astype("i4" if extend == "extsi" else "u4").astype("i8")
        for base, limit in ((0, 20), (-5, 3), (2**63 - 7, -(2**63) + 5), (0, 2**31), (7, -1)):
            kernel.launch(1, 64, out := np.full(64, -1, "i4"), first, base, limit)
            holds = compare[test[1:]]((index + base).view(of), np.int64(limit).view(of))
            assert out.tolist() == np.where(holds, np.arange(64), -1).tolist()


@pytest.mark.cuda_extra
@pytest.mark.parametrize(("of", "dtype"), [("char", "i1"), ("int", "i4"), ("double", "f8")])
def test_lanes_exchange_their_places_by_xor(of, dtype):
    source = f"""__global__ void k({of}* values, {of}* out, int k, int shift, int step) {{
      __shared__ {of} tile[80];
      int t = threadIdx.x;
      tile[t + shift] = 0;
      __syncthreads();
      if (t % step == 0) tile[(t ^ k) + shift] = values[t ^ k ^ 5];
      __syncthreads();
      out[t ^ k] = tile[(t ^ 3) + shift];
    }}"""
    kernel, t = load(source)["k"], np.arange(64)
    for k, shift, step in ((0, 0, 1), (21, 0, 3), (63, 0, 2), (42, 7, 5), (8, 16, 1)):
        kernel.launch(1, 64, (t + 1).astype(dtype), out := np.zeros(64, dtype), k, shift, step)
        tile = np.where((t ^ k) % step == 0, (t ^ 5) + 1, 0)
        assert out[t ^ k].tolist() == tile[t ^ 3].tolist()
    assert kernel.path.name == "vector"
