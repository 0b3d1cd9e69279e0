"""Which values and which control flow are the same for all threads of a block.

A value is *uniform* if all threads that use it in the same trip of every loop agree on it.
Otherwise it is *varying*. A value varies if

- its op is a source: a thread or lane id, an atomic, a warp operation, a call, a load of memory
  that is private or may change meanwhile;
- an operand varies;
- it merges different values where the two sides of a divergent branch meet again;
- it is used outside a loop that threads leave in different trips.

The analysis errs towards varying. It takes the kernel to be free of data races.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from xdsl.dialects import scf
from xdsl.ir import Operation, Region, SSAValue

from ..dialects import kernel
from ..dialects.constants import defining_op
from ..dialects.symbols import CALLS
from ..dialects.traits import has, is_pure
from .dominance import DominatorTree
from .flow import FlowGraph, Stretch, following
from .graphs import components, predecessors, reachable

UNIFORM = "kernel.uniform"
"""On a barrier of an entry: all threads reach it together, though its IR no longer shows that."""

_Graph = Callable[[Stretch], Sequence[Stretch]]
_UNCHANGING = (kernel.pointer(kernel.Space.CONSTANT), kernel.pointer(kernel.Space.PARAM))
_COMMON = (kernel.pointer(kernel.Space.GLOBAL), kernel.pointer(kernel.Space.SHARED))


class Uniformity:
    """The uniformity of a function's values, branches and ops.

    An entry's parameters are uniform. A device function's vary, and nothing is known about
    which threads call it: `is_reached_together` speaks of those that do.

    `never_spins` promises that no thread waits for another but at convergent ops. Then nothing
    else can order a write with the loads of all threads, whatever atomics the entry has.
    """

    def __init__(self, function: kernel.Function, *, never_spins: bool = False):
        self._is_entry = isinstance(function, kernel.FuncOp)
        self.flow = FlowGraph(function)
        stretches = self.flow.stretches
        self._home = {op: stretch for stretch in stretches for op in stretch.ops}
        self._branches: dict[Operation | Stretch, Stretch] = {
            s.branch: s for s in stretches if s.branch is not None
        }
        self._sources = predecessors(stretches, following)
        self._memory_is_phased = self._is_entry and (
            never_spins or not any(map(_orders_threads, self._home))
        )
        self._varying: set[SSAValue] = set()
        self._divergent: set[Stretch] = set()
        self._pending: list[SSAValue | Stretch] = []
        # What turns varying or divergent with each value, and where the value is used for it.
        self._dependents: dict[SSAValue, list[tuple[Stretch, SSAValue | Stretch]]]
        self._dependents = defaultdict(list)
        self._places: dict[SSAValue, list[Stretch]] = defaultdict(list)
        self._divergent_cycles: dict[SSAValue, list[dict[Stretch, None]]] = defaultdict(list)
        for stretch in stretches:
            self._record_uses(stretch)
        self._mark(*(() if self._is_entry else function.args))
        self._propagate()

    def is_uniform(self, value: SSAValue, at: Operation | None = None) -> bool:
        """Whether threads agree on `value` at an op without regions, or by default at all its uses.

        The two differ for a value that leaves a divergent loop.
        """
        places = self._places[value] if at is None else [self._home.get(at)]
        cycles = self._divergent_cycles.get(value, ())
        stays_inside = all(place in cycle for cycle in cycles for place in places)
        return stays_inside and value not in self._varying

    def is_divergent(self, branch: Operation | Stretch) -> bool:
        """Whether threads may take different ways at a branch or an `scf` op."""
        return self._branches.get(branch, branch) in self._divergent

    def is_reached_together(self, op: Operation) -> bool:
        """Whether the threads of a block run `op`, a branch or an op without regions, all or none.

        Threads that will end without meeting another convergent op do not count.
        """
        stretch = self._home.get(op) or self._branches.get(op)
        return UNIFORM in op.attributes or stretch not in self._under_divergence

    def _record_uses(self, stretch: Stretch) -> None:
        for value in (*stretch.conditions, *(v for op in stretch.ops for v in op.operands)):
            self._places[value].append(stretch)
        for op in stretch.ops:
            if self._is_source(op):
                self._mark(*op.results)
            elif not (isinstance(op, kernel.BarrierOp) and op.is_block_wide):
                for operand in op.operands:
                    self._dependents[operand] += [(stretch, result) for result in op.results]
        for condition in stretch.conditions:
            self._dependents[condition].append((stretch, stretch))
        for target, arguments in stretch.transfers:
            for parameter, argument in zip(target.parameters, arguments, strict=True):
                self._dependents[argument].append((target, parameter))
                self._places[argument].append(target)

    def _is_source(self, op: Operation) -> bool:
        if has(op, kernel.Varying) or not op.results:
            return True
        if isinstance(op, kernel.BarrierOp):
            return not op.is_block_wide
        if isinstance(op, kernel.LoadOp):
            if op.address.type in _UNCHANGING or (op.invariant and op.address.type in _COMMON):
                return False
            return bool(op.order) or not (self._memory_is_phased and self._is_common(op.address))
        if op.name == "memref.load":
            return not (self._memory_is_phased and self._is_common(op.operands[0]))
        return not (is_pure(op) or isinstance(op, kernel.SharedOp))

    def _is_common(self, address: SSAValue) -> bool:
        """Whether the same address is the same memory for every thread."""
        while (op := defining_op(address)) is not None and address.type not in _COMMON:
            if not isinstance(op, kernel.OffsetOp | kernel.CastOp | kernel.ElementOp):
                return op.name in ("kernel.shared", "kernel.address_of", "memref.get_global")
            address = op.operands[0]
        return address.type in _COMMON or address in self.flow.entry.parameters

    def _mark(self, *items: SSAValue | Stretch) -> None:
        for item in items:
            if item not in self._varying and item not in self._divergent:
                if isinstance(item, Stretch):
                    self._divergent.add(item)
                else:
                    self._varying.add(item)
                self._pending.append(item)

    def _propagate(self) -> None:
        while self._pending:
            item = self._pending.pop()
            if isinstance(item, Stretch):
                self._diverge(item)
            else:
                self._mark(*(dependent for _, dependent in self._dependents.get(item, ())))

    def _diverge(self, branch: Stretch) -> None:
        """Marks what depends on the way that each thread takes at a divergent branch."""
        if len(_onward(branch)) < 2:
            return
        meeting = self._meeting_points.get(branch)
        apart = _influence(branch, meeting, following)
        for join in _joins(branch, meeting):
            for index, parameter in enumerate(join.parameters):
                merged = {
                    arguments[index]
                    for source in self._sources[join]
                    if source is branch or source in apart
                    for target, arguments in source.transfers
                    if target is join
                }
                if len(merged) > 1:
                    self._mark(parameter)
        if branch not in apart:
            return
        cycle = reachable([branch], lambda node: [s for s in self._sources[node] if s in apart])
        for stretch in cycle:
            for value in (*stretch.parameters, *(r for op in stretch.ops for r in op.results)):
                self._divergent_cycles[value].append(cycle)
                uses = self._dependents.get(value, ())
                self._mark(*(dependent for place, dependent in uses if place not in cycle))

    @cached_property
    def _meeting_points(self) -> dict[Stretch, Stretch]:
        return _post_dominators(self.flow.stretches, _onward)

    @cached_property
    def _under_divergence(self) -> set[Stretch]:
        stretches = self.flow.stretches
        waits = (
            s for s in stretches if any(map(_may_wait, s.ops)) or (s.returns and not self._is_entry)
        )
        still_waiting = reachable(waits, self._sources.__getitem__)

        def staying(stretch: Stretch) -> list[Stretch]:
            targets = following(stretch)
            return [target for target in targets if target in still_waiting] or targets

        meeting_points = _post_dominators(stretches, staying)
        under: set[Stretch] = set()
        for branch in stretches:
            if branch in self._divergent:
                if len(set(staying(branch))) > 1:
                    under.update(_influence(branch, meeting_points.get(branch), staying))
                leaving = [s for s in following(branch) if s not in staying(branch)]
                under.update(
                    reachable(leaving, lambda s: [t for t in following(s) if t not in under])
                )
        return under


def _may_wait(op: Operation) -> bool:
    return has(op, kernel.Convergent) or op.name in CALLS


def _orders_threads(op: Operation) -> bool:
    """Whether `op` may order the threads' accesses in another way than a block's barrier does."""
    if isinstance(op, kernel.BarrierOp):
        return not op.is_block_wide
    if isinstance(op, kernel.LoadOp | kernel.StoreOp):
        return op.order is not None
    if is_pure(op) or op.name.startswith(("memref.", "kernel.")):
        return _may_wait(op) or op.name in (
            "kernel.atomic",
            "kernel.compare_exchange",
            "kernel.fence",
            "memref.atomic_rmw",
        )
    return op.name != "cf.assert"


def _onward(stretch: Stretch) -> list[Stretch]:
    """The targets at which threads may meet others again, or still compute something."""
    targets = following(stretch)
    if isinstance(stretch.branch, scf.IfOp):  # An arm that exits shares no code with the rest.
        arms = zip(targets, stretch.branch.regions, strict=True)
        targets = [target for target, arm in arms if not _ends_thread(arm)]
    return [target for target in targets if not _is_dead_end(target)]


def _ends_thread(region: Region) -> bool:
    return any(has(op, kernel.NoReturn) for block in region.blocks for op in block.ops)


def _is_dead_end(stretch: Stretch) -> bool:
    """Whether threads that go here compute nothing more."""
    ends = not stretch.transfers and not stretch.parameters
    return ends and not any(op.results for op in stretch.ops)


def _post_dominators(stretches: Sequence[Stretch], graph: _Graph) -> dict[Stretch, Stretch]:
    """For each stretch that has one, the nearest other stretch that all its paths pass."""
    end = Stretch()
    sources = predecessors(stretches, graph)
    position = {stretch: index for index, stretch in enumerate(stretches)}
    sources[end] = []
    next_trip: dict[Stretch, Stretch] = {}
    for group in components(stretches, graph):
        members = set(group)
        if any(target not in members for stretch in group for target in graph(stretch)):
            continue
        last = first = min(group, key=position.__getitem__)
        if graph(first):  # In an endless loop, paths end where its next trip would start.
            next_trip[last := Stretch()] = first
            sources[last] = [source for source in sources[first] if source in members]
            sources[first] = [source for source in sources[first] if source not in members]
        sources[end].append(last)
    parents = DominatorTree(end, sources.__getitem__).parent
    return {s: next_trip.get(parent, parent) for s, parent in parents.items() if parent is not end}


def _influence(branch: Stretch, meeting: Stretch | None, graph: _Graph) -> dict[Stretch, None]:
    """The stretches that threads may run between a branch and its meeting point."""

    def before_meeting(stretch: Stretch) -> list[Stretch]:
        return [target for target in graph(stretch) if target is not meeting]

    return reachable(before_meeting(branch), before_meeting)


def _joins(branch: Stretch, meeting: Stretch | None) -> list[Stretch]:
    """The stretches that two paths from a branch reach without having met before."""
    root = Stretch()
    sides = {Stretch(): target for target in following(branch)}

    def graph(stretch: Stretch) -> Sequence[Stretch]:
        if stretch is root:
            return list(sides)
        if stretch in sides:
            return [sides[stretch]]
        return () if stretch is branch or stretch is meeting else following(stretch)

    return [join for join in DominatorTree(root, graph).children[root] if join not in sides]
