"""The launch and the expected result of each kernel in cpu_kernels/more.cu."""

from base64 import b64encode
from collections.abc import Callable
from string import ascii_lowercase, ascii_uppercase

import numpy as np
from cpu_cases import SOURCE, Case, blocks_for
from numpy.lib.stride_tricks import sliding_window_view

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


def diffusion(rng: np.random.Generator) -> Case:
    n, noise = 1536, np.float32(0.5)
    image = 1 + rng.random((n, n), "f4")
    padded = np.pad(image.astype("f8"), 1, "edge")
    around = [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]
    steps = np.array(around) / image - 1
    out = 1 / (1 + (steps**2).sum(0) / ((1 + steps.mean(0)) ** 2 * noise))
    return Case((n // 16, n // 16), (16, 16), (image, np.int32(n), noise), out.astype("f4"))


def edit_distance(rng: np.random.Generator) -> Case:
    pairs = 1024
    a, b = rng.integers(0, 4, (2, pairs, 64), "u1")
    costs = np.tile(np.arange(65, dtype="i4")[:, None], pairs)
    for row in range(64):
        above, costs = costs, np.full_like(costs, row + 1)
        for k in range(64):
            changed = above[k] + (a[:, row] != b[:, k])
            costs[k + 1] = np.minimum(changed, np.minimum(above[k + 1], costs[k]) + 1)
    return Case((pairs,), (64,), (a, b), costs[64])


def lattice(rng: np.random.Generator) -> Case:
    n = 768
    before = 1 + rng.random((9, n, n), "f4")
    dy, dx = (each.reshape(9, 1, 1) - 1 for each in np.indices((3, 3)))
    f = np.array([np.roll(before[k], (k // 3 - 1, k % 3 - 1), (0, 1)) for k in range(9)], "f8")
    density = f.sum(0)
    u, v = (dx * f).sum(0) / density, (dy * f).sum(0) / density
    along, weights = dx * u + dy * v, 4.0 ** (2 - abs(dx) - abs(dy)) / 36
    out = (f + weights * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (u * u + v * v))) / 2
    return Case((n // 128, n), (128, 1), (before, np.int32(n)), out.astype("f4"))


def layer(rng: np.random.Generator) -> Case:
    groups = 16384
    nodes = rng.integers(-8, 9, (groups, 16, 1)).astype("f4")
    weights = rng.integers(-8, 9, (groups, 16, 16)).astype("f4")
    return Case((groups, 1), (16, 16), (nodes, weights), (nodes * weights).sum(1))


def plane_waves(rng: np.random.Generator) -> Case:
    n, count = 16384, 256
    points, waves = rng.random((3, n), "f4"), rng.random((count, 4), "f4") / 2  # No sum cancels.
    phases = waves[:, :3].astype("f8") @ points
    out = np.array([waves[:, 3] @ np.cos(phases), waves[:, 3] @ np.sin(phases)], "f4")
    return Case((n // 256,), (256,), (points, waves, np.int32(n), np.int32(count)), out)


def motion(rng: np.random.Generator) -> Case:
    patches, width = 48, 48 * 8 + 16
    now, following = rng.integers(0, 256, (2, width, width), "u1")
    shifted = sliding_window_view(following, (16, 16))[: 8 * patches, : 8 * patches]
    gaps = abs(now[: 8 * patches, : 8 * patches, None, None].astype("i2") - shifted)
    out = gaps.reshape(patches, 8, patches, 8, 16, 16).sum((1, 3), "i4")
    return Case((patches, patches), (16, 16), (now, following, np.int32(width)), out)


def fourier_stage(rng: np.random.Generator) -> Case:
    half, span = 1 << 20, 32
    data = rng.integers(-8, 9, (2, half // span, 2 * span)).astype("f4")
    turns = rng.integers(-8, 9, 2 * span).astype("f4")
    first, second = data[0].view("c8"), data[1].view("c8") * turns.view("c8")
    out = np.stack([first + second, first - second], 1).view("f4")
    return Case((half // 256,), (256,), (data, turns, np.int32(span)), out)


def rank_sort(rng: np.random.Generator) -> Case:
    keys = rng.integers(0, 1000, (1024, 256), "i4")
    return Case((1024,), (256,), (keys,), np.sort(keys))


def embedding(rng: np.random.Generator) -> Case:
    lists, count, width = 4096, 20, 128
    table = rng.integers(-8, 9, (20_000, width)).astype("f4")
    rows = rng.integers(0, len(table), (lists, count), "i4")
    return Case((lists,), (width,), (table, rows, np.int32(count)), table[rows].mean(1))


def forest(rng: np.random.Generator) -> Case:
    n, trees = 32768, 16
    samples, limits = rng.random((n, 16), "f4"), rng.random((trees, 256), "f4")
    features = rng.integers(0, 16, (trees, 256), "i4")
    nodes, tree, sample = np.ones((trees, n), "i4"), np.arange(trees)[:, None], np.arange(n)
    for _ in range(8):
        nodes = 2 * nodes + (samples[sample, features[tree, nodes]] > limits[tree, nodes])
    votes = (nodes & 1).sum(0, "i4")
    return Case((n // 128,), (128,), (samples, features, limits, np.int32(trees)), votes)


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


MORE: dict[str, Callable[[np.random.Generator], Case]] = {
    make.__name__: make
    for make in (
        *(walsh, life, binary_search, hashing, grey),
        *(matrix_vector, cheapest_path, polynomial, normalise, enlarge),
        *(diffusion, edit_distance, lattice, layer, plane_waves),
        *(motion, fourier_stage, rank_sort, embedding, forest),
        *(elimination, small_products, bilateral, hue, base64),
        *(ising, autocorrelation, predators, adam, queens),
    )
}
