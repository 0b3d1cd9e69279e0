"""Builds the ops that move values between lanes, scalars and masks."""

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, i1, i8, i32, i64
from xdsl.ir import Attribute

from ..dialects import kernel
from ..dialects.constants import dense_attribute, literal
from ..dialects.kernel.ids import WARP_SIZE
from ..dialects.kernel.layout import size_of
from ..dialects.scalars import element_of, lanes_of, vector_of
from .builder import INDEX, Builder, Term

_FORWARDED_BYTES = 32
"""A narrow load from further into a recent store waits until that has reached the cache."""


def numbers(b: Builder, lanes: Iterable[int], of: Attribute) -> Term:
    """The vector constant of these integers."""
    lanes = list(lanes)
    of = vector_of(of, len(lanes))
    return b.make(arith.ConstantOp, (), of, {"value": dense_attribute(lanes, of)})


def splat(scalar: Term, lanes: int) -> Term:
    b, of = scalar.builder, vector_of(scalar.type, lanes)
    bits = literal(scalar.value)
    return b.make(vector.BroadcastOp, [scalar], of) if bits is None else b.bits(bits, of)


def series(first: Term, stride: int, lanes: int) -> Term:
    """`first + stride * lane`."""
    if not stride:
        return splat(first, lanes)
    steps = numbers(first.builder, (stride * lane for lane in range(lanes)), first.type)
    return splat(first, lanes) + steps


def _position(lane: int) -> dict[str, Attribute]:
    return {"static_position": DenseArrayBase.from_list(i64, [lane])}


def extract(source: Term, lane: Term | int) -> Term:
    b, of = source.builder, element_of(source.type)
    if isinstance(lane, int):
        return b.make(vector.ExtractOp, [source], of, _position(lane))
    return b.make(vector.ExtractOp, [source, lane.resize(INDEX)], of, _position(DYNAMIC_INDEX))


def assemble(scalars: Sequence[Term]) -> Term:
    whole = splat(scalars[0], len(scalars))
    for lane, scalar in enumerate(scalars[1:], 1):
        whole = whole.builder.make(vector.InsertOp, [scalar, whole], whole.type, _position(lane))
    return whole


def shuffle(source: Term, lanes: Iterable[int], other: Term | None = None) -> Term:
    """Picks lanes of `source`, and of `other`, whose numbers follow those of `source`."""
    lanes = list(lanes)
    operands = [source, source if other is None else other]
    of, mask = vector_of(element_of(source.type), len(lanes)), DenseArrayBase.from_list(i64, lanes)
    return source.builder.make(vector.ShuffleOp, operands, of, {"mask": mask})


def concatenate(parts: Sequence[Term]) -> Term:
    """Joins vectors of one type, whose number is a power of two."""
    while len(parts) > 1:
        lanes = range(2 * lanes_of(parts[0].type))
        parts = [
            shuffle(low, lanes, high) for low, high in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def sort_lanes(source: Term, places: Sequence[int]) -> Term:
    """Puts the lanes in the order of their places."""
    return shuffle(source, sorted(range(len(places)), key=places.__getitem__))


def split(source: Term, lanes: int) -> list[Term]:
    return [shuffle(source, range(n, n + lanes)) for n in range(0, lanes_of(source.type), lanes)]


def reinterpret(source: Term, of: Attribute) -> Term:
    """The same bytes as elements of another size. LLVM removes the memory that they go through."""
    size = size_of(source.type)
    if element_of(source.type) == of:
        return source
    memory = source.builder.add(kernel.LocalOp(size, 64))
    memory.store(source)
    return memory.load(vector_of(of, size // size_of(of)))


def reduce(source: Term, combine: Callable[[Term, Term], Term]) -> Term:
    while (half := lanes_of(source.type) // 2) > 0:
        source = combine(shuffle(source, range(half)), shuffle(source, range(half, 2 * half)))
    return extract(source, 0)


def bits_for(lanes: int) -> Attribute:
    """The integer type that holds a bit for each lane."""
    return i32 if lanes <= WARP_SIZE else i64


def join_bits(parts: Sequence[Term], lanes: int) -> Term:
    """The bits of several runs of `lanes` lanes, one after another."""
    whole, *others = (part.resize(bits_for(lanes * len(parts))) for part in parts)
    for index, part in enumerate(others, 1):
        whole |= part << index * lanes
    return whole


def pack(mask: Term) -> Term:
    if lanes_of(mask.type) > WARP_SIZE:
        return join_bits([pack(part) for part in split(mask, WARP_SIZE)], WARP_SIZE)
    return mask.builder.make(kernel.PackOp, [mask], i32)


def unpack(bits: Term, lanes: int) -> Term:
    if lanes > WARP_SIZE:
        return concatenate([unpack(half.resize(i32), WARP_SIZE) for half in (bits, bits >> 32)])
    return bits.builder.make(kernel.UnpackOp, [bits], vector_of(i1, lanes))


def all_of(mask: Term) -> Term:
    return pack(mask).eq((1 << lanes_of(mask.type)) - 1)


def masked_store(pointer: Term, mask: Term, values: Term) -> None:
    operands = (pointer.value, mask.value, values.value)
    pointer.builder.insert(kernel.MaskedStoreOp.create(operands=operands))


class Buffer:
    """A vector in memory, where a loop can reach each lane.

    Without `by_lanes`, its first values are only to be read as whole registers.
    """

    def __init__(self, initial: Term, by_lanes: bool = True):
        self._is_mask = element_of(initial.type) == i1
        initial = initial.resize(i8) if self._is_mask else initial
        self._type, self._element = initial.type, element_of(initial.type)
        self.start = initial.builder.add(kernel.LocalOp(size_of(initial.type), 64))
        lanes = lanes_of(initial.type)
        if by_lanes:
            lanes = min(lanes, _FORWARDED_BYTES // size_of(self._element))
        for index, part in enumerate(split(initial, lanes)):
            self.start.store(part, index * lanes * size_of(self._element))

    def _at(self, lane: Term) -> Term:
        return self.start.offset(lane * size_of(self._element))

    def _narrowed(self, value: Term) -> Term:
        return value.ne(0) if self._is_mask else value

    def __getitem__(self, lane: Term) -> Term:
        return self._narrowed(self._at(lane).load(self._element))

    def __setitem__(self, lane: Term, value: Term) -> None:
        self._at(lane).store(value.resize(i8) if self._is_mask else value)

    def lanes_from(self, lane: Term, count: int) -> Term:
        return self._narrowed(self._at(lane).load(vector_of(self._element, count)))

    def whole(self) -> Term:
        return self._narrowed(self.start.load(self._type))


def lane_by_lane(
    bits: Term,
    operands: Sequence[Term],
    results: Sequence[Attribute],
    body: Callable[[list[Term]], Sequence[Term]],
) -> list[Term]:
    """Runs scalar code for the lanes in `bits`, in order. The others get zero.

    An operand is a vector, or a scalar for all lanes. `results` are vector types.
    """
    b = bits.builder
    inputs = [Buffer(operand) if lanes_of(operand.type) else operand for operand in operands]
    outputs = [Buffer(b.bits(0, of), by_lanes=False) for of in results]
    with b.each_bit(bits) as lane:
        scalars = body([each[lane] if isinstance(each, Buffer) else each for each in inputs])
        for output, scalar in zip(outputs, scalars, strict=False):
            output[lane] = scalar
    return [output.whole() for output in outputs]
