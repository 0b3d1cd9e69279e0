"""`xptx-exec`: whole programs, their builds, and the research loop around them."""

import inspect
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import ROOT

pytestmark = [pytest.mark.cuda_extra, pytest.mark.skipif(sys.platform != "linux", reason="Linux")]

PROGRAMS = ROOT / "tests" / "programs"
EXEC = [sys.executable, "-m", "xptx.tools.exec"]
WRONG_PASS = """
from xdsl.dialects import arith
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

def is_loaded(value):
    return str(value.type) == "i32" and getattr(value.owner, "name", "") == "kernel.load"

class Subtract(ModulePass):
    name = "subtract"

    def apply(self, ctx, module):
        for op in list(module.walk()):
            if isinstance(op, arith.AddiOp) and is_loaded(op.lhs):
                Rewriter.replace_op(op, arith.SubiOp(*op.operands))
"""


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """A user's machine: the host's compiler, but no CUDA toolkit beside the cuda extra."""
    folder = tmp_path_factory.mktemp("exec")
    paths = [each for each in os.get_exec_path() if not Path(each, "nvcc").exists()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XPTX_CACHE_DIR", str(folder / "cache"))
        patch.setenv("PATH", os.pathsep.join((sysconfig.get_path("scripts"), *paths)))
        patch.chdir(folder)
        (folder / "wrong.py").write_text(WRONG_PASS)
        ran("--", "nvcc", "-lineinfo", "-arch=sm_80", *PROGRAMS.glob("*.cu"), "-o", "runtime")
        yield folder


def ran(*arguments, status=0, tool=EXEC, **options):
    done = subprocess.run(
        [*tool, *arguments], capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def replayed(*arguments, status=0):
    return ran(*arguments, status=status, tool=[sys.executable, "-m", "xptx.tools.run"])


def report_of(*arguments, status=0):
    done = ran("--report", "report.json", *arguments, status=status)
    report = json.loads(Path("report.json").read_text())
    return done, {**report, "kernels": {each["name"]: each for each in report["kernels"]}}


@pytest.mark.parametrize(
    "part",
    ["memory", "symbols", "launches", "streams", "graphs", "conditions", "textures", "forks"],
)
def test_the_runtime_api(part):
    assert ran("./runtime", part).stdout == "done\n"


def test_threads_that_pin_memory_at_once():
    assert {ran("./runtime", "pinning").stdout for _ in range(4)} == {"done\n"}


def test_what_is_missing_is_named_once():
    done = ran("./runtime", "devices")
    assert done.stderr == "xptx-exec: warning: cudaFreeMipmappedArray is not supported\n"


def test_checks_find_nothing_in_a_right_program():
    parts = ("memory", "launches", "textures", "passes", "symbols")
    assert ran("--check", "./runtime", *parts).stdout == "11 25\ndone\n"


def test_a_kernel_prints_in_order_with_its_host():
    assert ran("./runtime", "printing").stdout == "host 1\ndevice 2\nhost 3\ndone\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["./runtime", "asserting"], "assertion failed: number\nin launch 1 of say"),
        (["./runtime", "crashing"], "add used the address 0x40, which is in no allocation"),
        (
            ["--check", "./runtime", "overrunning"],
            "offset 16 of allocation 2 (from cudaMallocManaged) is outside its 16 bytes\n"
            "in launch 1 of add",
        ),
    ],
)
def test_a_fault_fails_a_program_that_ignores_it(arguments, message):
    done, report = report_of(*arguments, status=1)
    assert done.stdout.endswith("done\n")
    assert message in done.stderr and message in report["errors"][0]


def test_device_memory_starts_as_unwritten():
    done, report = report_of("--keep-going", "./runtime", "unwritten", status=1)
    (fault,) = report["faults"]
    assert (fault["kind"], fault["offset"], fault["count"]) == ("uninitialised", 24, 4)
    assert "allocation 2 (from cudaMalloc)" in fault["message"]
    assert "in launch 2 of add" in done.stderr
    assert done.stderr.endswith(": 4 times\n")
    assert done.stdout == "done\n"


def test_bounds_alone_keep_the_vector_path():
    report = report_of(
        "--kinds", "out-of-bounds", "./runtime", "unwritten", "overrunning", status=1
    )[1]
    assert report["kernels"]["add"]["paths"] == {"vector": 3}
    assert [(each["kind"], each["offset"]) for each in report["faults"]] == [("out-of-bounds", 16)]


