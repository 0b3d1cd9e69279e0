"""Checks a launch against its kernel's signature, and takes its arguments apart."""

import operator
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from math import inf, prod
from mmap import mmap
from typing import Any, NamedTuple, cast

import numpy as np

from ..support.launch_maps import BLOCK, GRID, SIZES, LaunchMap, evaluate
from ..support.parameters import Parameter
from .arrays import Array, as_array
from .description import Signature, Sizes
from .errors import LaunchError
from .images import Image

_MAX_THREADS = 1024
_MOST_COOPERATIVE_BLOCKS = 8192
"""More than any GPU holds at once."""
NEEDS_COOPERATION = (
    "; this_grid().sync() does that unless the launch is cooperative, "
    f"which takes at most {_MOST_COOPERATIVE_BLOCKS} blocks"
)
_NUMBERS = (int, float, np.generic)
_FOR_EVER = 10**9
"""A timeout of more seconds than this is none."""
_LIMITS = {"block": (1024, 1024, 64), "grid": (2**31 - 1, 65535, 65535)}
_ELEMENT_KINDS = {"integer": "iub", "float": "f", "bfloat": "uiV", "pointer": "ui"}
"""NumPy's letters for the arrays that a memref of each kind of element takes."""


class Launch(NamedTuple):
    """A launch that fits its kernel. Each argument is an array, or the bits of a value.

    Its sizes and arguments are the real ones, after any launch map.
    `memory` lists what the kernel may reach through raw addresses. Each worker that runs profiled
    code counts at an address from `new_profiler_state`. If it `is_cooperative`, all its blocks
    run at once. If it `is_in_words`, each argument is known to be a number of at most 64 bits.
    """

    signature: Signature
    grid: Sizes
    block: Sizes
    shared_bytes: int
    arguments: Sequence[Array | int]
    timeout: float | None
    memory: Iterable[object] = ()
    new_profiler_state: Callable[[], int] | None = None
    is_cooperative: bool = False
    is_in_words: bool = False


def check_launch(
    signature: Signature,
    grid: object,
    block: object,
    given: Sequence[object],
    shared_bytes: int,
    timeout: float | None,
    most_shared_bytes: int,
) -> Launch:
    sized = check_sizes(signature, grid, block, shared_bytes, timeout, most_shared_bytes)
    try:
        check_count(signature.given, len(given))
        arguments = list(map(_argument, signature.parameters, given))
    except ValueError as error:
        raise LaunchError(f"{signature.name}: {error}") from None
    arguments += sized.arguments
    return Launch(*sized[:4], arguments, sized.timeout)


def check_sizes(
    signature: Signature,
    grid: object,
    block: object,
    shared_bytes: int,
    timeout: float | None,
    most_shared_bytes: int,
) -> Launch:
    """A launch that lacks the caller's arguments. It has only those that a launch map fills."""
    try:
        filled: Sequence[int] = ()
        if signature.launch_map is None:
            grid, block = _check_real_sizes(signature, grid, block, shared_bytes, most_shared_bytes)
        else:
            sizes = _given_sizes(grid, block, shared_bytes)
            grid, block, shared_bytes = _map(
                signature, signature.launch_map, sizes, most_shared_bytes
            )
            filled = _filled_arguments(signature, sizes)
        timeout = None if timeout is None else _seconds(timeout)
    except ValueError as error:
        raise LaunchError(f"{signature.name}: {error}") from None
    return Launch(signature, grid, block, int(shared_bytes), filled, timeout)


def with_cooperation(launch: Launch, is_wanted: bool | None) -> Launch:
    """By default a launch is cooperative if it can be."""
    fits = prod(launch.grid) <= _MOST_COOPERATIVE_BLOCKS
    if is_wanted and not fits:
        raise LaunchError(
            f"{launch.signature.name}: a cooperative launch has at most "
            f"{_MOST_COOPERATIVE_BLOCKS} blocks, not {prod(launch.grid)}"
        )
    return launch._replace(is_cooperative=fits if is_wanted is None else bool(is_wanted))


