"""What the PTX ISA says that each arithmetic instruction gives, in integers and exact fractions.

Values go in and come out as bit patterns. It shares no code with xptx.
"""

import math
import operator
from fractions import Fraction

FORMATS = {
    "e4m3": (4, 3),
    "e5m2": (5, 2),
    "f16": (5, 10),
    "bf16": (8, 7),
    "tf32": (8, 10),
    "f32": (8, 23),
    "f64": (11, 52),
}
ANY_NAN = "any NaN"
UNDEFINED = "undefined"


class Near(float):
    """An approximate result."""


def width(name):
    if name in ("pred", "carry"):
        return 1
    if name.endswith("x2"):
        return 2 * width(name[:-2])
    return (
        32
        if name in ("tf32", "#")
        else 1 + sum(FORMATS[name])
        if name in FORMATS
        else int(name[1:])
    )


def is_float(name):
    return name.removesuffix("x2") in FORMATS


def integer(bits, name, size=None):
    size = size or width(name)
    bits %= 1 << size
    return bits - (1 << size) if name[0] == "s" and bits >> size - 1 else bits


def clamp(value, name):
    size = width(name)
    low, high = (-(1 << size - 1), (1 << size - 1) - 1) if name[0] == "s" else (0, (1 << size) - 1)
    return max(low, min(high, value))


def decode(bits, name, ftz=False):
    """A Python float, which holds every value of these formats exactly."""
    e, m = FORMATS[name]
    sign, exponent, fraction = (
        -1 if bits >> e + m & 1 else 1,
        bits >> m & (1 << e) - 1,
        bits % (1 << m),
    )
    if exponent == (1 << e) - 1 and (name != "e4m3" or fraction == 7):
        return math.nan if fraction else sign * math.inf
    if exponent == 0:
        return sign * (0.0 if ftz else math.ldexp(fraction, 2 - (1 << e - 1) - m))
    return sign * math.ldexp(fraction + (1 << m), exponent + 1 - (1 << e - 1) - m)


def to_integral(value, mode):
    if mode == "rna":
        return math.floor(abs(value) + Fraction(1, 2)) * (1 if value > 0 else -1)
    return {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](value)


def encode(value, name, mode="rn", ftz=False, finite=False):
    """`value` is a fraction, or a float for zeros, infinities and NaN."""
    e, m = FORMATS[name]
    infinity = (1 << e + m) - 1 if name == "e4m3" else (1 << e) - 1 << m
    if value != value:
        return (1 << e + m) - 1
    negative = value < 0 or (isinstance(value, float) and math.copysign(1, value) < 0)
    if value in (math.inf, -math.inf):
        size = infinity - finite
    else:
        exact, lowest = abs(Fraction(value)), 2 - (1 << e - 1)
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
        exponent = max(exponent - (exact < Fraction(2) ** exponent), lowest) if exact else lowest
        steps = abs(to_integral(Fraction(value) / Fraction(2) ** (exponent - m), mode))
        size = (exponent - lowest << m) + steps
        if size >= infinity:
            size = infinity - (finite or mode in ("rz", "rp" if negative else "rm"))
    return (0 if ftz and size < 1 << m else size) | negative << e + m


def _mode(flags):
    return next((flag[:2] if flag != "rna" else flag for flag in flags if flag in ROUNDINGS), "rn")


ROUNDINGS = ("rn", "rz", "rm", "rp", "rna", "rni", "rzi", "rmi", "rpi")


def _limited(value, flags):
    if "sat" in flags:
        return min(value, 1) if value > 0 else 0.0
    return 0.0 if "relu" in flags and value <= 0 else value


def _sum(left, right, mode):
    """Of two values that are each a fraction, or a float where a fraction cannot say it."""
    if any(isinstance(x, float) and not math.isfinite(x) for x in (left, right)):
        return sum(x for x in (left, right) if isinstance(x, float))
    if total := Fraction(left) + Fraction(right):
        return total
    signs = {math.copysign(1, x) if x == 0 else (x > 0) * 2 - 1 for x in (left, right)}
    return 0.0 * (signs.pop() if len(signs) == 1 else -1 if mode == "rm" else 1)


