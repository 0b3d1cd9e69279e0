"""Prepares the loops around barriers, in which a block goes from one tile of its data to the next.

    while (%p = %first) {                  while (%trip = 0) {
      tile[t] = load %p                      tile[t] = load %first + 64 * %trip
      kernel.barrier                =>       kernel.barrier
      A                                      A; prefetch %first + 64 * (%trip + 1)
      kernel.barrier                         kernel.barrier
      %p += 64                               %trip += 1
    }                                      }

One counter for the whole block then replaces the pointers that each gang would keep in memory. And
the next tile arrives while the block computes on this one.
"""

from collections.abc import Iterator

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64

from ....analysis import LoopInfo
from ....dialects import kernel
from ....dialects.constants import literal
from ....ir.builder import Builder
from ....ir.carrying import Carried
from ....ir.rewriting import walk
from ...simplify.dead_code import erase_dead_code
from .nesting import around_barriers, loop_around
from .other_trips import pointers_in_next_trip
from .prefetching import is_consecutive, prefetch_line
from .shapes import Shapes

_MOST_PREFETCHED = 16


def _tile_loops(entry: kernel.FuncOp) -> Iterator[scf.WhileOp]:
    return (op for op in around_barriers(entry) if isinstance(op, scf.WhileOp))


def share_inductions(entry: kernel.FuncOp) -> None:
    if sum(map(_share_inductions, _tile_loops(entry))):
        erase_dead_code(entry)


def _share_inductions(op: scf.WhileOp) -> bool:
    loop = LoopInfo(op)
    tested = loop.test and loop.test.induction
    inductions = [
        each
        for each in loop.inductions.values()
        if each != tested and literal(each.start) is None
        if not any(loop.defines(value) for value, _ in each.step.terms)
    ]
    if not inductions:
        return False
    trips = Carried(op, Builder.before(op).constant(0, i64))
    b = Builder.after(trips.arguments[0])
    trips.update(b[trips.arguments[0]] + 1)
    for variable, start, (constant, terms) in inductions:
        step = b.constant(constant, i64)
        for value, factor in terms:
            step += b[value].resize(i64, signed=True) * factor
        way = b[trips.arguments[0]] * step
        is_pointer = isinstance(start.type, kernel.PointerType)
        reached = b[start].offset(way) if is_pointer else b[start] + way.resize(start.type)
        variable.replace_all_uses_with(reached.value)
    return True


def prefetch_tiles(entry: kernel.FuncOp, shapes: Shapes) -> bool:
    """Returns whether it may have added ops, which have no shapes yet."""
    return sum(_prefetch_tile(op, shapes) for op in _tile_loops(entry)) > 0


def _prefetch_tile(op: scf.WhileOp, shapes: Shapes) -> bool:
    own = (each for region in op.regions for each in region.block.ops)
    barriers = [each for each in own if isinstance(each, kernel.BarrierOp)]
    loads = [each for each in walk(op) if isinstance(each, kernel.LoadOp)]
    loads = [each for each in loads if is_consecutive(each, shapes) and loop_around(each) is op]
    if len(barriers) < 2 or not 0 < len(loads) <= _MOST_PREFETCHED:
        return False
    for pointer in pointers_in_next_trip(Builder.before(barriers[-1]), op, loads):
        prefetch_line(pointer)
    return True
