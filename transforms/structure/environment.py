"""Which SSA value stands for each value of the old graph, as the new regions open and close."""

from collections import Counter
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from ...dialects.rewriting import walk
from .graph import Node


class Incoming(NamedTuple):
    """What the edge taken to a node passes for one argument of its block."""

    target: Node
    position: int


Variable = SSAValue | Incoming
Assignments = dict[Variable, SSAValue]


class Environment:
    """A variable leaves a region as a result only while some use of it is yet to be placed."""

    def __init__(self, blocks: Iterable[Block]):
        self._values: Assignments = {}
        self._scopes: list[dict[Variable, SSAValue | None]] = [{}]
        self._uses: Counter[Variable] = Counter()
        for block in blocks:
            self._uses.update(operand for op in walk(block) for operand in op.operands)

    def get(self, variable: Variable) -> SSAValue | None:
        return self._values.get(variable)

    def set(self, variable: Variable, value: SSAValue) -> None:
        self._scopes[-1].setdefault(variable, self._values.get(variable))
        self._values[variable] = value

    def use(self, value: SSAValue) -> SSAValue:
        self._uses[value] -= 1
        return self._values.get(value, value)

    def place(self, op: Operation) -> None:
        """Rewrites the operands within an op of the old graph, and defines its results."""
        for user in (op, *walk(op)) if op.regions else (op,):
            old = tuple(user.operands)
            if (new := tuple(map(self.use, old))) != old:
                user.operands = new
        for result in op.results:
            self.set(result, result)

    def send(self, target: Node, arguments: Iterable[SSAValue]) -> None:
        for parameter, argument in zip(target.block.args, arguments, strict=True):
            if parameter in self._uses:
                self.pass_on(Incoming(target, parameter.index), argument)

    def pass_on(self, incoming: Incoming, value: SSAValue) -> None:
        self._uses[incoming] = 1
        self.set(incoming, value)

    def receive(self, target: Node) -> dict[int, SSAValue]:
        """What the edges to `target` passed, by the position of each argument that is used."""
        received: dict[int, SSAValue] = {}
        for index in range(len(target.block.args)):
            if self._uses.pop(Incoming(target, index), 0):
                received[index] = self._values[Incoming(target, index)]
        return received

    def needed(self) -> Assignments:
        """What the innermost scope has assigned and later code will use."""
        return {key: self._values[key] for key in self._scopes[-1] if self._uses.get(key)}

    @contextmanager
    def scope(self) -> Generator[None]:
        self._scopes.append({})
        yield
        for variable, outer in self._scopes.pop().items():
            if outer is None:
                del self._values[variable]
            else:
                self._values[variable] = outer
