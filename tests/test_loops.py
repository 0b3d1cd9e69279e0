"""What `Loops` says holds in real runs. Set XPTX_EXAMPLES for a longer run than the default."""

import os
import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
import random_loops
from recording import record, record_random_cuda
from xdsl.dialects import scf
from xdsl.ir import SSAValue

from support import transformed
from xptx.analysis import Loops, block_loops
from xptx.analysis.trips import passes, simulated_trips
from xptx.dialects.constants import literal, to_signed
from xptx.dialects.scalars import bit_width
from xptx.ir.symbols import functions

EXAMPLES = int(os.environ.get("XPTX_EXAMPLES", "4"))


@pytest.mark.parametrize(
    ("start", "step", "trips"),
    [
        ("%c128", "arith.shrui %i, %c1", 8),
        ("%c128", "arith.shli %i, %c1", 25),
        ("%c1", "arith.shli %i, %c1", None),  # It takes 32.
        ("%n", "arith.shrui %i, %c1", None),
        ("%c128", "arith.shrui %i, %n", None),
    ],
)
def test_a_counter_that_halves_or_doubles_is_simulated(start, step, trips):
    module = transformed(f"""kernel.func @k(%n: i32) {{
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c128 = arith.constant 128 : i32
      %last = scf.while (%i = {start}) : (i32) -> i32 {{
        %next = {step} : i32
        %goes = arith.cmpi ne, %next, %c0 : i32
        scf.condition(%goes) %next : i32
      }} do {{ ^bb0(%j: i32): scf.yield %j : i32 }}
      kernel.return
    }}""")
    (loop,) = (op for op in module.walk() if isinstance(op, scf.WhileOp))
    assert simulated_trips(loop, most=30) == trips


def test_trips_are_exact_however_often_a_counter_wraps():
    rng = random.Random(0)
    for test, _ in product([*set(random_loops.TESTS), "eq"], range(300)):
        first, step, bound = (rng.randrange(256) for _ in range(3))
        failing = (n for n in range(256) if not random_loops.compare(test, first + n * step, bound))
        assert passes(first, step, test, bound, 8) == next(failing, None)


def check(run):
    """Gives how many claims of each kind the run has borne out."""
    analyses = {function: Loops(function) for function in functions(run.module)}
    loops = {loop.header: loop for each in analyses.values() for loop in each}
    around = {
        block: each.around(block)
        for each in analyses.values()
        for loop in each
        for block in loop.blocks
    }
    checked = Counter()
    for thread in run:

        def number(value, thread=thread):
            bits = literal(value)
            return to_signed(thread.values[value] if bits is None else bits, bit_width(value.type))

        seen = {}
        for event in thread.replay():
            place = event.place
            if not isinstance(place, SSAValue):
                if place in loops and thread.trips[place] == 0:
                    seen[place] = {}
                continue
            block = place.owner if place.owner in around else place.owner.parent
            if (loop := around.get(block)) is None or loop.header not in seen:
                continue
            trip = thread.trips[loop.header]
            if (induction := loop.inductions.get(place)) is not None:
                step = induction.step
                amount = step.constant + sum(number(v) * n for v, n in step.terms) if trip else 0
                difference = number(induction.start) + trip * amount - event.bits
                assert difference % 2 ** bit_width(place.type) == 0
                checked["inductions"] += 1
            elif loop.is_invariant(place):
                assert seen[loop.header].setdefault(place, event.bits) == event.bits
            if loop.most_trips is not None:
                is_only_tested = loop.test.comes_first and not isinstance(loop.op, scf.ForOp)
                assert trip < loop.most_trips + is_only_tested
    return checked


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_random_loops(seed):
    rng = random.Random(seed)
    cases = []
    while not cases:
        loop = random_loops.generate(rng)
        loop.guard = None
        if is_fixed := seed % 2 == 0:
            loop.start.mask = loop.bound.mask = loop.step.mask = 0
        cases = [case for case in random_loops.inputs_that_end(loop, rng, 4) if case[1][1] > 1]
    module = transformed(loop.text("k"), "kernel-structure" if seed % 4 > 1 else "")
    (entry,) = functions(module)
    (found,) = Loops(entry)
    assert len(block_loops(entry).loops) == 1
    if is_fixed:
        assert found.trips == cases[0][1][1] + (not loop.is_rotated and not found.test.comes_first)
    inputs = np.array([inputs for inputs, _ in cases], "u1")
    run = record(module, "k", 1, len(cases), np.zeros((len(cases), 3), "u8"), inputs)
    assert check(run)["inductions"]


@pytest.mark.cuda_extra
@pytest.mark.parametrize("seed", range(EXAMPLES // 4))
def test_random_cuda(seed):
    check(record_random_cuda(seed, ["kernel-structure", "", "kernel-raise"][seed % 3], room=600))
