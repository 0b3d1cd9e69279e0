"""The launch and the expected result of each kernel in cpu_kernels/more.cu."""

from collections.abc import Callable

import numpy as np
from cpu_cases import SOURCE, Case, blocks_for

MORE_SOURCE = SOURCE.with_name("more.cu")


def walsh(rng: np.random.Generator) -> Case:
    data, signs = rng.integers(-8, 9, (4096, 512)).astype("f4"), np.ones((1, 1), "f4")
    while len(signs) < 512:
        signs = np.block([[signs, signs], [signs, -signs]])
    return Case((4096,), (256,), (data,), data @ signs)


def life(rng: np.random.Generator) -> Case:
    n, steps = 1024, (-1, 0, 1)
    cells = rng.integers(0, 2, (n, n), "u1")
    around = sum(np.roll(cells, (dy, dx), (0, 1)) for dy in steps for dx in steps)
    alive = (around == 3) | (cells == 1) & (around == 4)
    return Case((n // 32, n // 8), (32, 8), (cells, np.int32(n)), alive.astype("u1"))


def binary_search(rng: np.random.Generator) -> Case:
    table, keys = np.sort(rng.integers(0, 2**30, 50_000, "i4")), rng.integers(0, 2**30, 2**18, "i4")
    places = np.searchsorted(table, keys).astype("i4")
    return Case((1024,), (256,), (table, keys, np.int32(len(table))), places)


def hashing(_: np.random.Generator) -> Case:
    state, rounds = np.arange(2**19, dtype="u4"), 100
    for number in range(rounds):
        state = (state ^ (state >> 15)) * np.uint32(0x2C1B3C6D) + np.uint32(number)
        state = state << 7 | state >> 25
    return Case((2048,), (256,), (np.int32(rounds),), state)


def grey(rng: np.random.Generator) -> Case:
    n = 6_000_001
    pixels = rng.integers(0, 256, (n, 3), "u1")
    levels = (pixels @ np.array([77, 150, 29]) >> 8).astype("u1")
    return Case((blocks_for(n, 256),), (256,), (pixels, np.int32(n)), levels)


def matrix_vector(rng: np.random.Generator) -> Case:
    n = 2560
    a, x = (rng.integers(-8, 9, shape).astype("f4") for shape in ((n, n), n))
    return Case((n // 128,), (128,), (a, x, np.int32(n)), a @ x)


def cheapest_path(rng: np.random.Generator) -> Case:
    blocks, rows = 256, 64
    costs, best = rng.integers(0, 10, (rows, blocks, 256), "i4"), np.zeros((blocks, 256), "i4")
    for row in costs:
        wide = np.pad(best, ((0, 0), (1, 1)), "edge")
        best = np.minimum(np.minimum(wide[:, :-2], wide[:, 2:]), best) + row
    return Case((blocks,), (256,), (costs, np.int32(blocks * 256), np.int32(rows)), best)


def polynomial(rng: np.random.Generator) -> Case:
    x, terms = rng.random(2**19), rng.random(64)
    return Case((2048,), (256,), (x, terms, np.int32(len(terms))), np.polyval(terms, x))


def normalise(rng: np.random.Generator) -> Case:
    rows = rng.integers(-8, 9, (4096, 1024)).astype("f4")
    return Case((4096,), (128,), (rows,), rows / np.sqrt((rows**2).mean(1, keepdims=True)))


def enlarge(rng: np.random.Generator) -> Case:
    n = 1024
    image, places = rng.integers(-8, 9, (n, n)).astype("f4"), np.arange(2 * n)
    ends = places // 2, np.minimum((places + 1) // 2, n - 1)
    mean = np.mean([image[np.ix_(rows, columns)] for rows in ends for columns in ends], axis=0)
    return Case((n // 8, n // 8), (16, 16), (image, np.int32(n)), mean)


MORE: dict[str, Callable[[np.random.Generator], Case]] = {
    make.__name__: make
    for make in (
        *(walsh, life, binary_search, hashing, grey),
        *(matrix_vector, cheapest_path, polynomial, normalise, enlarge),
    )
}
