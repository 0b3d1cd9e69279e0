"""The launch and the expected result of each kernel in cpu_kernels/kernels.cu.

Inputs that are summed are small whole numbers, so that no result depends on rounding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    """`expected` is what the first argument holds afterwards. It starts as zeros."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    inputs: tuple[Any, ...]
    expected: np.ndarray | None


CASES: dict[str, Callable[[np.random.Generator], Case]] = {}


def case(make: Callable[[np.random.Generator], Case]) -> Callable[[np.random.Generator], Case]:
    CASES[make.__name__] = make
    return make


def _whole(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.integers(-8, 9, shape).astype("f4")


def _blocks(n: int, each: int) -> int:
    return -(-n // each)


@case
def triad(rng: np.random.Generator) -> Case:
    x, y = _whole(rng, 2, n := 8_000_003)
    return Case((_blocks(n, 256),), (256,), (x, y, np.int32(n)), x + 3 * y)


@case
def dot_product(rng: np.random.Generator) -> Case:
    x, y = _whole(rng, 2, n := 120 * 256 * 256)
    sums = (x * y).reshape(-1, 120, 256).sum(axis=(0, 2))
    return Case((120,), (256,), (x, y, np.int32(n)), sums)


@case
def transpose(rng: np.random.Generator) -> Case:
    image = _whole(rng, n := 2400, n)
    return Case((n // 32, n // 32), (32, 8), (image, np.int32(n)), image.T)


@case
def transpose_plain(rng: np.random.Generator) -> Case:
    image = _whole(rng, n := 2004, n)
    return Case((_blocks(n, 16),) * 2, (16, 16), (image, np.int32(n)), image.T)


@case
def convolution(rng: np.random.Generator) -> Case:
    image, weights = _whole(rng, n := 1000, n), _whole(rng, 7, 7)
    padded = np.pad(image, 3, "edge")
    out = sum(weights[y, x] * padded[y : y + n, x : x + n] for y, x in np.ndindex(7, 7))
    return Case((_blocks(n, 16),) * 2, (16, 16), (image, weights, np.int32(n), np.int32(3)), out)


@case
def laplace(rng: np.random.Generator) -> Case:
    cube = _whole(rng, n := 168, n, n)
    around = sum(np.roll(cube, step, axis) for step in (1, -1) for axis in range(3))
    out = np.pad((around - 6 * cube)[1:-1, 1:-1, 1:-1], 1)
    return Case((n // 8, n // 8, n // 4), (8, 8, 4), (cube, np.int32(n)), out)


@case
def product_plain(rng: np.random.Generator) -> Case:
    a, b = _whole(rng, 2, n := 500, n)
    return Case((_blocks(n, 16),) * 2, (16, 16), (a, b, np.int32(n)), a @ b)


@case
def product_tiled(rng: np.random.Generator) -> Case:
    a, b = _whole(rng, 2, n := 640, n)
    return Case((n // 64,) * 2, (16, 16), (a, b, np.int32(n)), a @ b)


@case
def bitonic(rng: np.random.Generator) -> Case:
    keys = rng.integers(0, 1 << 30, (2000, 256), "i4")
    return Case((len(keys),), (256,), (keys,), np.sort(keys))


@case
def sparse(rng: np.random.Generator) -> Case:
    lengths = rng.integers(1, 32, rows := 200_000)
    starts = np.concatenate([[0], lengths.cumsum()]).astype("i4")
    columns = rng.integers(0, rows, starts[-1], "i4")
    values, x = _whole(rng, len(columns)), _whole(rng, rows)
    out = np.add.reduceat(values * x[columns], starts[:-1])
    return Case((_blocks(rows, 128),), (128,), (starts, columns, values, x, np.int32(rows)), out)


@case
def softmax(rng: np.random.Generator) -> Case:
    rows = rng.standard_normal((3000, 1000), "f4")
    powers = np.exp(rows - rows.max(axis=1, keepdims=True))
    return Case((3000,), (128,), (rows, np.int32(1000)), powers / powers.sum(axis=1, keepdims=True))


@case
def histogram(rng: np.random.Generator) -> Case:
    data = rng.integers(0, 256, (500, 16_000), "u1")
    counts = np.array([np.bincount(row, minlength=256) for row in data], "i4")
    return Case((500,), (256,), (data, np.int32(16_000)), counts)


@case
def nearest(rng: np.random.Generator) -> Case:
    points, centres = _whole(rng, n := 300_000, 3), _whole(rng, 64, 3)
    best = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1).astype("i4")
    return Case((_blocks(n, 256),), (256,), (points, centres, np.int32(n), np.int32(64)), best)


@case
def collatz(_: np.random.Generator) -> Case:
    x, steps = np.arange(1, (n := 150_000) + 1, dtype="u4"), np.zeros(n, "i4")
    while (going := x > 1).any():
        steps += going
        x = np.where(going, np.where(x & 1, 3 * x + 1, x // 2), x)
    return Case((_blocks(n, 128),), (128,), (np.int32(n),), steps)


@case
def empty(_: np.random.Generator) -> Case:
    return Case((64,), (256,), (), None)
