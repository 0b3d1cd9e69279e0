"""Which definition of a variable reaches a block: the query behind SSA construction.

Merges are placed at iterated dominance frontiers (Cytron et al. 1991), but only when a query
runs into them, so none is dead.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from xdsl.ir import Block, SSAValue

from .dominance import DominatorTree

Variable = TypeVar("Variable", bound=Hashable)


class ReachingDefinitions(Generic[Variable]):
    def __init__(
        self,
        dominators: DominatorTree[Block],
        definitions: Mapping[Variable, Mapping[Block, SSAValue]],
        merge: Callable[[Variable, Block], SSAValue],
        undefined: Callable[[Variable], SSAValue],
    ):
        """`definitions` has each variable's last value in each reachable block that sets it.

        The caller's `merge` gives the value that stands for a merge at the start of a block,
        and `undefined` the value of a variable that nothing has set.
        """
        self._dominators = dominators
        self._definitions = definitions
        self._merge = merge
        self._undefined = undefined
        self._merge_points: dict[Variable, set[Block]] = {}
        self._at_start: dict[tuple[Variable, Block], SSAValue] = {}
        self._unfilled: list[tuple[Variable, Block]] = []

    def at_end(self, variable: Variable, block: Block) -> SSAValue:
        value = self._definitions.get(variable, {}).get(block)
        return self.at_start(variable, block) if value is None else value

    def at_start(self, variable: Variable, block: Block) -> SSAValue:
        definitions = self._definitions.get(variable, {})
        if len(definitions) == 1:
            ((home, value),) = definitions.items()
            if home is not block and self._dominators.dominates(home, block):
                return value
        if variable not in self._merge_points:
            self._merge_points[variable] = self._dominators.merge_points(definitions)
        passed: list[Block] = []
        while (value := self._at_start.get((variable, block))) is None:
            passed.append(block)
            if block in self._merge_points[variable]:
                value = self._merge(variable, block)
                self._unfilled.append((variable, block))
                break
            if block is self._dominators.entry:
                value = self._undefined(variable)
                break
            block = self._dominators.parent[block]
            if (value := definitions.get(block)) is not None:
                break
        self._at_start.update({(variable, other): value for other in passed})
        return value

    def merges(self) -> Iterator[tuple[Variable, Block, dict[Block, SSAValue]]]:
        """Each merge in the order of its making, with its value from each predecessor.

        Call it after the last query. It may make further merges, and gives those too.
        """
        for variable, block in self._unfilled:
            sources = self._dominators.predecessors[block]
            yield variable, block, {source: self.at_end(variable, source) for source in sources}
