"""Finds the lines whose accesses to shared memory conflict in its banks.

Shared memory has 32 banks, and word n lies in bank n % 32. A bank serves one word at a time, to
all lanes that want it. So an access is replayed once for each further word in its busiest bank.

    xptx-run transpose.cu --kernel plain --load bank_conflicts.py -p count-bank-conflicts \\
        --block 32,32 --arg range:f32:32x32
"""

from xdsl.dialects.builtin import i32

from xptx.analysis import position_of
from xptx.dialects import kernel
from xptx.transforms import Builder, FunctionPass, add_to_counter

SHARED = kernel.pointer(kernel.Space.SHARED)


class CountBankConflicts(FunctionPass):
    """Counts the replays of each line's loads and stores through pointers to shared memory."""

    name = "count-bank-conflicts"

    def run(self, function, analyses):
        accesses = [
            op
            for op in function.walk()
            if isinstance(op, kernel.LoadOp | kernel.StoreOp) and op.address.type == SHARED
        ]
        for op in accesses:
            count_replays(Builder.before(op), op)
        return bool(accesses)


def count_replays(b, op):
    lanes, lane = b.add(kernel.ActiveMaskOp()).value, b.add(kernel.LaneIdOp(i32))

    def lanes_with(value):
        return b.add(kernel.MatchOp(kernel.Vote.ANY, value.value, lanes))

    # A wide access is served in parts of 128 bytes, each for the next 16 or 8 lanes.
    words_per_lane = max(len(op.values) * b[op.values[0]].width // 32, 1)
    part = lane * words_per_lane >> 5
    word = b[op.address].to_integer(i32) + (op.offset.value.data if op.offset else 0) >> 2
    asks_first = lanes_with(word * 8 + part).trailing_zeros().eq(lane)
    askers = b.add(kernel.VoteOp(kernel.Vote.BALLOT, asks_first.value, lanes))
    words_in_bank = (lanes_with((word & 31) * 8 + part) & askers).popcount()
    for each in range(words_per_lane):
        replays = part.eq(each).select(words_in_bank - 1, 0)
        most = b.add(kernel.WarpReduceOp(kernel.Update.UMAX, replays.value, lanes))
        once = b[lanes].trailing_zeros().eq(lane).select(most, 0)
        add_to_counter(b, f"line {position_of(op).line} replays", once)
