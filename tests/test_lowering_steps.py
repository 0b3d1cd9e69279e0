"""The targets' flat pipelines: stopping and going on, passes between steps, and the options."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pytest

from support import ROOT, ops_named
from xptx.frontend import read
from xptx.ir import Builder
from xptx.lowering import cpu_pipeline, ptx_pipeline, ptxas_statistics, to_cubin, to_ptx
from xptx.lowering.cpu.layout_attribute import layout_of
from xptx.runtime import CompileError, load
from xptx.tools.opt import main
from xptx.transforms import FunctionPass, PassError, apply_passes

MIRROR = ROOT / "examples" / "mirror.ptx"
REVERSE = ROOT / "examples" / "reverse.mlir"
MATMUL = ROOT / "examples" / "matmul.mlir"
COLLATZ = ROOT / "examples" / "divergence" / "collatz.ptx"


def instructions(ptx):
    return re.findall(r"(?m)^\s+(?:@\S+\s+)?([a-z][\w.]+)", ptx)


def stages(module, steps):
    """The module after each step, as it is read back from its text."""
    for step in steps:
        apply_passes(module, step)
        module = read(str(module))
        yield step.name, module


@pytest.mark.parametrize(
    ("path", "passes"),
    [(MATMUL, ""), (COLLATZ, ""), (MIRROR, "kernel-specialise{block=64}")],
    ids=["by hand", "imported", "specialised"],
)
def test_the_gpu_goes_on_from_the_text_of_any_step(path, passes):
    module = read(path)
    apply_passes(module, passes)
    whole = instructions(to_ptx(module))
    for name, stage in stages(module, ptx_pipeline()):
        assert instructions(to_ptx(stage)) == whole, name


@pytest.mark.parametrize("options", [{}, {"check": True}, {"vectorise": True}], ids=str)
def test_the_cpu_goes_on_from_the_text_of_any_step(options, tmp_path):
    steps, saved = cpu_pipeline(**options), tmp_path / "stage.mlir"
    names = [step.name for step in steps]
    steps = [replace(step, lanes=4) if step.name == "cpu-vectorise" else step for step in steps]
    for index, (name, stage) in enumerate(stages(read(REVERSE), steps)):
        if index < names.index("cpu-bind-context"):
            values = np.arange(4, dtype="i4")
            load(stage, check="check" in options)["reverse"].launch(1, 4, values)
            assert values.tolist() == [3, 2, 1, 0], name
        else:
            saved.write_text(str(stage))
            assert main([str(saved), "-t", "llvm-ir", "-o", str(tmp_path / "out.ll")]) == 0
            assert "define i32 @reverse.run_grid(" in (tmp_path / "out.ll").read_text(), name
    assert not [op for op in stage.walk() if op is not stage and "llvm." not in op.name]
    layout = layout_of(stage)
    assert (layout.checks is not None, layout.lanes > 1) == (
        "check" in options,
        "vectorise" in options,
    )


@dataclass(frozen=True)
class StoreOneMore(FunctionPass):
    """Adds 1 to each integer that is stored through a generic pointer."""

    name = "store-one-more"

    def run(self, function, analyses):
        for op in ops_named(function, "kernel.store"):
            if str(op.address.type) == "!kernel.ptr":
                op.operands[1] = (Builder.before(op)[op.values[0]] + 1).value
        return True


@pytest.mark.parametrize("options", [{}, {"vectorise": False}, {"check": True}], ids=str)
def test_an_inserted_pass_runs_on_each_path(options):
    """The kernel stores twice, and before its memrefs are lowered it has no `kernel.store`."""
    for step, expected in (
        ("kernel-flatten", [3, 2, 1, 0]),
        ("kernel-lower-memrefs", [5, 4, 3, 2]),
    ):
        values = np.arange(4, dtype="i4")
        program = load(REVERSE, insert_after={step: StoreOneMore()}, **options)
        program["reverse"].launch(1, 4, values)
        assert values.tolist() == expected


def test_an_inserted_pass_reaches_the_ptx():
    ptx = to_ptx(read(REVERSE), insert_after={"kernel-lower-memrefs": [StoreOneMore(), "cse"]})
    values = np.arange(4, dtype="i4")
    load(ptx)["reverse"].launch(1, 4, values, 4)
    assert values.tolist() == [5, 4, 3, 2]


def test_a_step_of_the_general_path_chooses_that_path():
    kernel = load(REVERSE, insert_after={"cpu-fission": "kernel-simplify"})["reverse"]
    kernel.launch(1, 4, np.arange(4, dtype="i4"))
    assert kernel.path.name == "general"


def test_an_inserted_pass_is_not_answered_from_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XPTX_CACHE_DIR", str(tmp_path))
    results = []
    for insertions in (None, {"kernel-lower-memrefs": StoreOneMore()}, None):
        values = np.arange(4, dtype="i4")
        load(REVERSE, insert_after=insertions)["reverse"].launch(1, 4, values)
        results.append(values[0])
    assert results == [3, 5, 3]


@dataclass(frozen=True)
class AddArithmetic(FunctionPass):
    name = "add-arithmetic"

    def run(self, function, analyses):
        Builder.at_start(function.body.blocks[0], function.location).constant(1)
        return True


@dataclass(frozen=True)
class DropTerminator(FunctionPass):
    name = "drop-terminator"

    def run(self, function, analyses):
        function.body.blocks[0].last_op.detach()
        return True


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opt": 4}, "opt is 0, 1, 2 or 3, not 4"),
        ({"opt": "0"}, "opt is 0, 1, 2 or 3, not '0'"),
        ({"max_registers": 0}, "max-registers is a number from 1 to 255, not 0"),
        ({"insert_after": "cse"}, "insert_after maps the names of steps to passes"),
        ({"insert_after": {"cpu-fission": "cse"}}, "has no step 'cpu-fission'"),
        ({"opt": 0, "insert_after": {"nvptx-keep-loops": "cse"}}, "has no step 'nvptx-keep-loops'"),
        (
            {"insert_after": {"convert-arith-to-llvm": AddArithmetic()}},
            "arith.constant is not supported on the GPU after convert-arith-to-llvm",
        ),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(CompileError, match=message):
        to_ptx(read(REVERSE), **options)


def test_an_inserted_pass_is_verified():
    with pytest.raises(PassError, match="after drop-terminator"):
        to_ptx(read(REVERSE), insert_after={"kernel-flatten": DropTerminator()})


def test_load_refuses_a_step_that_no_path_has():
    with pytest.raises(CompileError, match="has no step 'cpu-instrument'"):
        load(REVERSE, insert_after={"cpu-instrument": "cse"})


def test_code_for_one_target_is_refused_by_the_other():
    steps = ptx_pipeline()
    with pytest.raises(CompileError, match="converted for the target 'ptx', not 'cpu'"):
        load(REVERSE, passes=steps[:-1])
    with pytest.raises(CompileError, match="cannot be loaded after cpu-bind-context"):
        load(REVERSE, passes="kernel-fission,cpu-bind-context")


@pytest.mark.parametrize("opt", range(4))
def test_each_level_gives_the_right_result(opt):
    a, b = np.random.default_rng(0).integers(-4, 4, (2, 16, 16)).astype("f4")
    c = np.zeros_like(a)
    kernel = load(to_ptx(read(MATMUL), opt=opt))["matmul"]
    kernel.launch(1, (16, 16), a, 16, 16, b, 16, 16, c, 16, 16)
    assert (c == a @ b).all()


@pytest.mark.cuda_extra
def test_the_cubin_is_an_elf_file_with_the_kernel():
    cubin = to_cubin(read(REVERSE), "sm_80")
    assert cubin.startswith(b"\x7fELF")
    assert b".text.reverse\0" in cubin


@pytest.mark.cuda_extra
def test_the_options_reach_ptxas():
    module = read(MATMUL)
    free = ptxas_statistics(module)["matmul"]
    limited = ptxas_statistics(module, max_registers=24)["matmul"]
    assert limited.registers <= 24 < free.registers
    assert free.shared == 2 * 16 * 16 * 4
    source = ROOT / "tests" / "filecheck" / "lowering" / "nvptx-keep-redundancy.mlir"
    kept, merged = (ptxas_statistics(read(source), opt=opt)["duplicated"] for opt in (0, 3))
    assert kept.instructions >= merged.instructions + 3
