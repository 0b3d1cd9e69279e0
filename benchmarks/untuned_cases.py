"""The launch and the expected result of each kernel in cpu_kernels/untuned.cu."""

from base64 import b64encode
from collections.abc import Callable
from string import ascii_lowercase, ascii_uppercase

import numpy as np
from cpu_cases import SOURCE, Case, blocks_for
from numpy.lib.stride_tricks import sliding_window_view

UNTUNED_SOURCE = SOURCE.with_name("untuned.cu")


def elimination(rng: np.random.Generator) -> Case:
    n, pivot = 2048, 100
    matrix = rng.integers(-8, 9, (n, n)).astype("f4")
    matrix[pivot, pivot] = 4
    out = np.zeros_like(matrix)
    out[pivot + 1 :, pivot:] = (matrix - np.outer(matrix[:, pivot] / 4, matrix[pivot]))[
        pivot + 1 :, pivot:
    ]
    grid = blocks_for(n - pivot, 32), blocks_for(n - pivot - 1, 8)
    return Case(grid, (32, 8), (matrix, np.int32(n), np.int32(pivot)), out)


def small_products(rng: np.random.Generator) -> Case:
    count = 1 << 18
    a, b = rng.integers(-8, 9, (2, count, 3, 3)).astype("f4")
    return Case((count // 128,), (128,), (a, b), a @ b)


def bilateral(rng: np.random.Generator) -> Case:
    n = 512
    image = rng.random((n + 4, n + 4), "f4")
    windows = sliding_window_view(image.astype("f8"), (5, 5))
    distances = ((np.indices((5, 5)) - 2) ** 2).sum(0)
    weights = np.exp(-0.125 * distances - 8 * (windows - windows[..., 2:3, 2:3]) ** 2)
    out = (weights * windows).sum((2, 3)) / weights.sum((2, 3))
    return Case((n // 16, n // 16), (16, 16), (image, np.int32(n)), out.astype("f4"))


def hue(rng: np.random.Generator) -> Case:
    n = 1 << 21
    pixels = rng.integers(0, 256, (n, 4), "u1")
    red, green, blue, _ = pixels.T.astype("i4")
    top, span = pixels[:, :3].max(1), np.ptp(pixels[:, :3], axis=1).astype("i4")
    cases = [top == red, top == green, top == blue]
    turn = np.select(
        cases, [6 * span + green - blue, 2 * span + blue - red, 4 * span + red - green]
    )
    out = np.where(span > 0, 60 * turn // np.maximum(span, 1) % 360, 0).astype("i4")
    return Case((n // 256,), (256,), (pixels,), out)


def base64(rng: np.random.Generator) -> Case:
    n = 1 << 21
    data = rng.integers(0, 256, 3 * n, "u1")
    digits = np.frombuffer((ascii_uppercase + ascii_lowercase + "0123456789+/").encode(), "u1")
    out = np.frombuffer(b64encode(data.tobytes()), "u1")
    return Case((n // 256,), (256,), (data, digits.copy()), out)


def ising(rng: np.random.Generator) -> Case:
    n = 1024
    own, others = rng.choice(np.array([-1, 1], "i4"), (2, 2 * n, n))
    chances, limits = rng.random((2 * n, n), "f4"), np.exp(-0.4 * np.arange(-4, 5), dtype="f4")
    odd = np.arange(2 * n)[:, None] % 2 == 1
    beside = np.where(odd, np.roll(others, -1, 1), np.roll(others, 1, 1))
    energy = own * (others + beside + np.roll(others, 1, 0) + np.roll(others, -1, 0))
    out = np.where(chances < limits[energy + 4], -own, own)
    return Case((n // 64, n // 2), (64, 4), (own, others, chances, limits, np.int32(n)), out)


def autocorrelation(rng: np.random.Generator) -> Case:
    frames, length = 512, 512
    signal = rng.integers(-8, 9, (frames, length)).astype("f4")
    out = np.array([np.correlate(row, row, "full")[length - 1 :][:256] for row in signal])
    return Case((frames,), (256,), (signal, np.int32(length)), out)


def predators(rng: np.random.Generator) -> Case:
    n, steps, dt = 65536, 50, 0.01
    start = 1 + rng.random((2, n))

    def slope(state: np.ndarray) -> np.ndarray:
        return np.array([state[0] * (1.5 - state[1]), state[1] * (state[0] - 3)])

    state = start
    for _ in range(steps):
        a = slope(state)
        b = slope(state + dt / 2 * a)
        c = slope(state + dt / 2 * b)
        state = state + dt / 6 * (a + 2 * b + 2 * c + slope(state + dt * c))
    return Case((n // 128,), (128,), (start, np.int32(n), np.int32(steps), np.float64(dt)), state)


def adam(rng: np.random.Generator) -> Case:
    n = 2_000_000
    weights, slopes, means, squares = 1 + rng.random((4, n), "f4")
    mean, square = 0.9 * means + 0.1 * slopes, 0.999 * squares + 0.001 * slopes**2
    out = np.array([weights - 0.01 * mean / (np.sqrt(square) + 1e-8), mean, square])
    return Case((1024,), (256,), (weights, slopes, means, squares, np.int32(n)), out)


def queens(_: np.random.Generator) -> Case:
    n, boards = 10, np.arange(10**4)
    found = np.zeros((1, 0), int)
    for row in range(n):
        columns = np.tile(np.arange(n), len(found))[:, None]
        found = np.repeat(found, n, 0)
        gaps = abs(found - columns)
        found = np.hstack([found, columns])[((gaps != 0) & (gaps != row - np.arange(row))).all(1)]
    out = np.bincount(found[:, :4] @ n ** np.arange(4), minlength=boards.size).astype("i4")
    return Case((boards.size // 100,), (100,), (np.int32(n),), out)


UNTUNED: dict[str, Callable[[np.random.Generator], Case]] = {
    make.__name__: make
    for make in (
        elimination,
        small_products,
        bilateral,
        hue,
        base64,
        ising,
        autocorrelation,
        predators,
        adam,
        queens,
    )
}
