"""The conversion of accesses, atomics and masks to the llvm dialect, for the CPU.

LLVM fits the vectors to those of the host.
"""

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    IntegerAttr,
    IntegerType,
    UnitAttr,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from ...dialects import kernel, markers
from ...dialects import llvm as more
from ...dialects.kernel import Order, Update
from ...dialects.kernel.layout import is_float, lanes_of, shaped_like, size_of, vector_of
from ...ir.builder import Builder, Term, integer
from ...ir.rewriting import Replacement, rewrites
from ...ir.vectors import numbers, splat
from ..llvm.building import (
    POINTER,
    byte_offset,
    call_intrinsic,
    fenced,
    intrinsic,
    number,
    position,
)
from ..llvm.from_kernel import KernelToLlvm, address_of_access
from . import host

_ORDERINGS = {
    Order.VOLATILE: "monotonic",
    Order.RELAXED: "monotonic",
    **{order: str(order) for order in (Order.ACQUIRE, Order.RELEASE, Order.ACQ_REL, Order.SEQ_CST)},
}
_OPERATIONS = {
    Update.EXCHANGE: "xchg",
    Update.INCREMENT: "uinc_wrap",
    Update.DECREMENT: "udec_wrap",
}


def _ordering(order: Order) -> Attribute:
    return number(more.ORDERINGS[_ORDERINGS[order]])


def hidden(value: Term) -> Term:
    """The same integers of 32 or 64 bits, of which LLVM knows nothing. It costs no instruction."""
    b, of = value.builder, shaped_like(value.type, f32 if value.width == 32 else f64)
    return b.make(llvm.BitcastOp, [fenced(b.make(llvm.BitcastOp, [value], of))], value.type)


def _read(b: Builder, name: str, address: Term, mask: Term, to: Attribute) -> Term:
    """Without the freeze, LLVM 22 moves the read down to a select on its mask, past any store."""
    return b.make(more.FreezeOp, [intrinsic(b, name, [address, mask, b.bits(0, to)], to)])