def _product(left, right):
    is_plain = left and right and math.isfinite(left) and math.isfinite(right)
    return Fraction(left) * Fraction(right) if is_plain else left * right


def _quotient(left, right):
    if right == 0:
        return (
            math.nan
            if left == 0 or left != left
            else math.copysign(math.inf, left) * math.copysign(1, right)
        )
    return (
        Fraction(left) / Fraction(right)
        if left and math.isfinite(left) and math.isfinite(right)
        else left / right
    )


def _root(value):
    if value <= 0 or not math.isfinite(value):
        return math.nan if value < 0 else value
    scaled = int(Fraction(value) * 4**700)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**701)


_APPROXIMATIONS = {
    "sin": lambda x: math.sin(x) if abs(x) < 100 else UNDEFINED,
    "cos": lambda x: math.cos(x) if abs(x) < 100 else UNDEFINED,
    "lg2": lambda x: math.log2(x) if x > 0 else -math.inf if x == 0 else math.nan,
    "ex2": lambda x: 2.0 ** min(x, 1000) if x == x else x,
    "tanh": math.tanh,
    "rsqrt": lambda x: x**-0.5 if x > 0 else math.copysign(math.inf, x) if x == 0 else math.nan,
}


def _float_lane(name, flags, kind, bits):
    ftz, mode = "ftz" in flags, _mode(flags)
    x = [decode(value, kind, ftz) for value in bits]
    if name in _APPROXIMATIONS:
        value = _APPROXIMATIONS[name](x[0])
        return value if value == UNDEFINED else Near(decode(encode(value, kind, ftz=ftz), kind))
    if name in ("min", "max"):
        return _extremum(name, flags, kind, x, bits)
    if name == "div" and "approx" in flags and abs(x[1]) > 2.0**126:
        return UNDEFINED
    value = {
        "add": lambda a, b: _sum(a, b, mode),
        "sub": lambda a, b: _sum(a, -b, mode),
        "mul": _product,
        "fma": lambda a, b, c: _sum(_product(a, b), c, mode),
        "mad": lambda a, b, c: _sum(_product(a, b), c, mode),
        "div": _quotient,
        "rcp": lambda a: _quotient(1.0, a),
        "sqrt": _root,
        "abs": abs,
        "neg": operator.neg,
        "copysign": lambda a, b: math.copysign(b, -1 if bits[0] >> width(kind) - 1 else 1),
    }[name](*x)
    value = _limited(value, flags)
    return ANY_NAN if value != value else encode(value, kind, mode, ftz)


def _extremum(name, flags, kind, x, bits):
    numbers = [abs(value) if "abs" in flags else value for value in x if value == value]
    if len(numbers) < (2 if "NaN" in flags else 1):
        return encode(math.nan, kind)
    best = (min if name == "min" else max)(
        numbers, key=lambda value: (value, math.copysign(1, value))
    )
    sign = (bits[0] ^ bits[1]) & 1 << width(kind) - 1 if "xorsign" in flags else 0
    return encode(best, kind) | sign


def _lanes(kind, operands):
    """The scalar type, and the operands of each lane."""
    if not kind.endswith("x2"):
        return kind, [operands]
    half = width(kind) // 2
    return kind[:-2], [[x % (1 << half) for x in operands], [x >> half for x in operands]]


