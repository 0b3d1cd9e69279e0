"""What passes may ask about an operation, whichever dialect it is from."""

from collections.abc import Set
from functools import cache

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Block, Operation
from xdsl.traits import (
    EffectInstance,
    IsolatedFromAbove,
    IsTerminator,
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    OpTrait,
    get_effects,
)

READS = frozenset({EffectInstance(MemoryEffectKind.READ)})
READS_AND_WRITES = READS | {EffectInstance(MemoryEffectKind.WRITE)}


class Convergent(OpTrait):
    """The op talks to other threads: it must not be copied, nor reached by other threads."""


class Barrier(Convergent):
    """The op makes threads of a block wait for each other, or counts one as arrived."""


class NoReturn(OpTrait):
    """The thread ends at this op. What follows it in its block never runs."""


class Varying(OpTrait):
    """The op's results may differ between threads even where its operands do not."""


class Isolated(IsolatedFromAbove):
    """`IsolatedFromAbove`, verified in a time that does not grow with the depth of nesting."""

    def verify(self, op: Operation) -> None:
        inside: set[Operation | Block] = set()
        used: set[Operation | Block] = set()
        regions = list(op.regions)
        while regions:
            for block in regions.pop().blocks:
                inside.add(block)
                for inner in block.ops:
                    inside.add(inner)
                    used.update([operand.owner for operand in inner.operands])
                    regions += inner.regions
        if not used <= inside:
            super().verify(op)


class SideEffect(MemoryEffect):
    """The op may read and write any memory."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return READS_AND_WRITES


@cache
def _class_has(op_class: type[Operation], trait: type[OpTrait]) -> bool:
    return not issubclass(op_class, UnregisteredOp) and op_class.has_trait(trait)


def has(op: Operation, trait: type[OpTrait]) -> bool:
    """As `op.has_trait`, but cached, and false for an unregistered op."""
    return _class_has(type(op), trait)


@cache
def _class_is_pure(op_class: type[Operation]) -> bool:
    if _class_has(op_class, IsTerminator) or _class_has(op_class, Convergent):
        return False
    # xDSL forgets the trait on a few arith ops.
    return op_class.name.startswith("arith.") or _class_has(op_class, NoMemoryEffect)


def is_pure(op: Operation) -> bool:
    """Whether `op` only computes its results from its operands and its thread's identity."""
    return _class_is_pure(type(op)) and not op.regions


def is_removable(op: Operation) -> bool:
    """Whether `op`, which has no regions, may go once its results are unused."""
    if is_pure(op):
        return True
    if not op.results or has(op, Convergent) or not has(op, MemoryEffect):
        return False
    effects = get_effects(op)
    harmless = (MemoryEffectKind.READ, MemoryEffectKind.ALLOC)
    return effects is not None and all(effect.kind in harmless for effect in effects)
