"""Sizes and alignments of values in memory. They are the same on the GPU and on the CPU."""

from functools import cache
from math import prod
from typing import cast

from xdsl.dialects.builtin import (
    BFloat16Type,
    Float16Type,
    Float32Type,
    Float64Type,
    FunctionType,
    IndexType,
    IntegerType,
    MemRefType,
    VectorType,
)
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from .attributes import PointerType, StructType

_FLOAT_BITS: dict[type[Attribute], int] = {
    Float16Type: 16,
    BFloat16Type: 16,
    Float32Type: 32,
    Float64Type: 64,
}
_ADDRESS_SIZED = (IndexType, PointerType, FunctionType)


def is_float(of: Attribute) -> bool:
    return type(of) in _FLOAT_BITS


def is_integer(of: Attribute) -> bool:
    return type(of) in (IntegerType, IndexType)


@cache
def vector_of(element: Attribute, lanes: int) -> VectorType:
    return VectorType(element, [lanes])


def element_of(of: Attribute) -> Attribute:
    """The type of each lane of a vector. A scalar type is its own."""
    return of.element_type if type(of) is VectorType else of


def lanes_of(of: Attribute) -> int:
    """The number of lanes of a vector, or 0 for a scalar."""
    return of.element_count() if type(of) is VectorType else 0


def shaped_like(model: Attribute, of: Attribute) -> Attribute:
    """`of` with as many lanes as `model` has."""
    return vector_of(element_of(of), lanes) if (lanes := lanes_of(model)) else of


def bit_width(of: Attribute) -> int:
    """The width of a scalar type. `index` and pointers have 64 bits."""
    if type(of) is IntegerType:
        return of.width.data
    if type(of) in _ADDRESS_SIZED:
        return 64
    if bits := _FLOAT_BITS.get(type(of)):
        return bits
    raise VerifyException(f"the type {of} is not supported here")


def size_of(of: Attribute) -> int:
    if isinstance(of, StructType):
        return of.size.data
    if isinstance(of, MemRefType):
        memref = cast(MemRefType, of)
        return prod(max(size, 0) for size in memref.get_shape()) * size_of(memref.element_type)
    if isinstance(of, VectorType):
        vector = cast(VectorType, of)
        return _power_of_two(vector.element_count() * size_of(vector.element_type))
    return _power_of_two((bit_width(of) + 7) // 8)


def alignment_of(of: Attribute) -> int:
    if isinstance(of, StructType):
        return of.alignment.data
    if isinstance(of, MemRefType):
        return alignment_of(cast(MemRefType, of).element_type)
    return size_of(of)


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()
