"""Leaves to the general path only the parts of an entry in which threads must be independent.

    A                                       A; store the values that B needs
    spin until another thread is done       call @k.general       // spin; B, for the whole block
    B                               =>      load the values that C needs
    kernel.barrier                          kernel.barrier
    C                                       C

A *general part* starts at the outermost branch or loop around such an op that holds no barrier. It
must hold all that a thread may be waiting for, so it ends at the next barrier of its own block of
ops. If there is none, it starts further out, and at worst it ends with the entry.
"""

from collections.abc import Iterable, Iterator, Mapping

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from ....dialects import kernel, markers
from ....ir.rewriting import walk
from .nesting import ancestors, around_barriers, with_nested
from .outlining import Outliner
from .refusals import IndependentOp, Unsuitable
from .shapes import VARYING, Shapes

_LARGEST_SHARE = 0.75
"""With more of its accesses and branches in general parts, vectors gain too little."""


_Part = list[Operation]


def outline_general_parts(
    entry: kernel.FuncOp,
    causes: Mapping[Operation, Unsuitable],
    shapes: Shapes,
    outliner: Outliner,
) -> None:
    """`causes` has the ops that need independent threads, each with the refusal that says why."""
    parts = dict(_find_parts(entry, causes))
    first_cause = next(iter(causes.values()))
    inner = [op for part in parts.values() for op in with_nested(part)]
    if any(map(_needs_vectors, inner)) or _size(inner) > _LARGEST_SHARE * _size(walk(entry)):
        raise first_cause
    smaller = {cause: _hoist_from(part, shapes) for cause, part in parts.items()}
    for cause, part in smaller.items():
        outliner.outline(part, shapes, causes[cause].reason)


def _size(ops: Iterable[Operation]) -> int:
    """It leaves out plain arithmetic, to which the pass has added."""
    return sum(op.dialect_name() not in ("arith", "vectorise") and not _is_glue(op) for op in ops)


def _is_glue(op: Operation) -> bool:
    glue = kernel.ToPointerOp | kernel.ToIntegerOp | kernel.ReturnOp | scf.YieldOp | scf.ConditionOp
    return isinstance(op, glue)


def _needs_vectors(op: Operation) -> bool:
    """Matrices have been given the form for a gang, and a profile counts on one path only."""
    is_internal = op.dialect_name() == "vectorise" and not isinstance(op, IndependentOp)
    return is_internal or markers.COLLECTIVE in op.attributes or isinstance(op, kernel.CountOp)


def _find_parts(
    entry: kernel.FuncOp, causes: Iterable[Operation]
) -> Iterator[tuple[Operation, _Part]]:
    """Each part with its first cause. None lies within another."""
    ops = list(walk(entry))
    block_wide = around_barriers(entry)
    parts: dict[Operation, tuple[Operation, _Part]] = {}
    for cause in causes:
        starts = [cause, *ancestors(cause)]
        for start, around in zip(starts, [*starts[1:], None], strict=True):
            if around is None or around in block_wide:
                if start in parts:
                    break
                part = _up_to_barrier(start)
                if around is None or isinstance(part[-1].next_op, kernel.BarrierOp):
                    parts[start] = cause, part
                    break
    taken: set[Operation] = set()
    for op in ops:
        if op in parts and op not in taken:
            taken.update(with_nested(parts[op][1]))
            yield parts[op]


def _up_to_barrier(op: Operation) -> _Part:
    """Or else up to the terminator."""
    part, following = [op], op.next_op
    while following and following.next_op and not isinstance(following, kernel.BarrierOp):
        part.append(following)
        following = following.next_op
    return part


def _hoist_from(part: _Part, shapes: Shapes) -> _Part:
    """Moves out the scalar arithmetic that does not depend on the part, so it keeps its shape."""
    rest: _Part = []
    defined: set[SSAValue] = set()
    for op in part:
        is_scalar = len(op.results) == 1 and shapes[op.results[0]] != VARYING
        is_movable = is_scalar and shapes.is_pure(op) and not op.regions
        if is_movable and defined.isdisjoint(op.operands) and not _has_pointer(op):
            op.detach()
            assert part[0].parent is not None
            part[0].parent.insert_op_before(op, part[0])
        else:
            rest.append(op)
            defined.update(op.results)
    return rest


def _has_pointer(op: Operation) -> bool:
    return any(isinstance(of, kernel.PointerType) for of in (*op.operand_types, *op.result_types))
