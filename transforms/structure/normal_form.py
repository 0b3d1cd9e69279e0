"""Prepares a graph for structuring: one entry to each loop, and a regular way out."""

from xdsl.dialects import ub
from xdsl.ir import Block, Region, SSAValue

from ...analysis import Loop, block_loops
from ...dialects import kernel
from ...dialects.branches import Edge, edges, fork, jump, set_edges, switch, terminator
from ...dialects.builder import Builder
from ...dialects.rewriting import erase


def separate_exits(region: Region) -> None:
    """Gives each edge to a block that only returns a returning block of its own."""
    for block in list(region.blocks):
        if not isinstance(end := block.first_op, kernel.ReturnOp):
            continue
        for use in list(block.uses)[1:]:
            own = Block(arg_types=block.arg_types)
            Builder(own, end.location).insert(kernel.ReturnOp())
            region.add_block(own)
            use.operation.successors[use.index] = own


def unify_returns(region: Region) -> None:
    """Leaves at most one block that returns or yields, which is not the first."""
    ends = [terminator(block) for block in region.blocks]
    ends = [end for end in ends if not end.successors and not isinstance(end, ub.UnreachableOp)]
    if not ends or (len(ends) == 1 and ends[0].parent is not region.first_block):
        return
    last = Block(arg_types=ends[0].operand_types)
    Builder(last, ends[-1].location).insert(ends[0].create(operands=last.args))
    region.add_block(last)
    for end in ends:
        Builder.before(end).insert(jump(last, end.operands))
        erase(end)


def make_reducible(region: Region) -> bool:
    """Routes all edges into each loop with several headers through one block that dispatches.

    A value that dominated a header is defined outside the loop, so it dominates that block too.
    """
    irreducible = [loop for loop in block_loops(region).loops if len(loop.headers) > 1]
    for loop in irreducible:
        _add_dispatch(region, loop)
    return bool(irreducible)


def _add_dispatch(region: Region, loop: Loop[Block]) -> None:
    headers = loop.headers
    location = terminator(headers[0]).location
    start = Builder.at_start(region.blocks[0], location)
    numbers = {header: start.constant(number).value for number, header in enumerate(headers)}
    parameters = [parameter for header in headers for parameter in header.args]
    unused = {
        of: start.add(ub.PoisonOp(of)).value for of in dict.fromkeys(p.type for p in parameters)
    }
    dispatch = Block(arg_types=[numbers[headers[0]].type, *(p.type for p in parameters)])
    region.insert_block_before(dispatch, headers[0])

    def rerouted(edge: Edge) -> Edge:
        if edge.target not in numbers:
            return edge
        given: dict[SSAValue, SSAValue] = dict(zip(edge.target.args, edge.arguments, strict=True))
        passed = (given.get(parameter, unused[parameter.type]) for parameter in parameters)
        return Edge(dispatch, [numbers[edge.target], *passed])

    for branch in dict.fromkeys(use.operation for header in headers for use in header.uses):
        set_edges(branch, [rerouted(edge) for edge in edges(branch)])
    number, *rest = dispatch.args
    slots = iter(rest)
    first, *others = (Edge(header, [next(slots) for _ in header.args]) for header in headers)
    b = Builder(dispatch, location)
    if len(others) == 1:
        b.insert(fork(b[number].eq(0).value, first, others[0]))
    else:
        b.insert(switch(number, first, dict(enumerate(others, 1))))
