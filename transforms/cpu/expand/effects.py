"""The `ptx` ops that touch memory, other threads or the thread's identity, as `kernel` ops."""

from collections.abc import Callable

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i1, i8, i32, i64
from xdsl.ir import Attribute

from ....dialects import kernel, ptx
from ....dialects.kernel import Order, Shuffle, Space
from ....dialects.kernel.access import pause
from ....dialects.ptx import Cache, Operator, Rounding, isa
from ....dialects.ptx.decoding import Instruction
from ....ir.builder import Builder, Term, integer
from ....ir.equivalents import atomic, equivalent, lane_mask, special_register
from ....ir.rewriting import Replacement, rewrites
from ....ir.thread_ids import linear_thread_id
from .asynchronous import CopyRules
from .formats import FORMATS, flush, format_of, narrow, to_double, widen
from .images import ImageRules
from .integers import join_pair, split_pair
from .matrices import MatrixAccessRules
from .table import ops_of
from .video import VideoRules

CLOCK = "xptx.clock"
"""The host's function that gives nanoseconds."""
GRID_WORKSPACE = "xptx.grid_workspace"
"""The function that gives the address of a cooperative launch's barrier, and else 0."""

# One multiprocessor that holds one block.
_FIXED_REGISTERS = {
    **{"smid": 0, "nsmid": 1, "nwarpid": 32},
    **{name: 0 for name in isa.SPECIAL_REGISTERS if name.startswith(("envreg", "pm", "current"))},
}
_CLOCK_SHIFTS = {
    **dict.fromkeys(("clock", "clock64", "globaltimer", "globaltimer_lo"), 0),
    **dict.fromkeys(("clock_hi", "globaltimer_hi"), 32),
}

_RESERVED_BYTES = 1024
_RESERVED_OFFSETS = {
    **{f"reserved_smem_offset_{part}": 0 for part in ("begin", "0")},
    **{f"reserved_smem_offset_{part}": _RESERVED_BYTES for part in ("end", "cap")},
    "reserved_smem_offset_1": _RESERVED_BYTES // 2,
}
"""Shared memory that CUDA keeps for itself. Cooperative groups join several warps through it."""
_SHARED_UNIT = 128
STATIC_END = "$static_end"
"""A dynamic shared variable whose address only stands for the size of the static ones."""


def source_lane(kind: Shuffle, lane: Term, operand: Term, control: Term) -> tuple[Term, Term]:
    """The lane that a shuffle reads from, and whether that was within the lane's group."""
    segment = control.field(8, 5)
    limit = (lane & segment) | (control & 31 & ~segment)
    operand &= 31
    match kind:
        case Shuffle.UP:
            source = lane - operand
        case Shuffle.DOWN:
            source = lane + operand
        case Shuffle.XOR:
            source = lane ^ operand
        case Shuffle.INDEX:
            source = (lane & segment) | (operand & ~segment)
    is_valid = source.sge(limit) if kind == Shuffle.UP else source.sle(limit)
    return is_valid.select(source, lane), is_valid


def atomic_add(address: Term, value: Term, order: Order) -> Term:
    """Adds a float by compare-and-exchange, and gives the old one."""
    return update_float(address, value.type, order, lambda old: atomic_sum(address, old, value))


def atomic_sum(address: Term, old: Term, value: Term) -> Term:
    """What an atomic addition leaves there. In global memory, an `f32` is flushed to zero."""
    of = FORMATS[str(value.type)]
    if of.bits == 16:
        return narrow(to_double(widen(old, of)) + to_double(widen(value, of)), of, Rounding.RN)
    if of.bits == 64:
        return old + value
    is_shared = value.builder.add(kernel.InSpaceOp(address.cast().value, kernel.Space.SHARED))
    return is_shared.select(old + value, flush(flush(old, of) + flush(value, of), of))


def update_float(
    address: Term, of: Attribute, order: Order, change: Callable[[Term], Term]
) -> Term:
    """Changes a float by compare-and-exchange, and gives the old one."""
    b, word = address.builder, integer(FORMATS[str(of)].bits)
    seen = b.variable(b.add(kernel.LoadOp(address.value, word, order=Order.RELAXED)))
    with b.loop() as done:
        expected = seen.get()
        new = change(expected.bitcast(of)).as_bits()
        exchange = kernel.CompareExchangeOp(address.value, expected.value, new.value, order=order)
        seen.set(found := b.add(exchange))
        b.jump_if(found.eq(expected), done)
    return seen.get().bitcast(of)


def _order_of(access: Instruction) -> Order | None:
    """Programs that bypass the first-level cache do so to see what others write."""
    bypasses = access.cache in (Cache.CG, Cache.CV, Cache.WT)
    return access.order or (Order.VOLATILE if bypasses else None)


def _lane_mask_register(b: Builder, test: str) -> Term:
    """The lanes whose number compares with this lane's as `test` says."""
    own = 1 << b.add(kernel.LaneIdOp(i32))
    if test == "eq":
        return own
    below = own - 1
    lower = below if test in ("lt", "ge") else own | below
    return lower if test in ("lt", "le") else ~lower


