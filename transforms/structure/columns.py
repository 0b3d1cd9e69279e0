"""Lets the arms of a wide switch share its results.

A value that one arm alone defines is read only if that arm ran, so the other arms may give values
of their own in the same place. Otherwise n arms that each define one would yield n squared.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from .environment import Assignments, Environment, Variable
from .slots import MOST_OWNERS, Slot, slots_for


class Column(NamedTuple):
    """One result: what each arm gives, if anything, and the variables that it then stands for."""

    given: list[SSAValue | None]
    variables: list[Variable]


def columns_for(arms: Sequence[Assignments | None], outer: Environment) -> list[Column]:
    """The columns for all that the arms assign. An arm whose end is never reached is None."""
    assigners = Counter(variable for arm in arms for variable in arm or ())

    def separate(key: Variable) -> Column:
        before = outer.get(key)
        return Column([None if arm is None else arm.get(key, before) for arm in arms], [key])

    if len(arms) <= MOST_OWNERS:
        return list(map(separate, assigners))
    own = {key for key, count in assigners.items() if count == 1 and outer.get(key) is None}
    return [*(separate(key) for key in assigners if key not in own), *_shared(arms, own)]


def _shared(arms: Sequence[Assignments | None], own: set[Variable]) -> list[Column]:
    shared: dict[Slot, Column] = {}
    for index, arm in enumerate(arms):
        assigned = {key: value for key, value in (arm or {}).items() if key in own}
        values = dict.fromkeys(assigned.values())
        slots = dict(zip(values, slots_for(values, None), strict=True))
        for variable, value in assigned.items():
            if slots[value] not in shared:
                shared[slots[value]] = Column([None] * len(arms), [])
            shared[slots[value]].given[index] = value
            shared[slots[value]].variables.append(variable)
    return list(shared.values())