def _check_real_sizes(
    signature: Signature, grid: object, block: object, shared_bytes: int, most_shared_bytes: int
) -> tuple[Sizes, Sizes]:
    grid = _sizes("grid", grid, signature.grid)
    block = _sizes("block", block, signature.block)
    _check_threads(block, min(signature.max_threads or _MAX_THREADS, _MAX_THREADS))
    _check_shared(signature, shared_bytes, most_shared_bytes)
    return grid, block


def _check_threads(block: Sizes, most: int) -> None:
    if prod(block) > most:
        raise ValueError(f"block {block} has {prod(block)} threads, but at most {most} fit")


def _given_sizes(grid: object, block: object, shared_bytes: object) -> dict[str, int]:
    """The sizes before a launch map. The kernel's code may assume that a GPU would take them."""
    grid, block = _sizes("grid", grid, None), _sizes("block", block, None)
    _check_threads(block, _MAX_THREADS)
    return dict(zip(SIZES, (*grid, *block, _bytes(shared_bytes)), strict=True))


def _map(
    signature: Signature, launch_map: LaunchMap, given: Mapping[str, int], most_shared_bytes: int
) -> tuple[Sizes, Sizes, int]:
    """The real grid, block and dynamic shared memory."""
    real = launch_map.apply(given)
    grid, block = (tuple(real[name] for name in names) for names in (GRID, BLOCK))
    try:
        _check_real_sizes(signature, grid, block, real["shared_bytes"], most_shared_bytes)
    except ValueError as error:
        changes = [f"{n} from {given[n]} to {real[n]}" for n in SIZES if given[n] != real[n]]
        if not changes:
            raise
        raise ValueError(f"its launch map changes {' and '.join(changes)}; then {error}") from None
    return grid, block, real["shared_bytes"]


def _filled_arguments(signature: Signature, given: Mapping[str, int]) -> list[int]:
    return [
        parameter.bits_of(evaluate(parameter.filled_with, given))
        for parameter in signature.parameters
        if parameter.filled_with is not None
    ]


def check_count(parameters: Sequence[Parameter], count: int) -> None:
    if count == len(parameters):
        return
    if count < len(parameters):
        detail = f"{parameters[count]} has none"
    else:
        detail = f"nothing follows {parameters[-1] if parameters else 'its sizes'}"
    raise ValueError(f"it takes {len(parameters)} arguments, but got {count}; {detail}")


def _sizes(name: str, given: Any, bound: Sizes | None) -> Sizes:
    try:
        # `np.ndim` is slow, and the usual types do not need it.
        is_several = type(given) is tuple or (type(given) is not int and np.ndim(given))
        sizes = tuple(map(operator.index, cast(Any, given if is_several else (given,))))
    except (TypeError, ValueError):
        sizes = ()
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"{name} is an integer or a tuple of one to three, not {given!r}")
    return _within_limits(name, sizes, bound)


@lru_cache(maxsize=256)
def _within_limits(name: str, sizes: Sizes, bound: Sizes | None) -> Sizes:
    sizes += (1,) * (3 - len(sizes))
    for axis, size, limit in zip("xyz", sizes, _LIMITS[name], strict=True):
        if not 1 <= size <= limit:
            unit = "threads" if name == "block" else "blocks"
            raise ValueError(f"{name}.{axis} is {size}, but must be from 1 to {limit} {unit}")
    if bound not in (None, sizes):
        raise ValueError(f"{name} is {sizes}, but the kernel was built for {bound}")
    return sizes


def _seconds(timeout: Any) -> float:
    try:
        is_positive = bool(timeout > 0)
        seconds = inf if timeout > _FOR_EVER else float(timeout)
    except (TypeError, ValueError, ArithmeticError):
        raise ValueError(f"timeout is a number of seconds, not {timeout!r}") from None
    if not is_positive:
        raise ValueError(f"timeout must be above 0 seconds, not {timeout}")
    return seconds


