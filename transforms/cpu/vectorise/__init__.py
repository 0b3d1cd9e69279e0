"""`kernel-vectorise`: runs the threads of a block as the lanes of vectors, under masks.

    kernel.func @k {block = 64} {       kernel.func @k {per_block, lanes = 32} {
      %x = load in[thread]                for gang in 0, 1:
      if %x > 0 { A }             =>        %x = load in[32 * gang] : vector<32xf32>
      kernel.barrier                        if any lane has %x > 0 { A, for those lanes }
      B                                   for gang in 0, 1:
    }                                       B
                                        }

It inlines all calls, structures the control flow, and cuts it at the barriers. Values that are
uniform or affine in the lane stay scalars. A lane that is masked off changes no memory and does
not trap. The result is for the CPU only, and computes what that of `kernel-fission` does.

Where threads may have to make progress independently, they run one at a time up to the next
barrier. An entry that cannot be vectorised is left as it is, with the reason in its attribute
`not_vectorised`. `cpu-vectorise` is the same as a step of the CPU's pipeline: it takes a legalised
module, and refuses such an entry.
"""

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, UnitAttr, i32, i64
from xdsl.ir import Block
from xdsl.passes import ModulePass

from ....analysis import CallGraph
from ....dialects import kernel, markers
from ....ir.branches import is_unreachable
from ....ir.builder import Builder
from ....ir.cloning import clone_body
from ....ir.location import error_at
from ....ir.rewriting import apply_patterns, erase, walk
from ....ir.symbols import Symbols, enclosing_module, entries
from ...legalise.flatten import flatten
from ...optimise.inline import inline_body
from ...simplify import simplify
from ...specialise import fold_ids
from ...toolkit.unused_functions import erase_unused_functions
from .. import open_line
from ..expand import ExpansionRules
from ..expand.asynchronous import MbarrierRules
from ..faults import UNREACHABLE
from ..fission import LEGALISING
from ..fission.dispatch import ResolveIndirectCalls
from ..fission.state import BumpAllocator
from ..preconditions import require_flat
from ..reconverge import mark_trips
from . import refusals
from .addresses import lower_addresses
from .aggregates import split_aggregates
from .arithmetic import is_computation
from .control import structure_for_masks
from .costs import Plan, find_scattered, find_serial
from .exchanges import isolate_exchanges
from .flat_indices import split_by_rows
from .gang import Gang
from .general_parts import outline_general_parts
from .integers import narrow_products
from .local_memory import place_locals
from .merging import merge_accesses
from .outlining import Outliner
from .partition import WIDTHS
from .phases import Phases
from .products import add_products
from .ragged import reroll_ragged_loops
from .refusals import Unsuitable
from .rerolling import reroll
from .rotations import restore_rotations
from .routines import Routines
from .shapes import Shapes
from .spreading import spread_prefetches
from .streaming import find_streams
from .target import Target
from .tile_loops import prefetch_tiles, share_inductions
from .tiles import TileRules
from .widths import choose_gangs

__all__ = ["Target", "Unsuitable", "Vectorise", "inline_all", "prepare", "vectorise"]


class _EarlyRules(TileRules, MbarrierRules):
    """They expand the instructions that take pointers, before those become integers."""


def prepare(module: ModuleOp) -> None:
    for step in (*LEGALISING, ResolveIndirectCalls()):
        step.apply(Context(), module)


def vectorise(entry: kernel.FuncOp, target: Target) -> None:
    """Takes an entry of a prepared module. If it raises `Unsuitable`, the entry is spoilt."""
    try:
        _vectorise(entry, target)
    except RecursionError:
        raise Unsuitable(entry, "its loops are nested too deeply") from None


