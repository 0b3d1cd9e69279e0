"""Finds the memory of an array: NumPy's, a buffer, DLPack, or `__cuda_array_interface__`."""

import array
import mmap
import operator
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from ..support.parameters import Parameter
from . import dlpack
from .images import Image


class Array(NamedTuple):
    """Contiguous memory in row-major order, whichever library it comes from.

    Attributes:
        kind: NumPy's letter for the kind of its elements.
        owner: What keeps the memory alive.
        on_device: Whether it lies in a GPU's memory.
        stream: The CUDA stream that may still be writing to it.
    """

    address: int
    shape: tuple[int, ...]
    kind: str
    itemsize: int
    writable: bool
    owner: object
    on_device: bool = False
    stream: int | None = None

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.itemsize

    @property
    def type_name(self) -> str:
        names = {"i": "int", "u": "uint", "f": "float", "b": "bool", "c": "complex"}
        return f"{names.get(self.kind, 'void')}{8 * self.itemsize}"


BUFFERS = (bytes, bytearray, memoryview, mmap.mmap, array.array)
"""Other objects with a buffer, such as a `ctypes.c_int`, may be meant as a value."""
_EXPORT_ERRORS = (AttributeError, BufferError, LookupError, RuntimeError, TypeError, ValueError)
"""What a library raises for an array that it cannot export, and what a faulty export causes."""


class _NotContiguous(Exception):
    pass


def as_array(given: Any, parameter: Parameter) -> Array | None:
    """Raises `ValueError` for an array that a kernel cannot use, and gives None for no array."""
    try:
        if isinstance(given, np.ndarray):
            return _from_numpy(cast(np.ndarray[Any, Any], given))
        if isinstance(given, BUFFERS):
            return _from_numpy(np.asarray(memoryview(cast(bytes, given))))
        if isinstance(given, Image):
            return _from_numpy(given.descriptor)._replace(owner=given)
        return _from_producer(given)
    except _NotContiguous:
        raise ValueError(
            f"the array for {parameter} is not contiguous in row-major order"
        ) from None
    except _EXPORT_ERRORS as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        kind = type(cast(object, given)).__name__
        raise ValueError(f"{parameter} cannot take this {kind}: {reason}") from None


def _from_numpy(given: np.ndarray[Any, Any]) -> Array:
    flags, dtype = given.flags, given.dtype
    if not flags.c_contiguous:
        raise _NotContiguous
    _check_type(dtype)
    address, is_read_only = given.__array_interface__["data"]
    return Array(address, given.shape, dtype.kind, dtype.itemsize, not is_read_only, given)


def _check_type(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    if not dtype.isnative:
        raise ValueError(f"its type {dtype} is big-endian")
    for name in dtype.names or ():  # `isnative` does not look into a field that is an array.
        _check_type(dtype[name].base)


def _check_layout(
    address: int, shape: Sequence[int], strides: Sequence[int] | None, unit: int
) -> None:
    """`unit` is the stride from one element to the next: its size, or 1 if strides count them."""
    if min(shape, default=0) < 0 or (strides is not None and len(strides) != len(shape)):
        raise ValueError(f"no array has the shape {shape} and the strides {strides}")
    if 0 in shape:
        return
    if not 0 < address < 1 << 64:
        raise ValueError(f"it is not empty, but its address is {address}")
    for size, stride in zip(reversed(shape), reversed(strides or ()), strict=False):
        if size > 1 and stride != unit:
            raise _NotContiguous
        unit *= size


def _from_producer(given: Any) -> Array | None:
    """The array of another library, through `__cuda_array_interface__`, DLPack, or both.

    Where there are both, each is needed. Only the interface says whether the array has a mask.
    PyTorch's interface names no stream, so only a DLPack export makes us wait for its work.
    """
    has_dlpack = hasattr(given, "__dlpack__")
    try:
        interface = getattr(given, "__cuda_array_interface__", None)
    except _EXPORT_ERRORS:
        if not has_dlpack:
            raise
        interface = None  # The interface has no names for some types that DLPack has.
    if interface is None:
        return _from_dlpack(given) if has_dlpack else None
    found = _from_interface(interface, given)
    if not has_dlpack or found.stream is not None:
        return found
    try:
        exported = _from_dlpack(given)
    except _EXPORT_ERRORS:
        if "stream" not in interface:
            raise
        # DLPack has no structured types, but the interface says that no work is pending.
        return found
    writable = found.writable and exported.writable
    return found._replace(writable=writable, owner=(given, exported.owner))


def _from_interface(interface: Mapping[str, Any], owner: object) -> Array:
    dtype = np.dtype(interface["typestr"])
    shape = tuple(map(operator.index, interface["shape"]))
    address, is_read_only = interface["data"]
    address = operator.index(address or 0)
    stream = interface.get("stream")
    _check_type(dtype)
    if dtype.kind == "V" and interface.get("descr"):
        _check_type(np.dtype(interface["descr"]))
    _check_layout(address, shape, interface.get("strides"), dtype.itemsize)
    if interface.get("mask") is not None:
        raise ValueError("it has a mask, which a kernel would not see")
    if stream is not None and (stream := operator.index(stream)) <= 0:
        raise ValueError(f"its stream is {stream}, which the CUDA array interface does not allow")
    return Array(address, shape, dtype.kind, dtype.itemsize, not is_read_only, owner, True, stream)


def _from_dlpack(given: Any) -> Array:
    tensor = dlpack.export(given)
    _check_layout(tensor.address, tensor.shape, tensor.strides, 1)
    return Array(
        tensor.address,
        tensor.shape,
        tensor.kind,
        tensor.itemsize,
        tensor.writable,
        owner=tensor.capsule,
        on_device=tensor.on_device,
    )
