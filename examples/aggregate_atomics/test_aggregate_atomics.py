from pathlib import Path

import numpy as np
from aggregate_atomics import AggregateAtomics

from xptx.analysis import position_of
from xptx.dialects import kernel
from xptx.runtime import compare_passes, load
from xptx.transforms import Builder, FunctionPass, add_to_counter

HERE = Path(__file__).parent
VALUES = np.random.default_rng(0).integers(0, 100, (3, 48), "i4")


class CountAtomics(FunctionPass):
    name = "count-atomics"

    def run(self, function, analyses):
        for op in [op for op in function.walk() if isinstance(op, kernel.AtomicOp)]:
            add_to_counter(Builder.before(op), f"line {position_of(op).line}")
        return True


def test_the_result_stays(suffix):
    total, remainders = np.zeros(1, "i4"), np.zeros(4, "i4")
    compare_passes(HERE / f"totals{suffix}", AggregateAtomics(), 3, 48, VALUES, total, remainders)
    assert total[0] == VALUES[VALUES > 10].sum()


def test_each_warp_adds_to_the_sum_once(suffix):
    program = load(HERE / f"totals{suffix}", passes=[AggregateAtomics(), CountAtomics()])
    program["totals"].launch(3, 48, VALUES, np.zeros(1, "i4"), np.zeros(4, "i4"))
    assert program.counters == {"line 4": 3 * 2, "line 5": VALUES.size}