def _bytes(dynamic: Any) -> int:
    if not hasattr(dynamic, "__index__") or (size := operator.index(dynamic)) < 0:
        raise ValueError(f"shared_bytes is a whole number of bytes, not {dynamic!r}")
    return size


def _check_shared(signature: Signature, dynamic: object, most: int) -> None:
    size = _bytes(dynamic)
    if signature.shared_bytes + size > most:
        raise ValueError(
            f"shared_bytes is {size} and the kernel has {signature.shared_bytes} of its own, "
            f"but a block has at most {most} bytes of shared memory"
        )


def _argument(parameter: Parameter, given: Any) -> Array | int:
    if issubclass(type(given), np.ndarray) and given.ndim == 0 and not parameter.takes_address:
        given = given[()]
    if issubclass(type(given), _NUMBERS):
        bits = parameter.bits_of(given)
        if parameter.bound not in (None, bits):
            raise ValueError(
                f"{parameter} is {given}, but the kernel was specialised "
                f"to {parameter.show(parameter.bound or 0, given)}"
            )
        return bits
    array = as_array(given, parameter)
    if array is None:
        raise ValueError(f"{parameter} cannot take a {type(given).__name__}")
    if not parameter.takes_address or parameter.bound is not None:
        is_struct = parameter.kind == "struct"
        wanted = f"a NumPy scalar of {parameter.size} bytes" if is_struct else "a number"
        raise ValueError(f"{parameter} takes {wanted}, not an array")
    if parameter.kind == "memref":
        _check_memref(parameter, array)
    elif isinstance(given, Image):
        return array
    elif parameter.pointee and not is_suited(parameter, array):
        _warn_of_type(parameter, parameter.pointee.name, array, given)
    return array


def is_suited(parameter: Parameter, array: Array) -> bool:
    """Whether an array's elements are of a type that the source has the parameter point to."""
    pointee = parameter.pointee
    return pointee is None or f"{array.kind}{array.itemsize}" in pointee.suited


def _warn_of_type(parameter: Parameter, element: str, array: Array, given: object) -> None:
    is_raw = array.itemsize == 1 and isinstance(given, bytes | bytearray | memoryview | mmap)
    if array.kind in "iufcb" and array.nbytes and not is_raw:
        message = (
            f"{parameter} points to {element}, but the array holds {array.type_name}; "
            "convert it with astype(), or with view() to keep its bits"
        )
        warnings.warn(message, stacklevel=5)  # The caller of `launch`.


def _check_memref(parameter: Parameter, array: Array) -> None:
    kinds = _ELEMENT_KINDS.get(parameter.element or "", array.kind)
    if array.itemsize != parameter.size or array.kind not in kinds:
        raise ValueError(f"{parameter} cannot take an array of {array.type_name}")
    sizes = zip(parameter.shape, array.shape, strict=False)
    sizes_fit = all(declared in (None, actual) for declared, actual in sizes)
    if len(array.shape) != len(parameter.shape) or not sizes_fit:
        raise ValueError(f"{parameter} cannot take an array of shape {array.shape}")


def encode(parameter: Parameter, argument: Array | int) -> list[bytes]:
    """The bytes of each of the function's own parameters that one argument fills.

    A value fills one. An array fills one with its address, and one with each dynamic size.
    """
    if isinstance(argument, int):
        return [argument.to_bytes(parameter.size, "little")]
    sizes = zip(parameter.shape, argument.shape, strict=False)
    dynamic = (actual for declared, actual in sizes if declared is None)
    return [word.to_bytes(8, "little") for word in (argument.address, *dynamic)]


def coordinates(linear: int, sizes: Sizes) -> Sizes:
    """The ids along x, y and z of a thread or a block."""
    width, height, _ = sizes
    return linear % width, linear // width % height, linear // (width * height)
