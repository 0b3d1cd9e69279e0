"""Turns every pointer and `index` into an integer, so that one analysis covers them all.

    %q = kernel.offset %p, %n               %a = kernel.to_int %p
    %x = kernel.load %q            =>       %b = arith.addi %a, %n
                                            %q = kernel.to_ptr %b
                                            %x = kernel.load %q

Afterwards each op that accesses memory has a `kernel.to_ptr` of its own, right before it. A generic
pointer that is known to come from another space becomes an address in that space.
"""

from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from ....dialects import kernel
from ....dialects.constants import literal
from ....dialects.kernel import PointerType, Space
from ....dialects.kernel.attributes import WINDOWS
from ....dialects.kernel.layout import size_of
from ....ir.builder import Builder, Term
from ....ir.rewriting import defined_by, erase, replace, retype, walk

_ATOMICS = kernel.AtomicOp | kernel.CompareExchangeOp


class Locals(NamedTuple):
    """An entry's local buffers, and whether anything but a load or a store may see one."""

    ops: list[kernel.LocalOp]
    escape: bool


def lower_addresses(entry: kernel.FuncOp) -> Locals:
    """Rewrites a structured entry. Its local buffers have yet to be given addresses."""
    return _Lowering(entry).run()


def address_of(pointer: SSAValue) -> tuple[SSAValue, Space]:
    """The integer behind the pointer of an access, and its space."""
    op = pointer.owner
    assert isinstance(op, kernel.ToPointerOp)
    return op.input, op.result.type.space


def offset_of(access: kernel.LoadOp | kernel.StoreOp) -> int:
    return 0 if access.offset is None else access.offset.value.data


def bytes_of(access: kernel.LoadOp | kernel.StoreOp) -> int:
    """How many one thread moves."""
    return size_of(access.values[0].type) * len(access.values)


def new_pointer(address: Term, space: Space) -> Term:
    """As `Term.to_pointer`, but it never folds back to an earlier pointer."""
    return address.builder.add(kernel.ToPointerOp(address.value, space))


def _address_type(space: Space) -> Attribute:
    return i32 if space in WINDOWS else i64


def _without_index(of: Attribute) -> Attribute:
    return i64 if type(of) is IndexType else of


class _Address(NamedTuple):
    space: Space
    number: SSAValue


class _Lowering:
    def __init__(self, entry: kernel.FuncOp):
        self._entry = entry
        self._start = Builder.at_start(entry.body.block, entry.location)
        self._addresses: dict[SSAValue, _Address] = {}
        self._former_spaces: dict[SSAValue, Space] = {}
        """For each value that was a pointer and is now an integer, the space that it had."""
        self._locals: list[kernel.LocalOp] = []
        self._locals_escape = False

    def run(self) -> Locals:
        ops = list(walk(self._entry))
        for argument in self._entry.args:
            self._convert_source(self._start, argument)
        for op in ops:
            self._rewrite(op)
        for op in reversed(ops):
            if op.parent and isinstance(op, kernel.OffsetOp | kernel.CastOp | kernel.ToPointerOp):
                erase(op)
        return Locals(self._locals, self._locals_escape)

    def _convert_source(self, b: Builder, value: SSAValue) -> None:
        """Makes the integer for a value that must keep its own type, such as a parameter."""
        if isinstance(value.type, PointerType):
            space = value.type.space
            number = b[value].to_integer(_address_type(space)).value
            self._addresses[value] = _Address(space, number)
        elif type(value.type) is IndexType:
            number = b[value].resize(i64).value
            value.replace_uses_with_if(number, lambda use: use.operation is not number.owner)

    def _space(self, pointer: SSAValue) -> Space:
        if isinstance(pointer.type, PointerType):
            return pointer.type.space
        return self._former_spaces[pointer]

    def _address_in(self, b: Builder, pointer: SSAValue, space: Space) -> Term:
        """The address that a pointer has in a space."""
        home, number = self._addresses[pointer]
        if (home in WINDOWS) == (space in WINDOWS):
            return b[number]
        window = home if home in WINDOWS else space
        if window == Space.LOCAL:
            self._locals_escape = True
        base = self._start.constant(0).to_pointer(window).cast().to_integer()
        if home in WINDOWS:
            return b[base.value] + b[number].resize(i64, signed=True)
        return (b[number] - b[base.value]).resize(i32)

    def _rewrite(self, op: Operation) -> None:
        b = Builder.before(op)
        match op:
            case kernel.ToPointerOp():
                space = op.result.type.space
                number = b[op.input].resize(_address_type(space))
                self._addresses[op.result] = _Address(space, number.value)
            case kernel.ToIntegerOp():
                number = self._address_in(b, op.input, self._space(op.input))
                replace(op, [number.resize(_without_index(op.result.type), signed=True).value])
            case kernel.OffsetOp():
                space, base = self._addresses[op.base]
                number = b[base] + b[op.bytes].resize(base.type, signed=True)
                self._addresses[op.result] = _Address(space, number.value)
            case kernel.CastOp() if op.result.type.space == Space.GENERIC:
                self._addresses[op.result] = self._addresses[op.input]
            case kernel.CastOp():
                space = op.result.type.space
                number = self._address_in(b, op.input, space)
                self._addresses[op.result] = _Address(space, number.value)
            case kernel.LocalOp() | kernel.AddressOfOp():
                if isinstance(op, kernel.LocalOp):
                    self._locals.append(op)
                assert op.next_op is not None
                self._convert_source(Builder.before(op.next_op), op.result)
            case arith.IndexCastOp():
                replace(op, [b[op.input].resize(_without_index(op.result.type), signed=True).value])
            case arith.ConstantOp() if type(op.result.type) is IndexType:
                replace(op, [b.bits(literal(op.result) or 0, i64).value])
            case _:
                self._convert_other(b, op)

    def _convert_other(self, b: Builder, op: Operation) -> None:
        """A pointer that is passed on becomes its address; in memory, its generic address."""
        is_load_or_store = isinstance(op, kernel.LoadOp | kernel.StoreOp)
        takes_pointer = is_load_or_store or isinstance(op, _ATOMICS | kernel.InSpaceOp)
        for index, operand in enumerate(op.operands):
            if operand not in self._addresses:
                continue
            space = self._space(operand)
            if takes_pointer and index == 0:
                home = self._addresses[operand].space
                if is_load_or_store or (isinstance(op, _ATOMICS) and home == Space.SHARED):
                    space = home
                op.operands[0] = new_pointer(self._address_in(b, operand, space), space).value
            else:
                held_in = Space.GENERIC if is_load_or_store else space
                op.operands[index] = self._address_in(b, operand, held_in).value
        for value in defined_by(op):
            if type(value.type) is IndexType:
                retype(value, i64)
            elif isinstance(value.type, PointerType):
                self._former_spaces[value] = value.type.space
                held_in = Space.GENERIC if is_load_or_store else value.type.space
                retype(value, _address_type(held_in))
                self._addresses[value] = _Address(held_in, value)