class EffectRules(MatrixAccessRules, CopyRules, ImageRules, VideoRules):
    @rewrites(ptx.AsmOp)
    def _asm(self, b: Builder, op: ptx.AsmOp) -> Replacement:
        return self.expand_video(b, op) or self.expand_image(b, op)

    @rewrites(*ops_of(*isa.BARRIER_ROWS, *isa.WARP_ROWS) - {"ptx.shfl"})
    def _synchronisation(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        return equivalent(b, op.instruction, b.terms(op.operands), len(op.results))

    @rewrites("ptx.membar", "ptx.fence", "ptx.trap", "ptx.exit")
    def _plain(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        return equivalent(b, op.instruction, (), 0) or ()  # The CPU has no proxies.

    @rewrites("ptx.brkpt")
    def _breakpoint(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        b.insert(kernel.AssertOp(b.constant(0, i1).value, "the kernel reached a brkpt"))
        return ()

    @rewrites("ptx.shfl")
    def _shuffle(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        lane = b.add(kernel.LaneIdOp(i32))
        source, is_valid = source_lane(op.shuffle, lane, b[op.lane], b[op.control])
        moved = b.add(
            kernel.ShuffleOp(Shuffle.INDEX, op.value, source.value, lane_mask(b[op.mask]))
        )
        return moved if op.is_valid is None else [moved, is_valid]

    @rewrites("ptx.ld", "ptx.ldu")
    def _load(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        order, scope = _order_of(op.instruction), op.instruction.scope
        invariant = op.MNEMONIC == "ldu" or op.instruction.has("nc")
        load = kernel.LoadOp(
            op.address, *op.result_types, order=order, scope=scope, invariant=invariant
        )
        return b.terms(b.insert(load).results)

    @rewrites("ptx.st")
    def _store(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        order = _order_of(op.instruction)
        b.insert(kernel.StoreOp(op.address, *op.values, order=order, scope=op.scope))
        return ()

    @rewrites("ptx.atom", "ptx.red")
    def _atomic(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        instruction, address, value = op.instruction, b[op.address], b[op.value]
        if instruction.is_packed:  # Only each half is atomic.
            of = format_of(instruction.type).type
            low, high = split_pair(value)
            old_low = atomic(b, instruction, address, low.bitcast(of))
            old = join_pair(old_low, atomic(b, instruction, address.offset(2), high.bitcast(of)))
        elif instruction.operator == Operator.CAS:
            old = atomic(b, instruction, address, b[op.expected], value)
        else:
            old = atomic(b, instruction, address, value)
        return old if op.results else ()

    @rewrites(*ops_of(*isa.HINT_ROWS), "ptx.createpolicy", "ptx.discard")
    def _hint(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        return [b.bits(0, of) for of in op.result_types]

    @rewrites("ptx.nanosleep")
    def _sleep(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        """A sleep may last no time. A fence lets the block's other threads run."""
        b.insert(pause())
        return ()

    @rewrites(ptx.SpecialRegisterOp)
    def _register(self, b: Builder, op: ptx.SpecialRegisterOp) -> Replacement:
        name = op.register.data
        if name in isa.WORKSPACE_REGISTERS:
            (address,) = b.call(
                self.symbols.declare(GRID_WORKSPACE, [], [i64], op.location), [], i64
            )
            return (address >> isa.WORKSPACE_REGISTERS[name]).resize(op.result.type)
        if name in _FIXED_REGISTERS:
            return b.constant(_FIXED_REGISTERS[name], op.result.type)
        if name in _CLOCK_SHIFTS:
            (now,) = b.call(self.symbols.declare(CLOCK, [], [i64], op.location), [], i64)
            return (now >> _CLOCK_SHIFTS[name]).resize(op.result.type)
        if name in _RESERVED_OFFSETS:
            return self._shared(b, "$reserved", _RESERVED_BYTES) + _RESERVED_OFFSETS[name]
        if name == "total_smem_size":
            end = self._shared(b, STATIC_END, DYNAMIC_INDEX) + b.add(kernel.SharedBytesOp(i32))
            return (end + (_SHARED_UNIT - 1)) & -_SHARED_UNIT
        if name == "warpid":
            return linear_thread_id(b) >> 5
        if name.startswith("lanemask_"):
            return _lane_mask_register(b, name.removeprefix("lanemask_"))
        return special_register(b, name)

    def _shared(self, b: Builder, name: str, size: int) -> Term:
        """The offset of a variable in shared memory, which is made at its first use."""
        if name not in self.symbols:
            variable = kernel.GlobalOp(name, Space.SHARED, MemRefType(i8, [size]), alignment=16)
            self.symbols.add(variable, b.location)
        return b.add(kernel.AddressOfOp(name, kernel.pointer(Space.SHARED))).to_integer(i32)
