"""Runs kernels on the CPU, as native code with blocks spread over all cores."""

import ctypes
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...lowering.cpu import host
from ...lowering.cpu.abi import MAX_SHARED_BYTES, Checks, Layout, argument_offsets
from ...support.definedness import PRINTED_ARGUMENT
from ...support.errors import CompileError
from ...support.forks import compiling, new_lock
from ...support.names import variable_name
from ..allocations import Allocation, array_allocations, extra_allocations
from ..arguments import Launch
from ..arrays import Array
from ..checks import CheckOptions, wants_only_bounds
from ..description import Signature, Variable
from ..device import Bytes, Outcome
from ..errors import FaultLog, KernelFault, LaunchError
from ..read_only import guarded, may_write_to
from ..variants import Geometry, Variant
from . import dispatch, relaunch
from .memory import HostCopies, HostVariables
from .native import Code
from .paths import CpuPath
from .printing import printed_argument, vprintf
from .workers import LOCK_FUNCTIONS, Handover

if TYPE_CHECKING:
    from ..compilation import Compilation, Library
    from ..profile.samples import Part
    from .checker import Heap

_THREADS_WITHOUT_WRAPPING = 1 << 31
"""In a grid with at most this many threads along x, a signed 32-bit index of them cannot wrap."""
_MOST_QUICK_SECONDS = 0.005
"""Quick code that has run for so long is optimised before its next launch."""
_NOT_VECTORISED = "vectorising is turned off"
_CHECKED = "the run is checked"

_RunGrid = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)


@cache
def _callbacks() -> Mapping[str, Any]:
    word = ctypes.c_uint64
    return {
        **LOCK_FUNCTIONS,
        "vprintf": ctypes.CFUNCTYPE(ctypes.c_int32, word, word)(vprintf),
        PRINTED_ARGUMENT: ctypes.CFUNCTYPE(word, word, word)(printed_argument),
        "xptx.print_nothing": ctypes.CFUNCTYPE(ctypes.c_int32)(int),
        "xptx.clock": ctypes.CFUNCTYPE(word)(time.monotonic_ns),
    }


def _host_functions() -> dict[str, int]:
    return {name: ctypes.cast(f, ctypes.c_void_p).value or 0 for name, f in _callbacks().items()}


_libraries: dict[str, tuple[dict[str, int], object]] = {}


def _functions_of(name: "Library", compilation: "Compilation") -> dict[str, int]:
    """The addresses of a library's functions. A process links each library once."""
    if name not in _libraries:
        code, symbols = compilation.library(name)
        library = host.link(code, symbols, _host_functions())
        _libraries.setdefault(name, ({symbol: library[symbol] for symbol in symbols}, library))
    return _libraries[name][0]


def _vector_path(code: Code) -> CpuPath:
    exceptions = (f", except from {reason}" for reason in code.layout.general_parts)
    return CpuPath(
        "vector", code.layout.lanes, "its threads can run in lockstep" + "".join(exceptions)
    )


