from itertools import zip_longest
from pathlib import Path

import numpy as np
import pytest
from divergence import CountDivergence

from xptx.runtime import load


def path(n):
    """The numbers that a step is taken from."""
    return [] if n < 2 else [n, *path(3 * n + 1 if n % 2 else n // 2)]


@pytest.mark.parametrize("vectorise", [True, False])
def test_the_counts_are_those_of_warps_in_lockstep(suffix, vectorise):
    source = Path(__file__).with_name(f"collatz{suffix}")
    program = load(source, passes=CountDivergence(), vectorise=vectorise)
    program["collatz"].launch(1, 64, numbers := np.arange(64, dtype="i4"))
    assert numbers.tolist() == [len(path(n)) for n in range(64)]

    # The loop's test runs before each step and after the last. A warp runs it until its last lane
    # leaves, and parts each time that other lanes do.
    warps = [[path(n) for n in lanes] for lanes in (range(1, 32), range(32, 64))]
    lengths = [set(map(len, paths)) for paths in warps]
    parities = [{n % 2 for n in step if n} for paths in warps for step in zip_longest(*paths)]
    assert program.counters == {
        "line 4 runs": 2,
        "line 4 diverges": 1,
        "line 5 runs": sum(max(each) + 1 for each in lengths),
        "line 5 diverges": sum(len(each) - 1 for each in lengths),
        "line 6 runs": len(parities),
        "line 6 diverges": parities.count({0, 1}),
    }
