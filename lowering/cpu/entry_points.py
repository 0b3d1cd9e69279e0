"""The functions around a kernel's own: `run_block`, `run_grid`, and the fault record."""

from xdsl.dialects import func
from xdsl.dialects.builtin import i32, i64

from ...dialects import kernel, markers
from ...dialects.kernel import Order, Scope, Update
from ...ir.builder import Builder, Term
from ...ir.interface import describe_parameters
from ...ir.symbols import Symbols
from ...transforms.cpu import open_line
from .abi import Control, Slot, argument_offsets
from .profiler.calls import end_block

POINTER = kernel.pointer()
PREFIX = "device."
"""Keeps the module's functions apart from those of the C library."""


def _word(record: Term, index: int) -> Term:
    return record.load(i64, 8 * index)


def _pointer(context: Term, slot: Slot) -> Term:
    return context.load(POINTER, 8 * slot)


def polled(control: Term, word: Control) -> Term:
    load = kernel.LoadOp(control.value, i64, offset=8 * word, order=Order.RELAXED)
    return control.builder.add(load).ne(0)


def define_fault_recorder(b: Builder) -> None:
    context, site, thread, *details = b.terms(b.block.args)
    control = _pointer(context, Slot.CONTROL)
    first = kernel.CompareExchangeOp(
        control.offset(8 * Control.FAULT).value, site.like(0).value, site.value
    )
    with b.when(b.add(first).eq(0)):
        block = [_word(context, Slot.BLOCK_ID + axis) for axis in range(3)]
        for index, word in enumerate((*block, thread, *details), Control.FAULT_BLOCK):
            control.store(word, 8 * index)
    b.insert(
        kernel.StoreOp(control.value, site.value, offset=8 * Control.STOP, order=Order.RELAXED)
    )
    b.insert(func.ReturnOp())


def define_entry_points(entry: kernel.FuncOp, symbols: Symbols) -> None:
    body, location = entry.sym_name.data, entry.location
    run_block, run_grid = (
        f"{body.removeprefix(PREFIX)}.{part}" for part in ("run_block", "run_grid")
    )

    b = symbols.define(run_block, [POINTER, i64], [i32], location)
    context, linear_id = b.terms(b.block.args)
    rest = linear_id
    placed = b.new_block(i64, i64, i64)
    ids: list[Term] = []
    for axis in range(2):  # Most grids need no division.
        size = _word(context, Slot.GRID + axis)
        b.jump_if(rest.ult(size), placed, *ids, rest, *[rest.like(0)] * (2 - axis))
        ids.append(rest.urem(size))
        rest = rest.udiv(size)
    b.jump(placed, *ids, rest)
    b.block = placed
    for axis, number in enumerate(b.terms(placed.args)):
        context.store(number, 8 * (Slot.BLOCK_ID + axis))
    b.call(body, [context, *_arguments(entry, _pointer(context, Slot.ARGUMENTS))])
    if markers.COUNTERS in symbols.module.attributes:
        end_block(_word(context, Slot.PROFILER), linear_id, symbols)
    b.insert(
        func.ReturnOp(polled(_pointer(context, Slot.CONTROL), Control.FAULT).resize(i32).value)
    )

    b = symbols.define(run_grid, [POINTER], [i32], location)
    (context,) = b.terms(b.block.args)
    control, claim = _pointer(context, Slot.CONTROL), _word(context, Slot.BLOCKS_PER_CLAIM)
    width, height, depth = (_word(context, Slot.GRID + axis) for axis in range(3))
    blocks, counter = width * height * depth, control.offset(8 * Control.NEXT_BLOCK)
    done, scratch = b.new_block(), _pointer(context, Slot.LOCAL_BASE)
    open_line.for_each_record(entry, scratch, open_line.empty)
    with b.count(_word(context, Slot.MOST_CLAIMS)):
        first = b.add(kernel.AtomicOp(Update.ADD, counter.value, claim.value))
        b.jump_if(first.uge(blocks), done)
        with b.count(claim.umin(blocks - first)) as index:
            b.jump_if(polled(control, Control.STOP), done)
            b.call(run_block, [context, first + index], i32)
    b.jump(done)
    b.block = done
    open_line.for_each_record(entry, scratch, open_line.write_out)
    b.insert(kernel.FenceOp(Order.SEQ_CST, Scope.DEVICE))  # Nothing else orders streaming stores.
    b.insert(func.ReturnOp(polled(control, Control.FAULT).resize(i32).value))
    for name in (run_block, run_grid):
        del symbols[name].properties["sym_visibility"]


def _arguments(entry: kernel.FuncOp, buffer: Term) -> list[Term]:
    """Reads the arguments that follow the context."""
    parameters = describe_parameters(entry)[1:]
    values: list[Term] = []
    for parameter, offset in zip(parameters, argument_offsets(parameters), strict=False):
        if parameter.kind == "struct":
            values.append(buffer.offset(offset))
            continue
        for word in range(1 + parameter.shape.count(None)):
            values.append(buffer.load(entry.args[len(values) + 1].type, offset + 8 * word))
    return values