def test_events_leave_out_the_time_of_compiling(tmp_path):
    slow = "import time\nfrom xdsl.passes import ModulePass\nclass Slow(ModulePass):\n  name = 'slow'\n  def apply(self, c, m): time.sleep(0.2)"
    (tmp_path / "slow.py").write_text(slow)
    done = ran("--load", tmp_path / "slow.py", "-p", "slow", "./runtime", "timing")
    events, wall = map(float, done.stdout.split()[:2])
    assert 0 < events <= wall - 200


def test_a_launch_map_applies_and_a_profile_adds_up():
    passes = "kernel-coarsen{blocks=2}"
    done, report = report_of("-p", passes, "--profile", "--kernel", "add", "./runtime", "passes")
    add, twice = report["kernels"]["add"], report["kernels"]["twice"]
    assert done.stdout == "11 25\ndone\n"
    assert (add["launches"], twice["launches"], twice["profile"]) == (2, 1, None)
    # Each launch has one warp now, which does the work of two blocks.
    assert add["profile"]["global_store_requests"] == 4
    assert done.stderr.splitlines()[1].split()[::8] == ["2", "add"]


def test_only_the_chosen_kernel_goes_through_a_pass():
    wrong = ("--load", "wrong.py", "-p", "subtract")
    assert ran(*wrong, "--kernel", "add", "./runtime", "passes").stdout == "-1 13\ndone\n"
    done = ran(*wrong, "--kernel", "twice", "--kernel", "gone", "./runtime", "passes")
    assert done.stdout == "11 25\ndone\n" and "no kernel 'gone' was launched" in done.stderr


def test_comparing_names_the_pass_and_the_allocation():
    flags = ("--load", "wrong.py", "--compare-passes", "--save-ir", "ir", "-p")
    done = ran(*flags, "kernel-structure,subtract", "./runtime", "passes", status=1)
    assert done.stdout == "11 25\ndone\n"
    assert (
        "in launch 1 of add: pass 2, subtract, changes allocation 1 (from cudaMallocManaged): "
        "8 of 8 values differ; [0] is -1, not 1"
    ) in done.stderr
    assert "arith.subi" in Path("ir", "2-subtract.after.mlir").read_text()
    done = ran(*flags, "kernel-structure", "./runtime", "passes", "printing")
    assert done.stdout.count("device 2") == 1 and "no pass changes a result" in done.stderr


def test_a_saved_launch_is_replayed():
    ran("--save", "second", "--launch", "2", "./runtime", "passes")
    assert os.listdir("second") == ["add.npz"]
    assert replayed("second/add.npz", "--check").stdout == "arg 0: [ 3  4  5  6  7  8  9 10]\n"
    # This one reaches an allocation and a variable through a table.
    ran("--save", "first", "--kernel", "through", "./runtime", "passes")
    wrong = ("--load", "wrong.py", "-p", "subtract", "--compare-passes")
    assert "[0] is 1, not 11" in replayed("first/through.npz", *wrong, status=1).stderr
    replayed("first/through.npz", "-p", "kernel-simplify", "--compare-passes")
    Path("other.npz").write_text("text")
    assert "not a launch that xptx-exec" in replayed("other.npz", status=1).stderr


def test_an_unchanged_makefile(tmp_path):
    shutil.copytree(PROGRAMS / "linked", tmp_path, dirs_exist_ok=True)
    ran("make", "-j2", "-C", tmp_path)
    assert ran(tmp_path / "program").stdout == "56 757\n"


def test_programs_that_were_built_without_it(folder, tmp_path):
    """Compressed PTX is read, also if an RPATH leads to NVIDIA's runtime."""
    (link,) = folder.glob("cache/substitutes/*/link")
    toolkit = (link / "libcudart.so").resolve().parent
    nvcc = [toolkit.parent / "bin" / "nvcc", f"-L{link}"]
    (tmp_path / "k.cu").write_text(
        "__global__ void k(int* p) { *p = 7; }\n"
        "int main() { int* p; if (cudaMallocManaged(&p, 4)) return 0;\n"
        "  k<<<1, 1>>>(p); return cudaDeviceSynchronize() ? 0 : *p; }"
    )
    shared = ["-cudart=shared", "-Xlinker", f"--disable-new-dtags,-rpath,{toolkit}"]
    for flags, status, message in (
        (shared, 7, "1  "),
        ([*shared, "-gencode=arch=compute_80,code=sm_80"], 1, "holds only machine code"),
        ([], 1, "k has NVIDIA's own CUDA runtime within it (static cudart)"),
    ):
        subprocess.run([*nvcc, *flags, tmp_path / "k.cu", "-o", tmp_path / "k"], check=True)
        assert message in ran(tmp_path / "k", status=status).stderr