class CpuDevice:
    """The `Device` that is the host. It keeps the code of each variant that it has run."""

    most_shared_bytes = MAX_SHARED_BYTES

    def __init__(
        self,
        compilation: "Compilation",
        vectorise: bool,
        check: CheckOptions | None,
        memory: HostVariables | None = None,
    ):
        """Programs that are given the same `memory` share their variables."""
        self._vectorise, self._check = vectorise, check
        self._heap: Heap | None = None
        self.log = FaultLog()
        self._wants_only_bounds = wants_only_bounds(check) and not compilation.has_insertions
        self._origins: dict[Variant, set[int]] = {}
        self._needing_checker: set[Variant] = set()
        self._prepared: set[str] = set()
        self._compilation = compilation
        self._code: dict[tuple[Variant, Geometry], tuple[Code, CpuPath]] = {}
        self._general: dict[Variant, Code] = {}
        self._silent: dict[Variant, Code] = {}
        self._memory = memory or HostVariables(
            lambda: compilation.description.variables, bool(check)
        )
        self._copies: dict[tuple[int, int], Bytes] = {}
        self._lock = new_lock()

    def read(self, variable: Variable) -> Bytes:
        return self._memory.read(variable)

    def write(self, variable: Variable, data: bytes) -> None:
        self._memory.write(variable, data)

    def address(self, variable: Variable) -> int:
        return self._memory.address(variable)

    def prepare(self, variant: Variant, launch: Launch) -> None:
        self._prepared.add(variant.kernel)
        code, _ = self._code_with_bounds(variant, launch) or self._code_for(variant, launch)
        if code.optimise is not None:
            code.optimise()

    def _code_for(self, variant: Variant, launch: Launch) -> tuple[Code, CpuPath]:
        widest_grid = _THREADS_WITHOUT_WRAPPING // launch.block[0]
        key = variant, (launch.block, widest_grid if launch.grid[0] <= widest_grid else None)
        return self._code.get(key) or self._build(key, launch)

    def launch(self, variant: Variant, launch: Launch) -> Outcome:
        signature = launch.signature
        needs_guard = bool(launch.memory)
        for position, argument in enumerate(() if launch.is_in_words else launch.arguments):
            if type(argument) is not Array:
                continue
            if argument.on_device:
                raise LaunchError(
                    f"{signature.name}: the array for {signature.parameters[position]} "
                    "is on a GPU; load with device='cuda'"
                )
            if not argument.writable and may_write_to(launch, position, argument):
                needs_guard = True
        if self._wants_only_bounds and (outcome := self._launch_with_bounds(variant, launch)):
            return outcome
        code, path = self._code_for(variant, launch)
        if not needs_guard:
            return self._run(code, path, launch)
        with self._guarded(launch, is_checked=code.layout.checks is not None) as safe:
            return self._run(code, path, safe)._replace(keep=None)

    def _guarded(self, launch: Launch, is_checked: bool) -> AbstractContextManager[Launch]:
        extra = extra_allocations(launch.memory)
        return guarded(launch, extra, HostCopies(self._copies), is_checked)

    def _code_with_bounds(self, variant: Variant, launch: Launch) -> tuple[Code, CpuPath] | None:
        """Code with inline checks, if those are enough and the kernel does not need the checker."""
        if not self._wants_only_bounds or variant.is_profiled or variant in self._needing_checker:
            return None
        from .bounds import parameters_as_origins, with_table

        try:
            code, path = self._code_for(variant._replace(checks_bounds=True), with_table(launch))
        except CompileError:  # If the kernel is wrong, the checker's own build says so again.
            self._needing_checker.add(variant)
            return None
        if variant not in self._origins:
            self._origins[variant] = parameters_as_origins(code.layout)
        return code, path

    def _launch_with_bounds(self, variant: Variant, launch: Launch) -> Outcome | None:
        """None if the kernel or its arguments need the checker."""
        from .bounds import BoundsTable, with_table

        if (built := self._code_with_bounds(variant, launch)) is None:
            return None
        with self._guarded(launch, is_checked=True) as safe:
            table = BoundsTable(safe, [*array_allocations(safe), *self._other_allocations(safe)])
            if not table.unknown.isdisjoint(self._origins[variant]):
                return None
            try:
                outcome = self._run(*built, with_table(safe, table.words.ctypes.data))
                return outcome._replace(keep=None)
            except KernelFault as fault:
                if fault.kind == "out-of-bounds":
                    table.explain(fault)
                raise

    def _run(self, code: Code, path: CpuPath, launch: Launch) -> Outcome:
        if code.optimise is not None:
            if launch.is_cooperative or code.quick_seconds > _MOST_QUICK_SECONDS:
                code.optimise()
        start, recording, plain = time.perf_counter(), None, None
        if code.layout.counters is not None:
            from ..profile.recording import Recording

            allocations = [*array_allocations(launch), *self._other_allocations(launch)]
            recording = Recording(code.layout.counters, allocations)
            launch = launch._replace(new_profiler_state=recording.new_state)
        if code.layout.checks is None:
            plain = dispatch.run(code, launch, self._memory.constants)
        else:
            self._run_checked(code, code.layout.checks, launch)
        recorded = recording and recording.finish()
        keep = (
            partial(relaunch.keep, plain, path, self._memory, launch)
            if plain and not recording
            else None
        )
        return Outcome(time.perf_counter() - start, path, recorded, keep)

    def sample(self, variant: Variant, launch: Launch) -> "list[Part]":
        """Counts a sample of the blocks of a profiled variant. It changes and prints nothing.

        The general path compiles several times sooner, and few blocks are run.
        """
        from ..profile.sampling import run_sample

        with self._lock:
            if variant not in self._silent:
                built = self._compilation.for_cpu(variant, is_checked=False)
                self._silent[variant] = self._link(
                    variant, *built, launch.signature, is_silent=True
                )
        variables = self._variable_allocations()
        return run_sample(self._silent[variant], launch, self._memory.constants, variables)

    def _other_allocations(self, launch: Launch) -> list[Allocation]:
        return [*extra_allocations(launch.memory), *self._variable_allocations()]

    def _variable_allocations(self) -> list[Allocation]:
        allocations: list[Allocation] = []
        for symbol, variable in self._compilation.description.variables.items():
            name = variable_name(variable.source_name)
            space = "constant" if variable.is_constant else "global"
            allocations.append(
                Allocation(
                    self._memory.address(variable),
                    variable.size,
                    space,
                    title=f"the {space} variable '{name}'",
                    name=name,
                    origins=(symbol,),
                    is_read_only=variable.is_constant,
                )
            )
        return allocations

    def _run_checked(self, code: Code, checks: Checks, launch: Launch) -> None:
        with compiling():
            from .checked_runs import run_checked
            from .checker import Checker, Heap

        with self._lock:
            if checks.uses_heap and self._heap is None:
                self._heap = Heap()
        options = self._check or CheckOptions()  # The user's own pipeline may have added checks.
        survived, error = run_checked(
            code,
            launch,
            self._memory.constants,
            partial(Checker, checks, launch, options, self._heap),
            self._other_allocations(launch),
        )
        for fault in survived:
            fault.kernel = launch.signature.name
            self.log.add(fault)
        if error:
            raise error

    def _build(self, key: tuple[Variant, Geometry], launch: Launch) -> tuple[Code, CpuPath]:
        with self._lock:
            if key not in self._code:
                self._code[key] = self._choose(*key, launch)
            return self._code[key]

    def _choose(self, variant: Variant, geometry: Geometry, launch: Launch) -> tuple[Code, CpuPath]:
        """Vector code for this geometry if there can be any, or else general code, for all."""
        is_checked = bool(self._check) and not variant.checks_bounds
        if is_checked:
            reason = _CHECKED
        elif not self._vectorise:
            reason = _NOT_VECTORISED
        elif isinstance(built := self._compilation.for_cpu_vectors(variant, geometry), str):
            reason = built
        else:
            code = self._link_vectors(variant, *built, launch.signature)
            return code, _vector_path(code)
        if variant not in self._general:
            general = self._compilation.for_cpu(variant, is_checked)
            self._general[variant] = self._link(variant, *general, launch.signature)
        code = self._general[variant]
        if code.layout.lanes > 1:  # The user's own pipeline has vectorised it.
            return code, _vector_path(code)
        return code, CpuPath("general", 1, reason)

    def _link_vectors(
        self, variant: Variant, built: bytes | str, layout: Layout, signature: Signature
    ) -> Code:
        """LLVM's text becomes quick code at first, unless it is compiled ahead or cached."""
        if isinstance(built, bytes):
            return self._link(variant, built, layout, signature)
        object_file = partial(self._compilation.object_file, variant, built)
        is_quick = not (variant.kernel in self._prepared or self._compilation.has_optimised(built))
        code = self._link(variant, object_file(is_quick), layout, signature)

        def optimise() -> None:
            with self._lock:
                if code.optimise is not None:
                    fast = self._link(variant, object_file(False), layout, signature)
                    code.owners = code.owners, fast.owners
                    code.run_grid, code.optimise = fast.run_grid, None

        code.optimise = optimise if is_quick else None
        return code

    def _link(
        self,
        variant: Variant,
        code: bytes,
        layout: Layout,
        signature: Signature,
        is_silent: bool = False,
    ) -> Code:
        imports = _host_functions()
        if is_silent:
            imports["vprintf"] = imports["xptx.print_nothing"]
        if layout.checks:
            imports.update(_functions_of("checker", self._compilation))
        if layout.counters:
            imports.update(_functions_of("profiler", self._compilation))
        entry = f"{variant.kernel}.run_grid"
        library = host.link(code, [entry], imports)
        variables = self._compilation.description.variables
        table = np.array(
            [self._memory.address(variables[name]) for name in layout.variables], np.int64
        )
        offsets = argument_offsets(signature.parameters)
        handover = Handover(_functions_of("handover", self._compilation))
        run_grid, owners = _RunGrid(library[entry]), (library, table)
        return Code(run_grid, layout, offsets, table.ctypes.data, owners, handover)

    def can_run(self) -> bool:
        return True

    def close(self) -> None:
        self._code.clear()
        self._general.clear()
        self._silent.clear()
        self._copies.clear()
