"""Places for the arguments that are on their way to a block.

Control is headed for one block at a time, so many blocks can share their places. Otherwise n ways
that may each lead to n blocks would pass n squared values. A few blocks keep their own, since
values that share a place look related to later analyses.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue

MOST_OWNERS = 16


class Slot(NamedTuple):
    """`owner` is None if the slot is shared. `rank` counts the slots of that owner and type."""

    owner: Hashable
    type: Attribute
    rank: int


def slots_for(values: Iterable[SSAValue], owner: Hashable) -> list[Slot]:
    taken = Counter[Attribute]()
    slots: list[Slot] = []
    for value in values:
        slots.append(Slot(owner, value.type, taken[value.type]))
        taken[value.type] += 1
    return slots