def test_a_program_that_needs_cublas(tmp_path):
    (tmp_path / "empty.c").write_text("int main() {}")
    library = tmp_path / "libcublas.so.0"
    subprocess.run(
        ["cc", "-shared", "-Wl,-soname,libcublas.so.0", tmp_path / "empty.c", "-o", library],
        check=True,
    )
    subprocess.run(
        ["cc", "-Wl,--no-as-needed", tmp_path / "empty.c", library, "-o", tmp_path / "p"],
        check=True,
    )
    assert "needs cublas, which cannot run here" in ran(tmp_path / "p", status=127).stderr


@pytest.mark.parametrize("script", ["driver.py", "with_numba.py"])
def test_a_python_client(script):
    assert ran(sys.executable, PROGRAMS / script).stdout == "done\n"


def test_a_gpu_gets_the_kernels_after_the_passes():
    """The outer `xptx-exec` is the driver of the inner one."""
    inner = [*EXEC, "--device", "cuda", "--load", "wrong.py", "-p", "subtract", "--report", "inner"]
    (Path("plain.cu")).write_text(
        "__device__ int step = 3;\n__global__ void k(int* p, int* q) { *q = step + *p; }\n"
        "int main() { int *p, *q, one = 1, five = 50; cudaMalloc(&p, 4), cudaMallocHost(&q, 4);\n"
        "  cudaMemcpy(p, &five, 4, cudaMemcpyDefault), cudaMemcpyToSymbol(step, &one, 4);\n"
        "  k<<<1, 1>>>(p, q), cudaDeviceSynchronize(); return *q; }"
    )
    ran("nvcc", "plain.cu", "-o", "plain")
    _, report = report_of("--", *inner, "./plain", status=49)
    assert report["kernels"]["k"]["paths"] == {"vector": 1}
    assert json.loads(Path("inner").read_text())["kernels"][0]["paths"] == {"gpu": 1}


def test_arguments_streams_and_status_pass_through():
    script = 'cat; printf "%s|" "$@"; echo oops >&2; exit 42'
    done = ran("--", "sh", "-c", script, "sh", "-p", "a b", "--", status=42, input="given\n")
    assert (done.stdout, done.stderr) == ("given\n-p|a b|--|", "oops\n")
    assert "cannot run 'no such'" in ran("no such", status=127).stderr
    assert "kernel-structure" in ran("-p", "kernel-structur", "touch", "made", status=1).stderr
    assert not Path("made").exists()


def test_signals_pass_through():
    ran("sh", "-c", "kill -SEGV $$", status=-signal.SIGSEGV)
    script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen([*EXEC, "sh", "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert process.returncode == 9


def test_each_handler_fits_nvidias_declaration(folder):
    from xptx.runtime.substitute import server
    from xptx.runtime.substitute.calls import HANDLERS, Interface, Pointer, handler_for
    from xptx.runtime.substitute.status import Status

    assert server.Interface is Interface  # Importing it registers them.
    interface = Interface(next(folder.glob("cache/substitutes/*")))
    used, misfits = set(), []
    for symbol, _, types in interface.functions:
        if handler := handler_for(symbol):
            used.add(handler.function)
            signature = inspect.signature(handler.function)
            wanted = [each.annotation for each in signature.parameters.values()][1:]
            try:
                signature.bind(None, *types)
                assert all(
                    t.endswith("*") for t, w in zip(types, wanted, strict=False) if w is Pointer
                )
            except (TypeError, AssertionError):
                misfits.append(symbol)
    assert misfits == []
    assert len(used) > 150 and len(HANDLERS) > 450
    for status in Status:
        assert all(interface.constant(status.name_in(each)) for each in ("runtime", "driver"))
