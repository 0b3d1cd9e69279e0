"""Where the threads that part at a branch meet again: its nearest post-dominator."""

from collections.abc import Callable, Sequence

from .dominance import DominatorTree
from .flow import Stretch
from .graphs import components, predecessors

Graph = Callable[[Stretch], Sequence[Stretch]]


class Meetings:
    """In an endless loop, paths end where its next trip would start."""

    def __init__(self, stretches: Sequence[Stretch], graph: Graph):
        end = Stretch()
        sources = predecessors(stretches, graph)
        position = {stretch: index for index, stretch in enumerate(stretches)}
        sources[end] = []
        # What the nodes that only the tree has stand for.
        self._meant: dict[Stretch, Stretch | None] = {end: None}
        for group in components(stretches, graph):
            members = set(group)
            if any(target not in members for stretch in group for target in graph(stretch)):
                continue
            last = first = min(group, key=position.__getitem__)
            if graph(first):
                self._meant[last := Stretch()] = first
                sources[last] = [source for source in sources[first] if source in members]
                sources[first] = [source for source in sources[first] if source not in members]
            sources[end].append(last)
        self._tree = DominatorTree(end, sources.__getitem__)
        self._covered_until: dict[Stretch, Stretch] = {}

    def point(self, branch: Stretch) -> Stretch | None:
        """The nearest other stretch that all paths from `branch` pass."""
        return self._stretch(self._tree.parent[branch])

    def cover(self, branch: Stretch, graph: Graph) -> list[Stretch]:
        """The stretches between a branch and its meeting point that no earlier call gave.

        It jumps over what is covered already, so all calls together take near linear time.
        """
        goal, meeting = self._tree.parent[branch], self.point(branch)
        fresh: list[Stretch] = []
        pending: list[Stretch | None] = [*graph(branch)]
        while pending:
            stretch = pending.pop()
            if stretch is None or stretch is meeting:
                continue
            until = self._covered_until.get(stretch)
            if until is None:
                fresh.append(stretch)
                pending += graph(stretch)
            elif self._tree.dominates(until, goal):
                continue
            else:
                pending.append(self._stretch(until))
            self._covered_until[stretch] = goal
        return fresh

    def _stretch(self, node: Stretch) -> Stretch | None:
        return self._meant.get(node, node)
