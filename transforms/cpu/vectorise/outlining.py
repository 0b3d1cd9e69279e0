"""Moves a general part to a function that the general path runs for the whole block.

Values pass in and out through arrays in scratch memory, with an element for each thread.
"""

from collections.abc import Sequence
from math import prod

from xdsl.context import Context
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr, i1, i8, i32
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, traits_def

from ....dialects import kernel, markers
from ....dialects.constants import defining_op
from ....dialects.kernel import Space
from ....dialects.kernel.functions import MAX_THREADS
from ....dialects.kernel.layout import size_of
from ....dialects.traits import SideEffect
from ....ir.builder import Builder, Term
from ....ir.rewriting import erase, replace, walk
from ....ir.symbols import Symbols, referenced_symbol
from ....ir.thread_ids import block_sizes, linear_id
from ...legalise.flatten import flatten
from ..fission import SplitPhases
from ..fission.state import BumpAllocator
from ..reconverge import Reconverge
from .addresses import new_pointer
from .nesting import captured_by, with_nested
from .partition import Partition
from .prefetching import CACHE_LINE
from .refusals import IndependentOp
from .shapes import UNIFORM, Shapes


@irdl_op_definition
class GeneralPartOp(IRDLOperation):
    """Calls a function once for the block, between two phases. It exists while the pass runs."""

    name = "vectorise.general_part"
    callee = prop_def(SymbolRefAttr)
    traits = traits_def(SideEffect())


class _Array:
    """A value for each thread or gang, in the block's scratch memory."""

    def __init__(self, of: Attribute, count: int, scratch: BumpAllocator):
        self._of, self._stored = of, i8 if of == i1 else of
        self._offset = scratch.allocate(size_of(self._stored) * count, CACHE_LINE)

    def _at(self, index: Term) -> Term:
        return new_pointer(index * size_of(self._stored) + self._offset, Space.LOCAL)

    def __getitem__(self, index: Term) -> Term:
        loaded = self._at(index).load(self._stored)
        return loaded.ne(0) if self._of == i1 else loaded

    def __setitem__(self, index: Term, value: Term) -> None:
        stored = value.resize(i8) if self._of == i1 else value
        self._at(index).store(stored)


class Outliner:
    """Moves general parts to functions of their own. `gang` and `lane` are the entry's values."""

    def __init__(
        self, symbols: Symbols, partition: Partition, gang: Term, lane: Term, scratch: BumpAllocator
    ):
        self._symbols, self._partition, self._scratch = symbols, partition, scratch
        self._threads = prod(partition.block) if partition.block else MAX_THREADS
        self._gang, self._lane = gang.value, lane.value

    def _array(self, of: Attribute) -> _Array:
        return _Array(of, self._threads, self._scratch)

    def _thread(self, b: Builder) -> Term:
        return self._partition.first_thread(b[self._gang]) + b[self._lane]

    def outline(self, part: Sequence[Operation], shapes: Shapes, reason: str) -> None:
        end, ops = part[-1].next_op, with_nested(part)
        assert end is not None
        within, captured = set(ops), captured_by(ops)
        results = [
            value
            for op in part
            for value in op.results
            if any(use.operation not in within for use in value.uses)
        ]
        name = self._symbols.unused_name("$general_part")
        function = kernel.FuncOp(name, ())
        function.location = part[0].location
        outer, inner = Builder.before(end), Builder(function.body.block, function.location)
        thread, (width, height, _) = self._thread(outer), block_sizes(inner)
        own = linear_id([inner.add(kernel.ThreadIdOp(axis, i32)) for axis in "xyz"], width, height)

        # A thread that has exited does not enter, and one that exits within does not come back.
        has_entered, comes_back = self._array(i1), self._array(i1)
        start = Builder.after(self._lane)
        has_entered[self._thread(start)] = start.constant(0, i1)
        has_entered[thread] = outer.constant(1, i1)
        comes_back[thread] = outer.constant(0, i1)
        _exit_unless(has_entered[own])
        has_entered[own] = inner.constant(0, i1)

        given = {value: self._pass_in(value, thread, own) for value in captured}
        gang = inner[self._pass_in(self._gang, thread, own)]
        for op in part:
            op.detach()
            inner.block.add_op(op)
        for op in ops:
            op.operands = [given.get(value, value) for value in op.operands]
            if isinstance(op, IndependentOp):
                erase(op)
        outer.insert(GeneralPartOp.create(properties={"callee": SymbolRefAttr(name)}))
        if any(isinstance(op, kernel.ExitOp) for op in ops) and isinstance(end, kernel.BarrierOp):
            _exit_unless(comes_back[thread])
        for value in results:
            # A value that a whole gang agrees on is kept once, so that it stays uniform.
            index, own_index = (
                (outer[self._gang], gang) if shapes[value] == UNIFORM else (thread, own)
            )
            array = self._array(value.type)
            value.replace_uses_with_if(array[index].value, lambda use: use.operation not in within)
            array[own_index] = inner[value]
        if isinstance(end, kernel.BarrierOp):
            comes_back[own] = inner.constant(1, i1)
            inner.insert(kernel.BarrierOp()).location = end.location
        inner.insert(kernel.ReturnOp())
        self._add_for_whole_block(function, reason)

    def _pass_in(self, value: SSAValue, thread: Term, own: Term) -> SSAValue:
        if isinstance(constant := defining_op(value), arith.ConstantOp):
            return own.builder.clone(constant).result
        array = self._array(value.type)
        array[thread] = thread.builder[value]
        return array[own].value

    def _add_for_whole_block(self, entry: kernel.FuncOp, reason: str) -> None:
        """The general path's passes run on a module of its own, where it is the only entry."""
        flatten(entry)
        own = Symbols(ModuleOp([entry]))
        for name in dict.fromkeys(map(referenced_symbol, walk(entry))):
            if isinstance(callee := self._symbols.get(name), func.FuncOp):
                signature = callee.function_type
                own.declare(
                    callee.sym_name.data,
                    signature.inputs.data,
                    signature.outputs.data,
                    callee.location,
                )
        for step in (Reconverge(), SplitPhases()):
            step.apply(Context(), own.module)

        for op in list(walk(entry)):
            b = Builder.before(op)
            if isinstance(op, kernel.ScratchOp):
                size = op.fixed.value.data + op.per_thread.value.data * self._threads
                offset = b.constant(self._scratch.allocate(size, CACHE_LINE))
                replace(op, [offset.to_pointer(Space.LOCAL).value])
            elif isinstance(op, kernel.ReturnOp):
                b.insert(func.ReturnOp())
                erase(op)
        scheduler = func.FuncOp(entry.sym_name.data, ((), ()), Region(), "private")
        entry.body.move_blocks(scheduler.body)
        scheduler.attributes[markers.GENERAL_PART] = StringAttr(reason)
        scheduler.location = entry.location
        erase(entry)
        others = [op for op in own.module.ops if isinstance(op, func.FuncOp)]
        for function in (scheduler, *others):
            if function.sym_name.data not in self._symbols:
                if function.parent is not None:
                    function.detach()
                if function.body.first_block is not None:
                    inlining = "shared" if function is scheduler else "inline"
                    function.attributes[markers.ROUTINE] = StringAttr(inlining)
                self._symbols.add(function, function.location)


def _exit_unless(condition: Term) -> None:
    leaves = ~condition
    condition.builder.insert(scf.IfOp(leaves.value, [], [kernel.ExitOp(), scf.YieldOp()]))
