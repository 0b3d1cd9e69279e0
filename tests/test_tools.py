"""`xptx-opt` and `xptx-run`, called as their scripts call them."""

import numpy as np
import pytest
from support import ROOT, has_gpu
from test_launching import FILL, SPIN

from xptx.tools import opt, run

MATMUL = str(ROOT / "examples" / "matmul.mlir")


@pytest.fixture
def tool(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)
    monkeypatch.setattr("sys.setrecursionlimit", lambda _: None)
    (tmp_path / "fill.ptx").write_text(FILL)
    (tmp_path / "spin.mlir").write_text(SPIN)

    def call(module, command):
        status = module.main(command.split())
        captured = capfd.readouterr()
        return status, captured.out + captured.err

    return call


def test_arrays_come_from_files_and_generators_and_are_saved(tool):
    a = np.arange(256, dtype="f4").reshape(16, 16)
    np.save("a.npy", np.asfortranarray(a))
    command = f"{MATMUL} --block 16,16 --arg a.npy --arg random:f32:16x16 --arg zeros:float32:16x16"
    assert tool(run, f"{command} --save 1=b.npy --save 2=c.npy") == (0, "")
    assert np.load("b.npy").std() > 0.1
    np.testing.assert_allclose(np.load("c.npy"), a @ np.load("b.npy"), rtol=1e-5)


def test_changed_arrays_are_printed(tool):
    assert tool(run, "fill.ptx --arg range:i32:4 --arg -5 --arg u32:0x10 --arg 0") == (
        0,
        "arg 0: [-5 16  0  3]\n",
    )
    assert tool(run, "fill.ptx --kernel fill --arg f32:9,9,9 --arg f32:0.5 --arg 0 --arg -1e3") == (
        0,
        "arg 0: [    0.5     0.  -2000. ]\n",
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fill.ptx --arg zeros:i32:3", "takes 4 arguments, but got 1; parameter 1 (bits: b32)"),
        (
            "fill.ptx --arg zeros:i32:3 --arg 1 --arg i64:1 --arg 1",
            "parameter 2 (n: i32) has 4 bytes",
        ),
        ("fill.ptx --block 2000", "block.x is 2000"),
        ("fill.ptx --shared-bytes 999999", "shared_bytes is 999999"),
        ("fill.ptx --kernel fil", "did you mean 'fill'"),
        ("fill.ptx --arg zeros:f33:3", "'f33' is not one of the types"),
        ("fill.ptx --arg u8:300", "does not fit in u8"),
        ("fill.ptx --arg absent.npy", "cannot read"),
        ("fill.ptx --arg fill.ptx", "expected one of these forms"),
        ("fill.ptx --arg 1 --save 0=x.npy", "argument 0 is not an array"),
        ("absent.ptx", "absent.ptx: error: cannot read"),
        ("spin.mlir --arg true --arg 0", "takes an array"),
        pytest.param(
            "fill.ptx --device cuda",
            "cuda",
            marks=pytest.mark.skipif(has_gpu(), reason="there is a GPU"),
        ),
    ],
)
def test_run_refuses(tool, command, message):
    status, output = tool(run, command)
    assert status == 1
    assert message in output.replace("no GPU", "cuda")


def test_a_run_that_fails_saves_nothing(tool, tmp_path):
    np.save("out.npy", np.zeros(1, "i4"))
    (tmp_path / "spin.mlir").write_text(
        SPIN.replace("memref<i32>", "memref<?xi32>").replace("memref.store", "//")
    )
    status, output = tool(run, "spin.mlir --arg 1 --arg ones:i32:1 --timeout 0.05 --save 1=out.npy")
    assert (status, np.load("out.npy")[0]) == (1, 0)
    assert "spin.mlir:1:1: error: timeout" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-p kernel-structur", "did you mean 'kernel-structure'"),
        ("-p kernel-specialise{blok=4}", "blok"),
        ("-p kernel-specialise{block=4", "malformed"),
        ("-p kernel-specialise{kernel=nope}", "no kernel 'nope'"),
        ("-t ptx{arch=sm_52}", "not an architecture"),
        ("-t ptx{ach=sm_80}", "ach"),
        ("-p kernel-fission -t ptx", "for the CPU only"),
        ("-p convert-ptx-to-llvm", "convert-kernel-to-ptx"),
    ],
)
def test_a_failed_opt_leaves_its_output_file(tool, tmp_path, options, message):
    (tmp_path / "out").write_text("precious")
    status, output = tool(opt, f"fill.ptx {options} -o out")
    assert (status, (tmp_path / "out").read_text()) == (1, "precious")
    assert message in output


def test_locations_survive_saving(tool, tmp_path):
    (tmp_path / "é.mlir").write_text(SPIN)
    assert tool(opt, "é.mlir --print-debuginfo -o first.mlir")[0] == 0
    assert tool(opt, "first.mlir --print-debuginfo -o second.mlir")[0] == 0
    assert 'loc("\\C3\\A9.mlir":3:3)' in (tmp_path / "second.mlir").read_text()


@pytest.mark.cuda_extra
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"])
def test_each_architecture_assembles(tool, tmp_path, arch):
    assert tool(opt, f"{MATMUL} -t cubin{{arch={arch}}} -o k.cubin") == (0, "")
    assert (tmp_path / "k.cubin").read_bytes().startswith(b"\x7fELF")
