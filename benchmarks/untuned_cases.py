"""The launch and the expected result of each kernel in cpu_kernels/untuned.cu."""

from collections.abc import Callable

import numpy as np
from cpu_cases import SOURCE, Case, blocks_for
from numpy.lib.stride_tricks import sliding_window_view

UNTUNED_SOURCE = SOURCE.with_name("untuned.cu")


def prefix_sums(rng: np.random.Generator) -> Case:
    data = rng.integers(0, 100, (2048, 512), "i4")
    return Case((len(data),), (256,), (data,), data.cumsum(1, "i4") - data)


def chip_heat(rng: np.random.Generator) -> Case:
    n, steps, ambient = 1024, 2, np.float32(300)
    start, power = 320 + 20 * rng.random((n, n), "f4"), rng.random((n, n), "f4")
    heat = start.astype("f8")
    for _ in range(steps):
        wide = np.pad(heat, 1, constant_values=ambient)
        around = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]
        heat += power + 0.1 * (around - 4 * heat) + 0.01 * (ambient - heat)
    inputs = (start, power, np.int32(n), np.int32(steps), ambient)
    return Case((blocks_for(n, 16 - 2 * steps),) * 2, (16, 16), inputs, heat.astype("f4"))


def gravity(rng: np.random.Generator) -> Case:
    n, dt = 4096, np.float32(1e-4)
    bodies, velocities = rng.random((n, 4), "f4"), 2 + rng.random((n, 3), "f4")  # None cancels.
    places = bodies[:, :3].astype("f8")
    gaps = (places - place for place in places)
    pulls = np.array([bodies[:, 3] * ((gap**2).sum(1) + 0.01) ** -1.5 @ gap for gap in gaps])
    out = (velocities + dt * pulls).astype("f4")
    return Case((n // 128,), (128,), (bodies, velocities, np.int32(n), dt), out)


def cosine_patches(rng: np.random.Generator) -> Case:
    n = 1536
    image = rng.integers(0, 256, (n, n)).astype("f4")
    cosines = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
    cosines[0] /= np.sqrt(2)
    basis = (np.round(64 * cosines) / 64).astype("f4")  # With so few bits, every sum is exact.
    patches = image.reshape(n // 8, 8, n // 8, 8).swapaxes(1, 2) - 128
    out = (basis @ patches @ basis.T).swapaxes(1, 2).reshape(n, n)
    return Case((n // 8, n // 8), (8, 8), (image, basis, np.int32(n)), out)


def atom_forces(rng: np.random.Generator) -> Case:
    side, count, cutoff_squared = 30, 80, 6.25
    n, cells = side**3, np.indices((side,) * 3).reshape(3, -1).T
    places = np.ascontiguousarray(1.1 * cells + 0.3 * rng.random((n, 3)))
    steps = np.indices((5, 5, 5)).reshape(3, -1).T - 2
    closest = steps[np.argsort((steps**2).sum(1), kind="stable")[1 : count + 1]]
    neighbours = (cells + closest[:, None]) % side @ [side**2, side, 1]
    neighbours = rng.permuted(neighbours, axis=0).astype("i4", order="C")
    gaps = places - places[neighbours]
    squared = (gaps**2).sum(2, keepdims=True)
    forces = np.where(squared < cutoff_squared, 48 / squared**7 - 24 / squared**4, 0)
    inputs = (places, neighbours, np.int32(n), np.int32(count), np.float64(cutoff_squared))
    return Case((blocks_for(n, 128),), (128,), inputs, (forces * gaps).sum(0))


def frontier(rng: np.random.Generator) -> Case:
    n, level = 1_000_000, 7
    degrees = rng.integers(2, 11, n)
    starts = np.concatenate([[0], degrees.cumsum()]).astype("i4")
    targets, sources = rng.integers(0, n, starts[-1], "i4"), np.repeat(np.arange(n), degrees)
    levels = np.full(n, -1, "i4")
    levels[0] = 0
    for depth in range(level + 1):
        reached = targets[levels[sources] == depth]
        levels[reached[levels[reached] < 0]] = depth + 1
    out = np.where(levels == level + 1, levels, 0)
    levels[levels > level] = -1
    inputs = (starts, targets, levels, np.int32(n), np.int32(level))
    return Case((blocks_for(n, 512),), (512,), inputs, out)


def option_prices(rng: np.random.Generator) -> Case:
    n, rate, volatility = 2_000_000, np.float32(0.02), np.float32(0.4)
    # Near the money and far from expiry, no price is a small difference of large terms.
    spots, strikes = 90 + 20 * rng.random((2, n), "f4")
    years = 1 + 4 * rng.random(n, "f4")
    time = years.astype("f8")
    spread, discounted = volatility * np.sqrt(time), strikes * np.exp(-rate * time)
    d = np.log(spots / discounted) / spread + np.outer([0.5, -0.5], spread)
    series = np.polyval([0.937298, -0.1201676, 0.4361836, 0], 1 / (1 + 0.33267 * abs(d)))
    tail = np.exp(-d * d / 2) / np.sqrt(2 * np.pi) * series
    chances = np.where(d > 0, 1 - tail, tail)
    calls = spots * chances[0] - discounted * chances[1]
    out = np.array([calls, calls + discounted - spots], "f4")
    inputs = (spots, strikes, years, np.int32(n), rate, volatility)
    return Case((blocks_for(n, 128),), (128,), inputs, out)


def covariance(rng: np.random.Generator) -> Case:
    rows, n = 400, 500
    halves, means = rng.integers(-8, 9, (rows // 2, n)), rng.integers(-8, 9, n)
    centred = np.vstack([halves, -halves]).astype("f4")  # The means are whole numbers.
    inputs = ((centred + means).astype("f4"), means.astype("f4"), np.int32(rows), np.int32(n))
    out = centred.T @ centred / (rows - 1)
    return Case((blocks_for(n, 32), blocks_for(n, 8)), (32, 8), inputs, out)


def median(rng: np.random.Generator) -> Case:
    width, height = 2560, 1440
    image = rng.integers(0, 256, (height, width), "u1")
    out = image.copy()
    out[1:-1, 1:-1] = np.median(sliding_window_view(image, (3, 3)), (2, 3))
    grid = blocks_for(width, 16), blocks_for(height, 16)
    return Case(grid, (16, 16), (image, np.int32(width), np.int32(height)), out)


def trie_match(rng: np.random.Generator) -> Case:
    n, length = 500_000, 12
    text, words = rng.integers(0, 4, n, "u1"), rng.integers(0, 4, (2000, length))
    children, nodes, used = np.zeros((words.size + 1, 4), "i4"), np.zeros(len(words), int), 1
    for letters in words.T:
        edges, places = np.unique(4 * nodes + letters, return_inverse=True)
        children.flat[edges] = used + np.arange(len(edges))
        nodes, used = used + places, used + len(edges)
    out = np.zeros(n, "i4")
    for size in range(1, length + 1):
        digits = 4 ** np.arange(size)
        found = np.isin(sliding_window_view(text, size) @ digits, words[:, :size] @ digits)
        out[: len(found)] += found
    return Case((blocks_for(n, 256),), (256,), (text, children[:used], np.int32(n)), out)


UNTUNED: dict[str, Callable[[np.random.Generator], Case]] = {
    make.__name__: make
    for make in (
        prefix_sums,
        chip_heat,
        gravity,
        cosine_patches,
        atom_forces,
        frontier,
        option_prices,
        covariance,
        median,
        trie_match,
    )
}
