"""Random kernels that stress vectorising, and an evaluator that shares no code with xptx.

They compute indices from thread ids, near the places where integers wrap, and use them for
accesses of every width under every kind of control flow. No two threads write to one place.
The first `UNIFORM` variables are the same for a whole block.
"""

from math import prod
from typing import NamedTuple

from random_kernels import ARITHMETIC, BY_CONSTANT, MASK, TESTS, signed

VARIABLES, UNIFORM, BLOCKS, INPUT_BYTES, LOCAL_BYTES = 8, 2, 3, 4096, 32
SHAPES = [(64,), (32, 2), (16, 4), (8, 4, 2), (37,), (12, 5), (1, 24), (2, 16), (5,), (96,), (1,)]
SHAPES += [(128,), (8, 8), (4, 8, 2), (16, 8)]
SMALL = [1, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 63, 64, 100]
NUMBERS = [*SMALL, *(-n & MASK for n in SMALL), 0, *(2**31 + n for n in (-40, -9, -1, 0, 5))]
COMPARISONS = {
    **TESTS,
    "eq": lambda a, b: a == b,
    "sgt": lambda a, b: signed(a) > signed(b),
    "sge": lambda a, b: signed(a) >= signed(b),
    "ugt": lambda a, b: a > b,
    "ule": lambda a, b: a <= b,
}
SHIFTS = {**BY_CONSTANT, "shrui": lambda a, b: a >> b}
SOURCES = {
    "index": lambda lane, n, width: lane - lane % width + n % width,
    "up": lambda lane, n, width: lane - n if lane % width >= n else lane,
    "down": lambda lane, n, width: lane + n if lane % width + n < width else lane,
    "xor": lambda lane, n, width: lane ^ n if (lane ^ n) // width <= lane // width else lane,
}


class Program(NamedTuple):
    """`regions` counts the stores, each of which has a part of the output to itself."""

    block: tuple
    body: list
    regions: int

    @property
    def threads(self):
        return prod(self.block)

    @property
    def region_bytes(self):
        return BLOCKS * 128 * 3 * 32

    @property
    def output_bytes(self):
        return 16 + self.regions * self.region_bytes


def generate(rng):
    maker = _Maker(rng, rng.choice(SHAPES))
    body = maker.statements(rng.randint(3, 9), 0, True)
    body += [maker.store(("variable", index), 4, 1) for index in range(VARIABLES)]
    return Program(maker.block, body, maker.regions)


