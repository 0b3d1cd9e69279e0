"""`cpu-bind-context`: binds a module whose entries run whole blocks to the context of `abi.py`.

    kernel.func @k(%p) {per_block} {          func.func @device.k(%context, %p) {
      %b = kernel.block_id x            =>      %b = kernel.load %context offset(144)

Each function gains the context as its first parameter. Ids, variables and faults go through it,
addresses in shared, constant and local memory become offsets from its bases, and each entry gets
its `run_block` and `run_grid`. What the runtime must know goes into the attribute `cpu.layout`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, i32, i64
from xdsl.ir import Operation, Region, SSAValue
from xdsl.passes import ModulePass

from ...analysis import CallGraph
from ...analysis.graphs import reachable
from ...dialects import kernel, markers
from ...dialects.kernel import Linkage, Space
from ...dialects.kernel.layout import align_up
from ...ir.builder import Builder, Term
from ...ir.conversion import apply_conversion
from ...ir.location import error_at, position_of
from ...ir.rewriting import Replacement, Rules, erase, rewrites, walk
from ...ir.symbols import Symbols, entries, referenced_symbol
from ...transforms.cpu.expand.effects import GRID_WORKSPACE, STATIC_END
from ...transforms.cpu.fission.scheduler import YIELD_CORE
from ...transforms.cpu.preconditions import require_per_block
from ...transforms.cpu.profile.reports import REPORT_PREFIX
from .abi import ARGUMENT_BYTES, Checks, Control, FaultSite, Layout, Slot, function_address
from .checker.calls import CheckerCalls
from .checker.records import PREFIX as CHECKER_PREFIX
from .entry_points import POINTER, PREFIX, define_entry_points, define_fault_recorder, polled
from .host import AVX512_FUNCTIONS, HOST_FUNCTIONS, INSTRUCTIONS, YIELD_IF, has_avx512
from .layout_attribute import counters_of, set_layout
from .profiler.calls import bind_report
from .profiler.records import PREFIX as PROFILER_PREFIX

_BASES = {
    Space.SHARED: Slot.SHARED_BASE,
    Space.LOCAL: Slot.LOCAL_BASE,
    Space.CONSTANT: Slot.CONSTANT_BASE,
}
_IDS: dict[type[kernel.AxisOp], Slot] = {
    kernel.BlockIdOp: Slot.BLOCK_ID,
    kernel.BlockDimOp: Slot.BLOCK,
    kernel.GridDimOp: Slot.GRID,
}
_RECORD_FAULT = "xptx.record_fault"
_CHECKED_GAP = 1 << 14
"""Between the shared variables of checked code, so that an overrun meets none of them."""


def _bind_to_context(module: ModuleOp) -> Layout:
    graph = CallGraph(module)
    kernels = entries(module)
    called = reachable((entry.sym_name.data for entry in kernels), graph.callees.__getitem__)
    everything = [graph.symbols[name] for name in called]
    bodies = [op for op in everything if isinstance(op, kernel.Function) and op.body.first_block]
    is_checked = any(markers.CHECKED in entry.attributes for entry in kernels)
    rules = _ContextRules(graph.symbols, bodies, _CHECKED_GAP * is_checked)
    most_ops = None if is_checked else _most_ops(graph, called)
    unused = [
        op
        for op in module.ops
        if isinstance(op, kernel.GlobalOp | kernel.Function) and op.sym_name.data not in called
    ]
    for function in bodies:
        rules.bind(function)
    for op in unused:
        erase(op)
    for function in bodies:
        function.sym_name = StringAttr(PREFIX + function.sym_name.data)
    symbols = Symbols(module)
    for entry in kernels:
        define_entry_points(entry, symbols)
        _make_callable(entry)
    if rules.faults:
        define_fault_recorder(
            symbols.define(_RECORD_FAULT, [POINTER, *[i64] * 5], [], module.location)
        )
    reasons = (function.attributes.get(markers.GENERAL_PART) for function in bodies)
    return Layout(
        tuple(rules.variables),
        rules.dynamic_start,
        rules.local_bytes,
        tuple(rules.faults),
        rules.may_spin,
        most_ops,
        max((entry.lanes.value.data for entry in kernels if entry.lanes), default=1),
        rules.checks() if is_checked else None,
        general_parts=tuple(each.data for each in reasons if isinstance(each, StringAttr)),
    )


def _make_callable(entry: kernel.FuncOp) -> None:
    """Only a launch can run an entry, but `run_block` has to call it."""
    function = func.FuncOp(entry.sym_name.data, entry.function_type, Region(), "private")
    entry.body.move_blocks(function.body)
    for block in function.body.blocks:
        if isinstance(end := block.last_op, kernel.ReturnOp):
            Builder.before(end).insert(func.ReturnOp())
            erase(end)
    Builder.before(entry).insert(function)
    erase(entry)


def _most_ops(graph: CallGraph, called: Collection[str]) -> int | None:
    """Every loop that may be long polls the stop flag."""
    counts: dict[str, int] = {}
    for name in (name for group in graph.bottom_up for name in group if name in called):
        ops = list(walk(graph.symbols[name]))
        is_unknown = not ops and name not in INSTRUCTIONS
        if is_unknown or any(isinstance(op, kernel.StopRequestedOp) for op in ops):
            return None
        callees = (target for call in graph.calls[name] for target in graph.targets(call))
        counts[name] = len(ops) + sum(counts.get(callee, 0) for callee in callees)
    return max(counts.values(), default=1)


class _ContextRules(Rules):
    def __init__(self, symbols: Symbols, bodies: Sequence[kernel.Function], gap: int):
        self._symbols = symbols
        self._defined = {function.sym_name.data for function in bodies}
        self._shared: dict[str, int] = {}
        self.variables: dict[str, int] = {}
        self.faults: list[FaultSite] = []
        self.local_bytes = (0, 0)
        self._dynamic: dict[str, None] = {}
        self._checker = CheckerCalls(symbols)
        self._counters = counters_of(symbols.module)
        end, alignment = 0, 16
        ops = [op for function in bodies for op in walk(function)]
        ordered = (op for op in ops if "order" in op.properties)
        self.may_spin = any(result.first_use for op in ordered for result in op.results)
        used = set(map(referenced_symbol, ops))
        # In the module's order, which is the same on each path.
        for variable in (symbols[name] for name in symbols if name in used):
            if isinstance(variable, kernel.GlobalOp) and variable.space.data == Space.SHARED:
                if variable.is_dynamic or variable.linkage.data == Linkage.EXTERN:
                    alignment = max(alignment, variable.aligned_to)
                    self._dynamic[variable.sym_name.data] = None
                else:
                    self._shared[variable.sym_name.data] = align_up(end, variable.aligned_to)
                    end = self._shared[variable.sym_name.data] + variable.size + gap
        self.dynamic_start = align_up(end, alignment)
        self._static_end = align_up(end - gap * len(self._shared), alignment)

    def checks(self) -> Checks:
        variables = {name: cast(kernel.GlobalOp, self._symbols[name]) for name in self._shared}
        shared = (
            *((name, offset, variables[name].size) for name, offset in self._shared.items()),
            *((name, self.dynamic_start, None) for name in self._dynamic if name != STATIC_END),
        )
        calls = self._checker
        features = calls.uses_heap, calls.has_copies, calls.has_invariant_loads, calls.may_wait
        return Checks(tuple(calls.places), tuple(calls.origins), shared, *features)

    def bind(self, function: kernel.Function) -> None:
        first = function.body.blocks[0]
        self._context = first.insert_arg(POINTER, 0)
        self._context.name_hint = "context"
        if isinstance(function, kernel.FuncOp) and function.arg_attrs:
            function.set_parameter_attributes([{}, *(each.data for each in function.arg_attrs)])
        function.function_type = FunctionType.from_lists(
            first.arg_types, function.function_type.outputs.data
        )
        self._start = Builder.at_start(first, function.location)
        self._loaded: dict[int, SSAValue] = {}
        apply_conversion(function, self)

    def _get(self, b: Builder, slot: int) -> Term:
        """A word of the context, read once at the start of the function."""
        if slot not in self._loaded:
            is_pointer = slot in (Slot.CONTROL, Slot.VARIABLES, *_BASES.values())
            self._start.anchor = self._start.block.first_op
            self._loaded[slot] = (
                self._start[self._context].load(POINTER if is_pointer else i64, 8 * slot).value
            )
        return b[self._loaded[slot]]

    @rewrites(*_IDS)
    def _id(self, b: Builder, op: kernel.AxisOp) -> Replacement:
        return self._get(b, _IDS[type(op)] + op.axis.data.position).resize(op.result.type)

    @rewrites(kernel.SharedBytesOp)
    def _shared_bytes(self, b: Builder, op: kernel.SharedBytesOp) -> Replacement:
        return self._get(b, Slot.DYNAMIC_SHARED_SIZE).resize(op.result.type)

    @rewrites(kernel.ScratchOp)
    def _scratch(self, b: Builder, op: kernel.ScratchOp) -> Replacement:
        fixed, per_thread = self.local_bytes
        self.local_bytes = (
            max(fixed, op.fixed.value.data),
            max(per_thread, op.per_thread.value.data),
        )
        return self._get(b, Slot.LOCAL_BASE).cast(Space.LOCAL)

    @rewrites(kernel.AddressOfOp)
    def _address_of(self, b: Builder, op: kernel.AddressOfOp) -> Replacement:
        name = op.symbol.root_reference.data
        variable = self._symbols[name]
        if not isinstance(variable, kernel.GlobalOp):
            return b.constant(function_address(name), i64).to_pointer()
        if variable.space.data == Space.SHARED:
            offset = self._shared.get(name, self.dynamic_start)
            offset = self._static_end if name == STATIC_END else offset
            return self._get(b, Slot.SHARED_BASE).offset(offset).cast(Space.SHARED)
        if variable.linkage.data == Linkage.EXTERN:
            raise error_at(op, f"the variable '{name}' is declared, but not defined")
        index = self.variables.setdefault(name, len(self.variables))
        return self._get(b, Slot.VARIABLES).load(POINTER, 8 * index).cast(variable.space.data)

    @rewrites(kernel.ToPointerOp)
    def _to_pointer(self, b: Builder, op: kernel.ToPointerOp) -> Replacement:
        space = op.result.type.space
        if space not in _BASES:
            return None
        # Signed, since compilers leave a base below zero for an offset in the access to make up.
        return self._get(b, _BASES[space]).offset(b[op.input].resize(i32)).cast(space)

    @rewrites(kernel.ToIntegerOp)
    def _to_integer(self, b: Builder, op: kernel.ToIntegerOp) -> Replacement:
        pointer = b[op.input]
        if not isinstance(pointer.type, kernel.PointerType) or pointer.type.space not in _BASES:
            return None
        return self._offset_in(b, pointer.type.space, pointer).resize(op.result.type)

    def _offset_in(self, b: Builder, space: Space, pointer: Term) -> Term:
        return pointer.cast().to_integer() - self._get(b, _BASES[space]).to_integer()

    @rewrites(kernel.InSpaceOp)
    def _in_space(self, b: Builder, op: kernel.InSpaceOp) -> Replacement:
        def is_in(space: Space) -> Term:
            if space == Space.SHARED:
                size = self._get(b, Slot.DYNAMIC_SHARED_SIZE) + self.dynamic_start
            else:
                size = self._get(b, Slot.LOCAL_SIZE if space == Space.LOCAL else Slot.CONSTANT_SIZE)
            return self._offset_in(b, space, b[op.input]).ult(size)

        if op.space.data == Space.PARAM:
            return (b[op.input].to_integer() - self._get(b, Slot.ARGUMENTS)).ult(ARGUMENT_BYTES)
        if op.space.data != Space.GLOBAL:
            return is_in(op.space.data)
        return ~(is_in(Space.SHARED) | is_in(Space.LOCAL) | is_in(Space.CONSTANT))

    @rewrites(kernel.StopRequestedOp)
    def _stop_requested(self, b: Builder, op: Operation) -> Replacement:
        return polled(self._get(b, Slot.CONTROL), Control.STOP)

    @rewrites(kernel.FaultOp)
    def _fault(self, b: Builder, op: kernel.FaultOp) -> Replacement:
        self.faults.append(FaultSite(op.kind.data, op.message.data, position_of(op)))
        details = b.terms(op.details) or [b.constant(0, i64)] * 3
        site, thread = b.constant(len(self.faults), i64), b[op.thread].resize(i64)
        return b.call(_RECORD_FAULT, [b[self._context], site, thread, *details])

    @rewrites(kernel.CheckOp)
    def _event(self, b: Builder, op: kernel.CheckOp) -> Replacement:
        return self._checker.event(b, self._get(b, Slot.CHECKER), op)

    @rewrites(kernel.CheckAccessOp)
    def _check_access(self, b: Builder, op: kernel.CheckAccessOp) -> Replacement:
        return self._checker.access(b, self._get(b, Slot.CHECKER), op)

    @rewrites(func.CallOp)
    def _call(self, b: Builder, op: func.CallOp) -> Replacement:
        name = op.callee.root_reference.data
        if name.startswith(REPORT_PREFIX):
            return bind_report(op, self._get(b, Slot.PROFILER), self._counters, self._symbols)
        if name == GRID_WORKSPACE:
            return self._get(b, Slot.GRID_WORKSPACE)
        if name == YIELD_CORE:
            yield_if = self._symbols.declare(YIELD_IF, [i64], [], op.location)
            return b.call(yield_if, [self._get(b, Slot.GRID_WORKSPACE)])
        if name not in self._defined or (op.arguments and op.arguments[0] is self._context):
            return None
        return b.call(PREFIX + name, b.terms((self._context, *op.arguments)), *op.result_types)


def _check_declarations(module: ModuleOp, is_checked: bool) -> None:
    """A function without a body must be one that the runtime provides."""
    declared = {
        op.sym_name.data: op
        for op in module.ops
        if isinstance(op, func.FuncOp) and op.is_declaration
    }
    for op in walk(module) if declared else ():
        name = referenced_symbol(op)
        if name not in declared or (is_checked and name.startswith(CHECKER_PREFIX)):
            continue
        if name.startswith(PROFILER_PREFIX) and markers.COUNTERS in module.attributes:
            continue
        if name not in HOST_FUNCTIONS:
            raise error_at(op, f"the function '{name}' is declared, but not defined")
        if name in AVX512_FUNCTIONS and not has_avx512():
            raise error_at(op, f"'{name}' needs AVX-512, which this processor does not have")
        if HOST_FUNCTIONS[name] != str(declared[name].function_type):
            raise error_at(declared[name], f"the type of '{name}' is {HOST_FUNCTIONS[name]}")


@dataclass(frozen=True)
class BindContext(ModulePass):
    """Passes the launch to each function, and adds `run_block` and `run_grid` for each entry."""

    name = "cpu-bind-context"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if markers.CPU_LAYOUT in op.attributes:
            return
        require_per_block(op, self.name)
        layout = _bind_to_context(op)
        _check_declarations(op, is_checked=layout.checks is not None)
        set_layout(op, layout)
