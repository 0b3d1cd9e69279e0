"""`redux`, `match` and `activemask` in the branches of a `brx.idx`, against plain Python."""

import operator
from functools import reduce

import numpy as np
from routes import SM_80, loaded, on_each_route

THREADS, BRANCHES = 45, 3
REDUCTIONS = {
    "add.s32": operator.add,
    "min.u32": min,
    "max.u32": max,
    "min.s32": lambda a, b: min(a, b, key=lambda x: x ^ 2**31),
    "max.s32": lambda a, b: max(a, b, key=lambda x: x ^ 2**31),
    "and.b32": operator.and_,
    "or.b32": operator.or_,
    "xor.b32": operator.xor,
}
INSTRUCTIONS = [
    *(f"redux.sync.{name} r, x, mask;" for name in REDUCTIONS),
    "match.any.sync.b32 r, x, mask;",
    "mov.b64 wide, {t, x}; and.b64 wide, wide, ~30; match.any.sync.b64 r, wide, mask;",
    "match.all.sync.b32 r|p, way, mask; selp.b32 r, r, 0, p;",
    "match.all.sync.b32 r|p, t, mask; @p not.b32 r, r;",
    "activemask.b32 r;",
]
BODY = "\n".join(f"{text} st.u32 [at+{4 * n}], r;" for n, text in enumerate(INSTRUCTIONS))
SOURCE = f"""{SM_80}
.visible .entry k(.param .u64 data) {{
.reg .pred p; .reg .b32 t, x, r, way, mask; .reg .b64 at, wide;
mov.u32 t, %tid.x; ld.param.u64 at, [data]; mad.wide.u32 at, t, {4 * len(INSTRUCTIONS)}, at;
ld.u32 x, [at]; rem.u32 way, t, {BRANCHES}; match.any.sync.b32 mask, way, -1;
ways: .branchtargets work, rest, turn;
brx.idx way, ways;
turn: not.b32 x, x;
{BODY}
rest: ret;
work:
{BODY}
}}"""


def mask_of(threads):
    return sum(1 << t % 32 for t in threads)


@on_each_route
def test_each_branch_has_its_own_lanes(route):
    data = np.zeros((THREADS, len(INSTRUCTIONS)), "u4")
    data[:, 0] = np.random.default_rng(0).choice([5, 12, 2**31, 2**32 - 4, 2**31 - 1], THREADS)
    x = [value ^ (2**32 - 1) * (t % BRANCHES == 2) for t, value in enumerate(data[:, 0].tolist())]
    expected = data.tolist()
    for t in (t for t in range(THREADS) if t % BRANCHES != 1):
        peers = [u for u in range(THREADS) if u // 32 == t // 32 and (u - t) % BRANCHES == 0]
        expected[t] = [
            *(reduce(join, (x[u] for u in peers)) % 2**32 for join in REDUCTIONS.values()),
            mask_of(u for u in peers if x[u] == x[t]),
            mask_of(u for u in peers if x[u] == x[t] and u % 2 == t % 2),
            mask_of(peers),
            0,
            mask_of(peers),
        ]
    loaded(SOURCE, route)["k"].launch(1, THREADS, data)
    assert data.tolist() == expected
