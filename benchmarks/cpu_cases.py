"""The launch and the expected result of each kernel in cpu_kernels/kernels.cu.

Inputs that are summed are small whole numbers, so that no result depends on rounding.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SOURCE = Path(__file__).parent / "cpu_kernels" / "kernels.cu"


def opencl_source(source: Path = SOURCE) -> str:
    """The same kernels in one text, with the header that makes them OpenCL."""
    prelude = SOURCE.with_name("prelude.h").read_text()
    return source.read_text().replace('#include "prelude.h"', prelude)


class Case(NamedTuple):
    """One launch. `expected` is the output that it must give, or None if it has none."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    inputs: tuple[Any, ...]
    expected: np.ndarray | None

    def arguments(self) -> list[Any]:
        """A new output of zeros, and then the inputs."""
        if self.expected is None:
            return list(self.inputs)
        return [np.zeros(self.expected.shape, self.expected.dtype), *self.inputs]


CASES: dict[str, Callable[[np.random.Generator], Case]] = {}


def case(make: Callable[[np.random.Generator], Case]) -> Callable[[np.random.Generator], Case]:
    CASES[make.__name__] = make
    return make


def _small_integers(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.integers(-8, 9, shape).astype("f4")


def blocks_for(threads: int, block: int) -> int:
    return (threads + block - 1) // block


@case
def triad(rng: np.random.Generator) -> Case:
    n = 8_000_003
    x, y = _small_integers(rng, 2, n)
    return Case((blocks_for(n, 256),), (256,), (x, y, np.int32(n)), x + 3 * y)


@case
def dot_product(rng: np.random.Generator) -> Case:
    n = 120 * 256 * 256
    x, y = _small_integers(rng, 2, n)
    sums = (x * y).reshape(-1, 120, 256).sum(axis=(0, 2))
    return Case((120,), (256,), (x, y, np.int32(n)), sums)


@case
def transpose(rng: np.random.Generator) -> Case:
    n = 2400
    image = _small_integers(rng, n, n)
    return Case((n // 32, n // 32), (32, 8), (image, np.int32(n)), image.T)


@case
def transpose_plain(rng: np.random.Generator) -> Case:
    n = 2004
    image = _small_integers(rng, n, n)
    return Case((blocks_for(n, 16),) * 2, (16, 16), (image, np.int32(n)), image.T)


@case
def convolution(rng: np.random.Generator) -> Case:
    n = 1000
    image = _small_integers(rng, n, n)
    weights = _small_integers(rng, 7, 7)
    padded = np.pad(image, 3, "edge")
    out = sum(weights[y, x] * padded[y : y + n, x : x + n] for y, x in np.ndindex(7, 7))
    inputs = (image, weights, np.int32(n), np.int32(3))
    return Case((blocks_for(n, 16),) * 2, (16, 16), inputs, out)


@case
def laplace(rng: np.random.Generator) -> Case:
    n = 168
    cube = _small_integers(rng, n, n, n)
    around = sum(np.roll(cube, step, axis) for step in (1, -1) for axis in range(3))
    out = np.pad((around - 6 * cube)[1:-1, 1:-1, 1:-1], 1)
    return Case((n // 8, n // 8, n // 4), (8, 8, 4), (cube, np.int32(n)), out)


@case
def product_plain(rng: np.random.Generator) -> Case:
    n = 500
    a, b = _small_integers(rng, 2, n, n)
    return Case((blocks_for(n, 16),) * 2, (16, 16), (a, b, np.int32(n)), a @ b)


@case
def product_tiled(rng: np.random.Generator) -> Case:
    n = 640
    a, b = _small_integers(rng, 2, n, n)
    return Case((n // 64,) * 2, (16, 16), (a, b, np.int32(n)), a @ b)


@case
def bitonic(rng: np.random.Generator) -> Case:
    keys = rng.integers(0, 1 << 30, (2000, 256), "i4")
    return Case((len(keys),), (256,), (keys,), np.sort(keys))


@case
def sparse(rng: np.random.Generator) -> Case:
    rows = 200_000
    lengths = rng.integers(1, 32, rows)
    starts = np.concatenate([[0], lengths.cumsum()]).astype("i4")
    columns = rng.integers(0, rows, starts[-1], "i4")
    values, x = _small_integers(rng, len(columns)), _small_integers(rng, rows)
    out = np.add.reduceat(values * x[columns], starts[:-1])
    inputs = (starts, columns, values, x, np.int32(rows))
    return Case((blocks_for(rows, 128),), (128,), inputs, out)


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
    n = 300_000
    points, centres = _small_integers(rng, n, 3), _small_integers(rng, 64, 3)
    best = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1).astype("i4")
    return Case((blocks_for(n, 256),), (256,), (points, centres, np.int32(n), np.int32(64)), best)


@case
def collatz(_: np.random.Generator) -> Case:
    n = 150_000
    x = np.arange(1, n + 1, dtype="u4")
    steps = np.zeros(n, "i4")
    while (going := x > 1).any():
        steps += going
        x = np.where(going, np.where(x & 1, 3 * x + 1, x // 2), x)
    return Case((blocks_for(n, 128),), (128,), (np.int32(n),), steps)


@case
def empty(_: np.random.Generator) -> Case:
    return Case((64,), (256,), (), None)
