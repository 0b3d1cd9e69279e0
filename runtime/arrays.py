"""Finds the memory of an array: NumPy's, a buffer, DLPack, or `__cuda_array_interface__`."""

import ctypes
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from ..dialects.parameters import Parameter


class Array(NamedTuple):
    """Attributes:
    kind: NumPy's letter for the kind of its elements.
    on_device: Whether it lies in a GPU's memory.
    stream: The CUDA stream that may still be writing to it.
    owner: What keeps the memory alive.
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


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_DLPACK_HOST, _DLPACK_CUDA = (1, 3), (2, 13)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def as_array(given: Any, parameter: Parameter) -> Array | None:
    """Raises `ValueError` for an array that a kernel cannot use, and gives None for no array."""
    if isinstance(given, bytearray | memoryview):
        given = np.asarray(given)
    if isinstance(given, np.ndarray):
        return _from_numpy(cast(np.ndarray[Any, Any], given), parameter)
    try:
        if (interface := getattr(given, "__cuda_array_interface__", None)) is not None:
            return _from_interface(interface, given, parameter)
        return _from_dlpack(given, parameter) if hasattr(given, "__dlpack__") else None
    except (BufferError, RuntimeError, TypeError, KeyError) as error:
        raise ValueError(f"{parameter} cannot take this {type(given).__name__}: {error}") from None


def _not_contiguous(parameter: Parameter) -> ValueError:
    return ValueError(f"the array for {parameter} is not contiguous in row-major order")


def _from_numpy(array: np.ndarray[Any, Any], parameter: Parameter) -> Array:
    if not array.flags.c_contiguous:
        raise _not_contiguous(parameter)
    if array.dtype.hasobject or not array.dtype.isnative:
        raise ValueError(f"{parameter} cannot take an array of {array.dtype}")
    address = array.__array_interface__["data"][0]
    return Array(
        address, array.shape, array.dtype.kind, array.itemsize, array.flags.writeable, array
    )


def _check_strides(
    shape: Sequence[int], strides: Sequence[int], unit: int, parameter: Parameter
) -> None:
    for size, stride in zip(reversed(shape), reversed(strides), strict=False):
        if size > 1 and stride != unit and 0 not in shape:
            raise _not_contiguous(parameter)
        unit *= size


def _from_interface(interface: dict[str, Any], owner: object, parameter: Parameter) -> Array:
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    _check_strides(shape, interface.get("strides") or (), dtype.itemsize, parameter)
    address, read_only = interface["data"]
    return Array(
        address,
        shape,
        dtype.kind,
        dtype.itemsize,
        not read_only,
        owner,
        True,
        interface.get("stream"),
    )


def _from_dlpack(given: Any, parameter: Parameter) -> Array:
    device = given.__dlpack_device__()[0]
    if device not in (*_DLPACK_HOST, *_DLPACK_CUDA):
        raise ValueError(f"the array for {parameter} is neither on the host nor on a CUDA device")
    # The capsule is not consumed, so its producer frees the tensor when the capsule goes.
    capsule = given.__dlpack__(stream=1) if device in _DLPACK_CUDA else given.__dlpack__()
    tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    shape = tuple(tensor.shape[: tensor.ndim])
    _check_strides(shape, tensor.strides[: tensor.ndim] if tensor.strides else (), 1, parameter)
    kind, itemsize = _DLPACK_KINDS.get(tensor.code, "V"), tensor.bits * tensor.lanes // 8
    address = tensor.data + tensor.byte_offset
    return Array(address, shape, kind, itemsize, True, capsule, device in _DLPACK_CUDA)
