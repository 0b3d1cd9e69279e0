"""NVIDIA's PTX for random CUDA gives what g++ computes from the same source.

XPTX_EXAMPLES sets how many kernels are tried, and XPTX_FIRST_SEED which. A failure names its seed,
and `python tests/random_cuda.py SEED` prints that kernel. Every fifth also has `--tile-loop`, and
the one after each of those has `--like-arms`.
"""

import os
import random
import shutil

import numpy as np
import pytest
from host_oracle import HEADERS, PRODUCERS, host_results, nvidia_ptx
from random_cuda import generate

from support import transformed
from xptx.lowering import to_ptx
from xptx.lowering.nvptx.toolkit import assemble
from xptx.runtime import CheckOptions, load

pytestmark = [
    pytest.mark.cuda_extra,
    pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++"),
]

FIRST = int(os.environ.get("XPTX_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("XPTX_EXAMPLES", "18")))
BATCH = 50
PASSES = "structure simplify inline flatten split-barriers eliminate-barriers specialise".split()
PASSES += ["unroll{factor=3}", "raise{reroll}", "pad-shared", "meld{threshold=0}"]
PASSES += ["coarsen{threads=2}", "coarsen{blocks=2}"]


def case_of(seed):
    return generate(seed, has_tile_loop=seed % 5 == 0, has_like_arms=seed % 5 == 1)


def pipeline(rng, case):
    sizes = f"block={','.join(map(str, case.block))} grid={','.join(map(str, case.grid))}"
    names = [*PASSES, f'specialise{{{sizes} args="3={case.number}"}}']
    names = rng.choices(names, k=rng.randint(1, 4))
    if "staged[" in case.source:
        names.insert(rng.randrange(len(names)), f"pipeline{{stages={rng.randint(2, 4)}}}")
    if "if (t % 3) {" in case.source:
        names.insert(rng.randrange(len(names)), "meld")
    return ",".join(f"kernel-{name}" for name in names)


def routes(seed, case):
    """Each way to run the kernel: what to call it, a source, and the options of `load`."""
    rng = random.Random(seed)
    producer = list(PRODUCERS)[seed % len(PRODUCERS)]
    ptx = nvidia_ptx((HEADERS / "common.h").read_text() + case.source, producer)
    passes = pipeline(rng, case)
    modules = [("", transformed(ptx)), (passes, transformed(ptx, passes))]
    rng.shuffle(modules)
    general = {"check": True} if rng.random() < 0.3 else {"vectorise": False}
    fastest = {"check": CheckOptions(kinds=["out-of-bounds"])} if rng.random() < 0.2 else {}
    for (passes, module), options in zip(modules, (general, fastest), strict=True):
        yield f"{producer}, passes '{passes}', {options}", module, options
    passes, module = rng.choice(modules)
    arch = "sm_100" if producer == "sm_100" else "sm_80"
    emitted = to_ptx(module, arch)
    assemble(emitted, arch)
    yield f"{producer}, passes '{passes}', emitted", emitted, {"vectorise": False}


def check(seed, case, expected, ways):
    for route, source, options in ways:
        *arrays, number = case.arguments()
        kernel = load(source, **options)[case.name]
        kernel.launch(case.grid, case.block, *arrays, number, timeout=30)
        for got, wanted in zip(arrays, expected, strict=True):
            np.testing.assert_array_equal(got, wanted, f"seed {seed}, {route}: {kernel.path}")


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    """Gives a seed's kernel and results. g++ takes many kernels at once, since it is slow to start."""
    known = {}

    def answer(seed):
        if seed not in known:
            seeds = range(seed, min(seed + BATCH, SEEDS.stop))
            cases = list(map(case_of, seeds))
            results = host_results(cases, tmp_path_factory.mktemp("host"))
            known.clear()
            known.update(zip(seeds, zip(cases, results, strict=True), strict=True))
        return known[seed]

    return answer


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_gives_the_results_of_the_host(seed, oracle):
    case, expected = oracle(seed)
    check(seed, case, expected, routes(seed, case))


def test_gathers_on_which_llvm_would_loop_for_ever_with_avx512(tmp_path):
    case = case_of(seed := 20009)
    check(seed, case, *host_results([case], tmp_path), routes(seed, case))


@pytest.mark.parametrize("seed", SEEDS if "XPTX_EXAMPLES" in os.environ else SEEDS[:6])
def test_a_checked_random_kernel_has_no_fault(seed, oracle):
    case, expected = oracle(seed)
    producer = list(PRODUCERS)[seed % len(PRODUCERS)]
    ptx = nvidia_ptx((HEADERS / "common.h").read_text() + case.source, producer)
    options = {"check": CheckOptions(seed=seed if seed % 4 == 3 else None)}
    check(seed, case, expected, [(producer, ptx, options)])