class _Maker:
    def __init__(self, rng, block):
        self.rng, self.block, self.regions = rng, block, 0
        self.shuffles = prod(block) % 32 == 0 and rng.random() < 0.3
        self.votes = self.shuffles or rng.random() < 0.2

    def number(self, known, depth=2):
        rng, choice = self.rng, self.rng.randrange(10)
        if not depth or choice < 2:
            return ("variable", rng.randrange(known))
        left = self.number(known, depth - 1)
        if choice < 6:
            name = rng.choice(["addi", "addi", "subi", *ARITHMETIC])
            pair = [left, ("constant", rng.choice(NUMBERS))]
            return ("binary", name, *pair[:: rng.choice([1, 1, -1])])
        if choice == 6:
            return ("binary", rng.choice(list(SHIFTS)), left, ("constant", rng.randint(1, 6)))
        right = self.number(rng.choice([UNIFORM, known]), depth - 1)
        if choice == 7 and rng.random() < 0.5:
            return ("select", self.condition(rng.choice([UNIFORM, known]), 0), left, right)
        return ("binary", rng.choice(["addi", "addi", "subi", *ARITHMETIC]), left, right)

    def condition(self, known, depth=1):
        rng = self.rng
        if depth and rng.random() < 0.2:
            name = rng.choice(["andi", "ori", "xori"])
            return (
                "logic",
                name,
                self.condition(known),
                self.condition(rng.choice([UNIFORM, known])),
            )
        limit = rng.choice(
            [("constant", rng.choice(NUMBERS)), self.number(rng.choice([UNIFORM, known]), 1)]
        )
        pair = [self.number(known, depth + 1), limit][:: rng.choice([1, 1, -1])]
        return ("compare", rng.choice(list(COMPARISONS)), *pair)

    def statements(self, count, depth, together):
        return [self.statement(depth, together) for _ in range(count)]

    def store(self, value, size, count):
        self.regions += 1
        step, flip = self.rng.choice([1, 1, 1, -1, 2, 3]), self.rng.choice([0, 0, 0, 1, 8, 31])
        return ("store", value, size, count, self.regions - 1, step, flip)

    def statement(self, depth, together):
        rng, choice = self.rng, self.rng.randrange(18)
        target, value = rng.randrange(UNIFORM, VARIABLES), self.number(VARIABLES)
        size, count = rng.choice([1, 2, 4, 4, 4, 8]), rng.choice([1, 1, 1, 2, 4])
        if choice < 5 and depth < 3:
            alike = together and rng.random() < 0.5
            known = UNIFORM if alike else VARIABLES
            arms = [self.statements(rng.randint(n, 3), depth + 1, alike) for n in (1, 0)]
            if choice < 3:
                return ("if", self.condition(known), *arms)
            if not alike and rng.random() < 0.4:
                arms[0].append(
                    ("set", target, ("binary", "addi", ("variable", target), ("constant", 16)))
                )
            return ("loop", rng.randint(1, 4), self.condition(known), *arms)
        if choice < 8:
            scale = count * rng.choice([1, 1, 1, 2, 3, 5])
            return (
                "load",
                target,
                value,
                size,
                count,
                scale,
                rng.choice(["extsi", "extui"]),
                rng.choice([1, 1, 3]),
            )
        if choice == 8:
            return self.store(value, size, count)
        if choice == 9:
            return ("local", target, value, self.number(VARIABLES, 1), rng.choice([1, 4, 4]))
        if choice == 10:
            return ("count", self.number(rng.choice([UNIFORM, VARIABLES]), 1), value)
        if choice == 11 and not self.shuffles:
            return ("if", self.condition(VARIABLES), [self.store(value, 4, 1), ("exit",)], [])
        if choice == 12 and together:
            return ("exchange", target, value, self.number(VARIABLES))
        if choice == 13 and together:
            return ("set", rng.randrange(UNIFORM), self.number(UNIFORM))
        if choice == 14 and together and self.shuffles:
            lane = rng.choice(
                [("constant", rng.randrange(32)), self.number(UNIFORM), self.number(VARIABLES)]
            )
            return (
                "shuffle",
                target,
                value,
                rng.choice(list(SOURCES)),
                lane,
                rng.choice([32, 32, 8]),
            )
        if choice == 15 and together and self.votes:
            kind = rng.choice(["ballot", "match", "add", "umax"])
            return ("warp", target, value, kind, rng.random() < 0.3)
        return ("set", target, value)


def _place(program, thread, block, size, count, region, step, flip):
    """Where a thread stores. The index is unique among the threads, and below 3 * 128."""
    index = (thread ^ flip) * step + 127 * (step < 0) + 3 * 128 * block
    return 16 + region * program.region_bytes + index * size * count


# The evaluator. All threads of a block that are left yield at the same statement.


def evaluate(program, seed, inputs):
    out = bytearray(program.output_bytes)
    for block in range(BLOCKS):
        shared = list(range(program.threads))
        threads = {
            t: _Thread(program, block, t, seed, inputs, out, shared).run(program.body)
            for t in range(program.threads)
        }
        offers = None
        while threads:
            given, offers = offers, {}
            for t, thread in list(threads.items()):
                try:
                    offers[t] = thread.send(given)
                except (StopIteration, _Exit):
                    del threads[t]
    return bytes(out)


class _Exit(Exception):
    pass