class CpuKernelToLlvm(KernelToLlvm):
    @rewrites(kernel.LoadOp, kernel.StoreOp)
    def _access(self, b: Builder, op: kernel.LoadOp | kernel.StoreOp) -> Replacement:
        of = self.convert(op.values[0].type)
        if op.order is not None and len(op.values) > 1 and size_of(of) * len(op.values) <= 16:
            return self._single_access(b, op, of)
        step = size_of(of) if len(op.values) > 1 else 0
        # The arrays of a host need not be aligned as a GPU's are.
        properties: dict[str, Attribute] = {"alignment": number(1)}
        if op.order is not None and (is_float(of) or of in (i8, i16, i32, i64, integer(128))):
            properties = {"alignment": number(size_of(of)), "ordering": _ordering(op.order.data)}
        elif op.order is not None:
            properties["volatile_"] = UnitAttr()
        elif (mark := op.attributes.get(markers.STREAMING)) is not None:
            alignment = mark.value.data if isa(mark, IntegerAttr) else 16
            properties = {"alignment": number(alignment), "nontemporal": UnitAttr()}
        addresses = [address_of_access(b, op, index * step) for index in range(len(op.values))]
        if isinstance(op, kernel.LoadOp):
            return [b.make(more.LoadOp, [address], of, properties) for address in addresses]
        for value, address in zip(b.terms(op.values), addresses, strict=True):
            operands = (value.value, address.value)
            b.insert(more.StoreOp.create(operands=operands, properties=properties))
        return ()

    def _single_access(
        self, b: Builder, op: kernel.LoadOp | kernel.StoreOp, of: Attribute
    ) -> Replacement:
        """A GPU moves a small vector in one piece, and CUB's scans count on that."""
        if not is_float(of) and type(of) is not IntegerType:
            raise VerifyException(f"an ordered access cannot move several values of {of}")
        part, count = integer(bits := 8 * size_of(of)), len(op.values)
        whole = integer(bits * count)
        if isinstance(op, kernel.LoadOp):
            loaded = b.make(kernel.LoadOp, [b[op.address]], whole, op.properties)
            return [(loaded >> n * bits).resize(part).bitcast(of) for n in range(count)]
        packed = b.constant(0, whole)
        for n, value in enumerate(b.terms(op.values)):
            packed |= value.as_bits().resize(whole) << n * bits
        b.insert(op.create(operands=(op.address, packed.value), properties=op.properties))
        return ()

    @rewrites(kernel.AtomicOp)
    def _atomic(self, b: Builder, op: kernel.AtomicOp) -> Replacement:
        operation = more.ATOMIC_OPERATIONS[_OPERATIONS.get(op.update.data, op.update.data)]
        properties = {"bin_op": number(operation), "ordering": _ordering(op.order.data)}
        return b.make(more.AtomicRMWOp, b.terms(op.operands), self.result_type(op), properties)

    @rewrites(kernel.CompareExchangeOp)
    def _compare_exchange(self, b: Builder, op: kernel.CompareExchangeOp) -> Replacement:
        order = op.order.data
        failure = {Order.RELEASE: Order.RELAXED, Order.ACQ_REL: Order.ACQUIRE}.get(order, order)
        properties = {"success_ordering": _ordering(order), "failure_ordering": _ordering(failure)}
        of = self.result_type(op)
        pair = llvm.LLVMStructType.from_type_list([of, i1])
        outcome = b.make(more.CmpXchgOp, b.terms(op.operands), pair, properties)
        return b.make(llvm.ExtractValueOp, [outcome], of, {"position": position(0)})

    @rewrites(kernel.FenceOp)
    def _fence(self, b: Builder, op: kernel.FenceOp) -> Replacement:
        b.insert(more.FenceOp.create(properties={"ordering": _ordering(op.order.data)}))
        return ()

    @rewrites(kernel.PackOp)
    def _pack(self, b: Builder, op: kernel.PackOp) -> Replacement:
        return b.make(llvm.BitcastOp, [b[op.mask]], integer(lanes_of(op.mask.type))).resize(i32)

    @rewrites(kernel.UnpackOp)
    def _unpack(self, b: Builder, op: kernel.UnpackOp) -> Replacement:
        lanes = lanes_of(op.mask.type)
        if host.register_bits() == 512:  # AVX-512 has registers for masks.
            return b.make(llvm.BitcastOp, [b[op.bits].resize(integer(lanes))], op.mask.type)
        # Without them, LLVM would build the mask of that cast one lane at a time.
        each = numbers(b, (1 << lane for lane in range(lanes)), i32)
        return (splat(b[op.bits], lanes) & each).eq(each)

    @rewrites(kernel.MaskedLoadOp)
    def _masked_load(self, b: Builder, op: kernel.MaskedLoadOp) -> Replacement:
        to = self.result_type(op)
        return _read(b, "masked.load", b[op.address], b[op.mask], to)

    @rewrites(kernel.MaskedStoreOp)
    def _masked_store(self, b: Builder, op: kernel.MaskedStoreOp) -> Replacement:
        call_intrinsic(b, "masked.store", b.terms((op.values, op.address, op.mask)))
        return ()

    @rewrites(kernel.PrefetchOp)
    def _prefetch(self, b: Builder, op: kernel.PrefetchOp) -> Replacement:
        """For reading, into the nearest cache, as data."""
        call_intrinsic(b, "prefetch", [b[op.address], *map(b.constant, (0, 3, 1))])
        return ()

    @rewrites(kernel.GatherOp)
    def _gather(self, b: Builder, op: kernel.GatherOp) -> Replacement:
        to = self.result_type(op)
        properties = {**byte_offset(), "elem_type": llvm.LLVMArrayType(op.scale.value.data, i8)}
        # LLVM 22 may move a constant between the address and the indices for ever.
        operands = [b[op.address], hidden(b[op.indices])]
        pointers = vector_of(POINTER, lanes_of(to))
        addresses = b.make(more.GEPOp, operands, pointers, properties)
        return _read(b, "masked.gather", addresses, b[op.mask], to)