def _vectorise(entry: kernel.FuncOp, target: Target) -> None:
    graph = CallGraph(enclosing_module(entry))
    symbols = graph.symbols
    refusals.check_calls(entry, graph)
    inline_all(entry, symbols)
    refusals.mark_mbarriers(entry)
    apply_patterns(entry, _EarlyRules(symbols))
    inline_all(entry, symbols)
    flatten(entry)
    split_aggregates(entry)
    refusals.check_ops(entry)
    _specialise(entry, target.grid_width)
    narrow_products(entry)
    restore_rotations(entry)
    structure_for_masks(entry)
    reroll_ragged_loops(entry)
    reroll(entry.body.block)
    refusals.check_size(entry)
    refusals.mark_waiting_loops(entry)
    refusals.check_barriers(entry)

    streams = find_streams(entry)
    split_by_rows(entry)
    share_inductions(entry)
    gangs = choose_gangs(entry, target.register_bits, target.lanes)
    gang, lane = gangs.place_threads(entry)
    has_phases = any(
        isinstance(op, kernel.BarrierOp) or refusals.may_need_independence(op) for op in walk(entry)
    )
    open_lines = gangs.row_count * any(each.has_open_line for each in streams.values())
    area = BumpAllocator(open_lines * open_line.RECORD_BYTES)
    place_locals(entry, lower_addresses(entry), gangs, gang, lane, has_phases, area)
    rules = ExpansionRules(symbols)
    rules.in_lockstep = add_products if target.register_bits > 128 else _decline
    apply_patterns(entry, rules)
    shapes = Shapes(entry, gangs, partial(is_computation, symbols=symbols))
    while causes := refusals.needing_independence(entry, shapes):
        outline_general_parts(entry, causes, shapes, Outliner(symbols, gangs, gang, lane, area))
        shapes = Shapes(entry, gangs, shapes.is_pure)

    if prefetch_tiles(entry, shapes):
        shapes = Shapes(entry, gangs, shapes.is_pure)
    scattered = find_scattered(walk(entry), shapes)
    serial = find_serial(entry, shapes, scattered)
    merge_accesses(entry.body.block, shapes, scattered, serial)
    plan = Plan(entry, gangs, shapes, serial, streams, isolate_exchanges(entry, gangs, shapes))
    old = entry.body.detach_block(entry.body.block)
    entry.body.add_block(new := Block(arg_types=old.arg_types))
    for argument, before in zip(new.args, old.args, strict=True):
        argument.name_hint = before.name_hint
    routines = Routines(symbols, gangs.lanes, target, plan.is_compact)
    Phases(Gang(Builder(new, entry.location), gangs, shapes, plan, routines), old, area).build()
    flatten(entry)
    spread_prefetches(entry, routines)
    entry.per_block, entry.lanes = UnitAttr(), IntegerAttr(gangs.lanes, i32)
    entry.not_vectorised = None
    if open_lines and plan.streams:
        entry.attributes[markers.OPEN_LINE] = IntegerAttr(open_lines, i32)
    if plan.is_slow_to_optimise:
        symbols.module.attributes[markers.SLOW_TO_OPTIMISE] = UnitAttr()


def _decline(*_: object) -> None:
    """A processor with narrow vectors may have no instruction to convert halves."""


def inline_all(entry: kernel.FuncOp, symbols: Symbols) -> None:
    pending = [op for op in walk(entry) if isinstance(op, func.CallOp)]
    while pending:
        call = pending.pop()
        callee = symbols[call.callee.root_reference.data]
        assert isinstance(callee, func.FuncOp)
        if not callee.is_declaration and markers.EXPANSION not in callee.attributes:
            body = clone_body(callee, symbols)
            pending += [
                op for block in body.blocks for op in block.ops if isinstance(op, func.CallOp)
            ]
            inline_body(call, body)


def _specialise(entry: kernel.FuncOp, grid_width: int | None) -> None:
    for op in walk(entry):
        if isinstance(op, kernel.NoUnrollOp):
            erase(op)
        elif isinstance(op, kernel.BlockIdOp) and op.axis.data == kernel.Axis.X and grid_width:
            op.upper_bound = op.upper_bound or IntegerAttr(grid_width, i64)
    flatten(entry)
    mark_trips(entry)
    fold_ids(entry, entry)
    simplify(entry)
    for op in walk(entry):
        if is_unreachable(op) and not isinstance(op.prev_op, kernel.TrapOp):
            trap = Builder.before(op).insert(kernel.TrapOp())
            trap.attributes[markers.TRAP_REASON] = StringAttr(UNREACHABLE)


def _check_lanes(module: ModuleOp, step: str, lanes: int | None) -> None:
    if lanes not in (None, *WIDTHS):
        raise error_at(module, f"{step}: lanes is 4, 8, 16, 32 or 64, not {lanes}")


@dataclass(frozen=True)
class VectoriseEntries(ModulePass):
    """Runs the threads of each entry as the lanes of vectors, or refuses the entry."""

    name = "cpu-vectorise"

    lanes: int | None = None
    """The most lanes in a vector: 4, 8, 16, 32 or 64. Warp operations always take 32."""
    register_bits: int = 256
    """The width of the host's vector registers: 128, 256 or 512."""
    grid_width: int | None = None
    """A limit to the number of blocks along x, which every launch must keep."""
    avx512: bool = False
    """Uses instructions of AVX-512. The result then only runs on a processor that has them."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _check_lanes(op, self.name, self.lanes)
        if self.register_bits not in (128, 256, 512):
            raise error_at(op, f"{self.name}: register-bits is 128, 256 or 512")
        require_flat(op, self.name)
        for entry in entries(op):
            if entry.per_block is None:
                vectorise(
                    entry, Target(self.register_bits, self.lanes, self.grid_width, self.avx512)
                )
        erase_unused_functions(op)


@dataclass(frozen=True)
class Vectorise(ModulePass):
    """Runs the threads of each entry as the lanes of vectors, where that is safe."""

    name = "kernel-vectorise"

    lanes: int | None = None
    """The most lanes in a vector: 4, 8, 16, 32 or 64. Warp operations always take 32."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _check_lanes(op, self.name, self.lanes)
        prepare(op)
        for entry in entries(op):
            if entry.per_block is None:
                self._try(op, entry)
        erase_unused_functions(op)

    def _try(self, module: ModuleOp, entry: kernel.FuncOp) -> None:
        spare = entry.clone()
        try:
            vectorise(entry, Target(lanes=self.lanes))
        except Unsuitable as refusal:
            spare.not_vectorised = StringAttr(refusal.reason)
            module.body.block.insert_op_before(spare, entry)
            erase(entry)