def _compare(flags, kind, left, right):
    if is_float(kind):
        left, right = (decode(x, kind, "ftz" in flags) for x in (left, right))
    else:
        left, right = integer(left, kind), integer(right, kind)
    (test,) = set(flags) - {"ftz", "and", "or", "xor"}
    if left != left or right != right:
        return test == "nan" or test.endswith("u")
    if test in ("num", "nan"):
        return test == "num"
    return getattr(operator, {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(test, test[:2]))(
        left, right
    )


def _boolean(flags, value, others):
    if not others:
        return int(value)
    return (operator.and_ if "and" in flags else operator.or_ if "or" in flags else operator.xor)(
        int(value), others[0]
    )


def _convert(flags, to, source, x):
    if "pack" in flags:
        size = width(to)
        high, low = (clamp(integer(value, "s32"), to) % (1 << size) for value in x[:2])
        return [(x[2] << 2 * size if x[2:] else 0) | high << size | low]
    kind, lanes = _lanes(source, x) if len(x) == 1 else (source, [x[1:], x[:1]])
    return [[_convert_one(flags, to.removesuffix("x2"), kind, lane[0]) for lane in lanes]]


def _convert_one(flags, to, source, bits):
    mode, ftz = _mode(flags), "ftz" in flags
    value = (
        decode(bits, source, ftz and source == "f32") if is_float(source) else integer(bits, source)
    )
    if any(flag in ROUNDINGS[5:] for flag in flags) and math.isfinite(value):
        value = math.copysign(to_integral(value, mode), value)
    if is_float(to):
        value = _limited(value, flags)
        if value != value and width(to) > 16:
            return UNDEFINED if to == "tf32" else ANY_NAN
        if value != value and (source, to) in (("bf16", "bf16"), ("f16", "f16")):
            return ANY_NAN
        return encode(value, to, mode, ftz and to == "f32", "satfinite" in flags) << 13 * (
            to == "tf32"
        )
    if value != value:
        return 1 << width(to) - 1 if source == "f64" or width(to) == 64 else 0
    return int(clamp(value, to)) if is_float(source) or "sat" in flags else value


def _bit(value, index):
    return value >> index & 1


def _from_bits(bits):
    return sum(bit << index for index, bit in enumerate(bits))


def _permute(flags, a, b, c):
    source = (b << 32 | a).to_bytes(8, "little")
    s = c & 3
    picks = {
        "f4e": lambda i: s + i,
        "b4e": lambda i: (s - i) % 8,
        "rc8": lambda i: s,
        "ecl": lambda i: max(i, s),
        "ecr": lambda i: min(i, s),
        "rc16": lambda i: s % 2 * 2 + i % 2,
    }
    nibbles = [picks[flags[0]](i) if flags else c >> 4 * i & 15 for i in range(4)]
    chosen = (source[n] if n < 8 else 255 * (source[n - 8] >> 7) for n in nibbles)
    return int.from_bytes(bytes(chosen), "little")


def _nth_bit(mask, base, offset):
    if base > 31:
        return UNDEFINED
    places = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
    found = [place for place in places if _bit(mask, place)]
    return found[max(abs(offset) - 1, 0)] if len(found) >= max(abs(offset), 1) else -1


def _integer_result(name, flags, types, x):
    kind, size = types[0], width(types[0])
    a, b, c = (*(integer(value, kind) for value in x), 0, 0)[:3]
    raw = [*x, 0, 0]
    is_signed = kind[0] == "s"
    if name in ("mul24", "mad24"):
        a, b = integer(a, kind, 24), integer(b, kind, 24)
    part = a * b >> (16 if "24" in name else size) if "hi" in flags else a * b
    if name in ("add", "sub", "addc", "subc", "mad", "madc") and ("cc" in flags or name[-1] == "c"):
        # Around a subtraction, the flag is the opposite of a borrow.
        carry = x[-1] ^ (name[0] == "s") if name[-1] == "c" else 0
        left, right = (part % (1 << size), x[2]) if name[0] == "m" else x[:2]
        total = left - right - carry if name[0] == "s" else left + right + carry
        return [total, int(total >= (0 if name[0] == "s" else 1 << size))]
    pos, length = raw[1] & 255, raw[2] & 255
    sign = _bit(raw[0], min(pos + length - 1, size - 1)) if is_signed and length else 0
    amounts = [value if "clamp" in flags else value & 31 for value in raw[:3]]
    value = {
        "add": lambda: a + b,
        "sub": lambda: a - b,
        "mul": lambda: part,
        "mul24": lambda: part,
        "mad": lambda: part + (x[2] if "wide" in flags else c),
        "mad24": lambda: integer(part, kind) + c,
        "sad": lambda: abs(a - b) + c,
        "div": lambda: math.trunc(Fraction(a, b)) if b else UNDEFINED,
        "rem": lambda: a - b * math.trunc(Fraction(a, b)) if b else UNDEFINED,
        "min": lambda: max(min(a, b), 0) if "relu" in flags else min(a, b),
        "max": lambda: max(a, b, 0) if "relu" in flags else max(a, b),
        "abs": lambda: abs(a),
        "neg": lambda: -a,
        "and": lambda: a & b,
        "or": lambda: a | b,
        "xor": lambda: a ^ b,
        "not": lambda: ~a,
        "cnot": lambda: int(a == 0),
        "shl": lambda: a << min(x[1], size),
        "shr": lambda: a >> min(x[1], size),
        "shf": lambda: (
            (b << 32 | a) << min(amounts[2], 32) >> 32
            if "l" in flags
            else (b << 32 | a) >> min(amounts[2], 32)
        ),
        "popc": lambda: bin(a).count("1"),
        "clz": lambda: size - a.bit_length(),
        "brev": lambda: int(f"{a:0{size}b}"[::-1], 2),
        "bfind": lambda: (
            -1
            if a in (0, -1)
            else size - max(a, ~a).bit_length()
            if flags
            else max(a, ~a).bit_length() - 1
        ),
        "fns": lambda: _nth_bit(a, b, integer(c, "s32")),
        "bfe": lambda: _from_bits(
            _bit(x[0], pos + i) if i < length and pos + i < size else sign for i in range(size)
        ),
        "bfi": lambda: _from_bits(
            _bit(a, i - length) if 0 <= i - length < x[3] & 255 else _bit(b, i) for i in range(size)
        ),
        "bmsk": lambda: _from_bits(amounts[0] <= i < amounts[0] + amounts[1] for i in range(32)),
        "szext": lambda: integer(a, kind, min(amounts[1], 32)) if amounts[1] else 0,
        "prmt": lambda: _permute(flags, a, b, c),
        "lop3": lambda: _from_bits(
            _bit(x[3], 4 * _bit(a, i) + 2 * _bit(b, i) + _bit(c, i)) for i in range(32)
        ),
        "dp4a": lambda: (
            c
            + sum(
                integer(a >> 8 * i, kind, 8) * integer(b >> 8 * i, types[-1], 8) for i in range(4)
            )
        ),
        "dp2a": lambda: (
            c
            + sum(
                integer(a >> 16 * i, kind, 16)
                * integer(b >> 8 * (i + 2 * ("hi" in flags)), types[-1], 8)
                for i in range(2)
            )
        ),
    }[name]()
    if name == "lop3" and flags:
        return [value, _boolean(flags, value != 0, x[4:])]
    return [clamp(value, kind) if "sat" in flags else value]


def results(name, flags, types, x):
    """Each result: its bits, or a list of them for the lanes of a packed pair."""
    if name == "cvt":
        return _convert(flags, *types[:2], x)
    if name == "selp":
        return [x[0] if x[2] else x[1]]
    if name == "slct":
        tested = decode(x[2], "f32", "ftz" in flags) if types[1] == "f32" else integer(x[2], "s32")
        return [x[0] if tested >= 0 else x[1]]
    if name == "testp":
        value = decode(x[0], types[0])
        tiny = value != 0 and decode(x[0], types[0], ftz=True) == 0
        answers = {"finite": math.isfinite(value), "infinite": math.isinf(value), "subnormal": tiny}
        answers |= {"number": value == value, "notanumber": value != value}
        return [int(answers.get(flags[0], math.isfinite(value) and not tiny))]
    if name in ("set", "setp"):
        kind, lanes = _lanes(types[-1], x[:2])
        tests = [_compare(flags, kind, *lane) for lane in lanes]
        if name == "setp":
            return [_boolean(flags, test, x[2:]) for test in (*tests, not tests[0])[:2]]
        true = encode(1, types[0].removesuffix("x2")) if is_float(types[0]) else -1
        return [[true * _boolean(flags, test, x[2:]) for test in tests]]
    kind, lanes = _lanes(types[0], x)
    if is_float(kind):
        return [[_float_lane(name, flags, kind, lane) for lane in lanes]]
    if len(lanes) == 2:
        return [[_integer_result(name, flags, [kind], lane)[0] for lane in lanes]]
    return _integer_result(name, flags, types, x)
