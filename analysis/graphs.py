"""Orders and cycles of directed graphs, in linear time and without recursion."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)
Successors = Callable[[Node], Iterable[Node]]


def reverse_postorder(entry: Node, successors: Successors[Node]) -> list[Node]:
    """The nodes that `entry` reaches, each before its successors except along back edges.

    Where there is a choice, a node's first successor comes first.
    """
    order: list[Node] = []
    seen = {entry}
    stack = [(entry, list(successors(entry)))]
    while stack:
        node, rest = stack[-1]
        if not rest:
            order.append(node)
            stack.pop()
        elif (following := rest.pop()) not in seen:
            seen.add(following)
            stack.append((following, list(successors(following))))
    return order[::-1]


def reachable(starts: Iterable[Node], successors: Successors[Node]) -> dict[Node, None]:
    """The starts and all that they reach, as a set with a repeatable order."""
    seen = dict.fromkeys(starts)
    pending = list(seen)
    while pending:
        for following in successors(pending.pop()):
            if following not in seen:
                seen[following] = None
                pending.append(following)
    return seen


def predecessors(nodes: Iterable[Node], successors: Successors[Node]) -> dict[Node, list[Node]]:
    """For each node, the source of each edge into it. The successors must be among `nodes`."""
    found: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in found:
        for following in successors(node):
            found[following].append(node)
    return found


def components(nodes: Iterable[Node], successors: Successors[Node]) -> list[list[Node]]:
    """The strongly connected components, each after all that it reaches (Tarjan 1972)."""
    found: list[list[Node]] = []
    low: dict[Node, float] = {}
    open_nodes: list[Node] = []
    for root in nodes:
        if root in low:
            continue
        low[root] = 0
        open_nodes.append(root)
        stack = [(root, 0, iter(successors(root)))]
        while stack:
            node, position, rest = stack[-1]
            for following in rest:
                if following not in low:
                    low[following] = len(open_nodes)
                    stack.append((following, len(open_nodes), iter(successors(following))))
                    open_nodes.append(following)
                    break
                low[node] = min(low[node], low[following])
            else:
                stack.pop()
                if low[node] == position:
                    found.append(open_nodes[position:])
                    del open_nodes[position:]
                    low.update(dict.fromkeys(found[-1], float("inf")))
                else:
                    parent = stack[-1][0]
                    low[parent] = min(low[parent], low[node])
    return found