class _Thread:
    def __init__(self, program, block, t, seed, inputs, out, shared):
        self.program, self.block, self.t = program, block, t
        self.inputs, self.out, self.shared = inputs, out, shared
        width, height, _ = (*program.block, 1, 1)[:3]
        x, y = t % width, t // width % height
        self.v = [seed, block, x, y, t, block * program.threads + t, x, t % 32]
        self.local = bytearray(LOCAL_BYTES)

    def value(self, e):
        match e:
            case "variable", index:
                return self.v[index]
            case "constant", number:
                return number
            case "select", condition, left, right:
                return self.value(left if self.value(condition) else right)
            case "compare", name, left, right:
                return COMPARISONS[name](self.value(left), self.value(right))
            case _, name, left, right:
                return {**ARITHMETIC, **SHIFTS}[name](self.value(left), self.value(right)) & MASK

    def run(self, statements):
        for kind, *a in statements:
            yield from getattr(self, f"_{kind}")(*a) or ()

    def _set(self, target, value):
        self.v[target] = self.value(value)

    def _if(self, condition, first, second):
        return self.run(first if self.value(condition) else second)

    def _loop(self, trips, condition, before, after):
        for trip in range(trips + 1):
            yield from self.run(before)
            if trip == trips or not self.value(condition):
                break
            yield from self.run(after)

    def _exit(self):
        raise _Exit

    def _load(self, target, index, size, count, scale, _, trips):
        start = self.value(index)
        if start < INPUT_BYTES // (size * scale) - trips:
            for trip in range(trips):
                for n in range(count):
                    at = ((start + trip) * scale + n) * size
                    word = int.from_bytes(self.inputs[at : at + size], "little")
                    self.v[target] = (self.v[target] * 3 + (word ^ word >> 32)) & MASK

    def _store(self, value, size, count, *where):
        at = _place(self.program, self.t, self.block, size, count, *where)
        for n in range(count):
            word = ((self.value(value) + n) & MASK).to_bytes(8, "little")[:size]
            self.out[at + n * size : at + (n + 1) * size] = word

    def _local(self, target, value, index, size):
        at = self.value(index) * size % LOCAL_BYTES
        self.local[at : at + size] = self.value(value).to_bytes(4, "little")[:size]
        at = self.value(value) * 4 % LOCAL_BYTES
        self.v[target] = int.from_bytes(self.local[at : at + 4], "little")

    def _count(self, index, value):
        at = self.value(index) % 4 * 4
        total = int.from_bytes(self.out[at : at + 4], "little") + self.value(value)
        self.out[at : at + 4] = (total & MASK).to_bytes(4, "little")

    def _exchange(self, target, value, index):
        self.shared[self.t] = self.value(value)
        yield
        if (other := self.value(index)) < self.program.threads:
            self.v[target] = self.shared[other]
        yield

    def _shuffle(self, target, value, kind, lane, width):
        source = SOURCES[kind](self.t % 32, self.value(lane) % 32, width)
        self.v[target] = (yield self.value(value))[self.t - self.t % 32 + source]

    def _warp(self, target, value, kind, halves):
        own, size = self.value(value), 16 if halves else 32
        offers = {t % 32: x for t, x in (yield own).items() if t // size == self.t // size}
        self.v[target] = {
            "ballot": sum((x & 1) << lane for lane, x in offers.items()),
            "match": sum((x == own) << lane for lane, x in offers.items()),
            "add": sum(offers.values()) & MASK,
            "umax": max(offers.values()),
        }[kind]


# The same program as IR.


def to_text(program):
    return _Writer(program).entry()


class _Writer:
    def __init__(self, program):
        self.program, self.lines, self.count = program, [], 0

    def fresh(self):
        self.count += 1
        return f"%n{self.count}"

    def op(self, text, results=1):
        names = [self.fresh() for _ in range(results)]
        self.lines.append(f"{', '.join(names)} = {text}" if names else text)
        return names[0] if results == 1 else names

    def constant(self, number, of="i32"):
        return self.op(f"arith.constant {signed(number & MASK) if of == 'i32' else number} : {of}")

    def binary(self, name, left, right, of="i32"):
        right = self.constant(right, of) if isinstance(right, int) else right
        return self.op(f"arith.{name} {left}, {right} : {of}")

    def test(self, name, left, right):
        right = self.constant(right) if isinstance(right, int) else right
        return self.op(f"arith.cmpi {name}, {left}, {right} : i32")

    def resized(self, value, old, new, extend="extui"):
        name = extend if new > old else "trunci"
        return value if old == new else self.op(f"arith.{name} {value} : i{8 * old} to i{8 * new}")

    def offset(self, base, space, amount, of="i32"):
        return self.op(f"kernel.offset {base}, {amount} : !kernel.ptr<{space}>, {of}")

    def load(self, pointer, space, size=4, count=1):
        types = ", ".join([f"i{8 * size}"] * count)
        loaded = self.op(f"kernel.load {pointer} : !kernel.ptr<{space}> -> {types}", count)
        return [loaded] if count == 1 else loaded

    def store(self, pointer, space, values, size=4):
        values = [self.resized(value, 4, size) for value in values]
        types = ", ".join([f"i{8 * size}"] * len(values))
        self.op(
            f"kernel.store {', '.join(values)} to {pointer} : {types} -> !kernel.ptr<{space}>", 0
        )

    def entry(self):
        self.lines += [
            f"kernel.global shared @tile : memref<{self.program.threads}xi32>",
            "kernel.func @random(%out: !kernel.ptr<global>, %in: !kernel.ptr<global>, %seed: i32) {",
            "%shared = kernel.address_of @tile : !kernel.ptr<shared>",
            f"%local = kernel.local {LOCAL_BYTES} align(4)",
            "%block = kernel.block_id x : i32",
            "%lane = kernel.lane_id : i32",
            *(f"%{axis} = kernel.thread_id {axis} : i32" for axis in "xyz"),
            *(f"%size_{axis} = kernel.block_dim {axis} : i32" for axis in "xy"),
        ]
        row = self.binary("addi", self.binary("muli", "%z", "%size_y"), "%y")
        self.t = self.binary("addi", self.binary("muli", row, "%size_x"), "%x")
        own = self.binary("addi", self.binary("muli", "%block", self.program.threads), self.t)
        self.v = ["%seed", "%block", "%x", "%y", self.t, own, "%x", "%lane"]
        for at in range(0, LOCAL_BYTES, 4):
            self.store(
                self.offset("%local", "local", self.constant(at)), "local", [self.constant(0)]
            )
        self.slot = self.offset("%shared", "shared", self.binary("shli", self.t, 2))
        self.store(self.slot, "shared", [self.t])
        self.run(self.program.body)
        return "\n".join([*self.lines, "kernel.return", "}"])

    def value(self, e):
        match e:
            case "variable", index:
                return self.v[index]
            case "constant", number:
                return self.constant(number)
            case "select", *operands:
                return self.op(f"arith.select {', '.join(map(self.value, operands))} : i32")
            case "compare", name, left, right:
                return self.test(name, self.value(left), self.value(right))
            case kind, name, left, right:
                of = "i1" if kind == "logic" else "i32"
                return self.binary(name, self.value(left), self.value(right), of)

    def run(self, statements):
        for kind, *a in statements:
            getattr(self, f"_{kind}")(*a)

    def passed(self, values):
        return f"{', '.join(values)} : {', '.join(['i32'] * len(values))}"

    def branch(self, condition, *arms):
        before, types = self.v, ", ".join(["i32"] * VARIABLES)
        results = self.op(f"scf.if {condition} -> ({types}) {{", VARIABLES)
        for arm, end in zip(arms, ("} else {", "}"), strict=True):
            self.v = list(before)
            arm()
            self.lines += [f"scf.yield {self.passed(self.v)}", end]
        self.v = results

    def repeat(self, initial, types, before, after):
        """`before` takes the values that are carried besides the variables, and may change them."""
        names, again = ([self.fresh() for _ in (*self.v, *initial)] for _ in range(2))
        types = ["i32"] * VARIABLES + types
        listed = ", ".join(types)
        pairs = ", ".join(f"{n} = {v}" for n, v in zip(names, (*self.v, *initial), strict=True))
        results = self.op(f"scf.while ({pairs}) : ({listed}) -> ({listed}) {{", len(names))
        self.v = names[:VARIABLES]
        goes_on, *carried = before(*names[VARIABLES:])
        arguments = ", ".join(f"{name}: {of}" for name, of in zip(again, types, strict=True))
        self.lines.append(f"scf.condition({goes_on}) {', '.join((*self.v, *carried))} : {listed}")
        self.lines += ["} do {", f"^bb0({arguments}):"]
        self.v = again[:VARIABLES]
        after()
        self.lines += [f"scf.yield {', '.join((*self.v, *again[VARIABLES:]))} : {listed}", "}"]
        self.v = results[:VARIABLES]

    def _set(self, target, value):
        self.v[target] = self.value(value)

    def _if(self, condition, first, second):
        self.branch(self.value(condition), lambda: self.run(first), lambda: self.run(second))

    def _loop(self, trips, condition, before, after):
        def trip(number):
            self.run(before)
            goes_on = self.binary(
                "andi", self.test("ne", number, trips), self.value(condition), "i1"
            )
            return goes_on, self.binary("addi", number, 1)

        self.repeat([self.constant(0)], ["i32"], trip, lambda: self.run(after))

    def _exit(self):
        self.lines.append("kernel.exit")

    def _load(self, target, index, size, count, scale, extend, trips):
        def trip(number, pointer):
            for word in self.load(pointer, "global", size, count):
                if size == 8:
                    word = self.binary("xori", word, self.binary("shrui", word, 32, "i64"), "i64")
                self.v[target] = self.binary(
                    "addi", self.binary("muli", self.v[target], 3), self.resized(word, size, 4)
                )
            number = self.binary("addi", number, 1)
            return (
                self.test("ne", number, trips),
                number,
                self.offset(pointer, "global", self.constant(size * scale)),
            )

        def read():
            amount = self.binary("muli", self.resized(start, 4, 8, extend), size * scale, "i64")
            initial = [self.constant(0), self.offset("%in", "global", amount, "i64")]
            self.repeat(initial, ["i32", "!kernel.ptr<global>"], trip, lambda: None)

        start = self.value(index)
        self.branch(
            self.test("ult", start, INPUT_BYTES // (size * scale) - trips), read, lambda: None
        )

    def _store(self, value, size, count, region, step, flip):
        index = self.binary("muli", self.binary("xori", self.t, flip), step & MASK)
        index = self.binary("addi", index, self.binary("muli", "%block", 3 * 128))
        start = 16 + region * self.program.region_bytes + 127 * (step < 0) * size * count
        amount = self.binary("muli", self.resized(index, 4, 8, "extsi"), size * count, "i64")
        pointer = self.offset("%out", "global", self.binary("addi", amount, start, "i64"), "i64")
        value = self.value(value)
        self.store(pointer, "global", [self.binary("addi", value, n) for n in range(count)], size)

    def _local(self, target, value, index, size):
        def at(number, size):
            amount = self.binary("andi", self.binary("muli", number, size), LOCAL_BYTES - 1)
            return self.offset("%local", "local", amount)

        value = self.value(value)
        self.store(at(self.value(index), size), "local", [value], size)
        (self.v[target],) = self.load(at(value, 4), "local")

    def _count(self, index, value):
        pointer = self.offset(
            "%out", "global", self.binary("shli", self.binary("andi", self.value(index), 3), 2)
        )
        self.op(f"kernel.atomic add {self.value(value)} to {pointer} : i32 -> !kernel.ptr<global>")

    def _exchange(self, target, value, index):
        def read():
            (self.v[target],) = self.load(
                self.offset("%shared", "shared", self.binary("shli", other, 2)), "shared"
            )

        self.store(self.slot, "shared", [self.value(value)])
        self.lines.append("kernel.barrier")
        other = self.value(index)
        self.branch(self.test("ult", other, self.program.threads), read, lambda: None)
        self.lines.append("kernel.barrier")

    def _shuffle(self, target, value, kind, lane, width):
        operands = f"{self.value(value)}, {self.value(lane)}"
        self.v[target] = self.op(f"kernel.shuffle {kind} {operands} width({width}) : i32")

    def _warp(self, target, value, kind, halves):
        value, mask = self.value(value), ""
        if halves:
            mask = f"mask({self.binary('shli', self.constant(0xFFFF), self.binary('andi', '%lane', 16))})"
        if kind == "ballot":
            text = f"kernel.vote ballot {self.test('ne', self.binary('andi', value, 1), 0)} {mask} -> i32"
        elif kind == "match":
            text = f"kernel.match any {value} {mask} : i32"
        else:
            text = f"kernel.warp_reduce {kind} {value} {mask}"
        self.v[target] = self.op(text)
