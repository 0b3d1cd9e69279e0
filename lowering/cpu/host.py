"""LLVM for the host: optimising, making object code, and linking it into this process."""

import itertools
import sys
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from ...support.errors import CompileError
from ...support.forks import compiling, new_native_lock, wait_at_fork_for
from ..llvm.optimiser import avoid_faulty_passes, run_and_free

_ROUNDED = {
    "add": ("fadd", 2),
    "mul": ("fmul", 2),
    "div": ("fdiv", 2),
    "sqrt": ("sqrt", 1),
    "fma": ("fma", 3),
}

YIELD_IF = "xptx.yield_if"
"""Gives up the core, unless its argument is 0."""
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_YIELD_IF = f"""
declare i32 @{_YIELD}()
define void @{YIELD_IF}(i64 %condition) alwaysinline nounwind {{
  %holds = icmp ne i64 %condition, 0
  br i1 %holds, label %yield, label %done
yield:
  call i32 @{_YIELD}()
  br label %done
done:
  ret void
}}"""

CORE = "xptx.core"
"""The number of the core that the thread is on, or -1 if the system does not say."""
_CORE = f"""
declare i32 @sched_getcpu()
define i32 @{CORE}() nounwind {{
  %core = {"call i32 @sched_getcpu()" if sys.platform == "linux" else "add i32 0, -1"}
  ret i32 %core
}}"""

_CLOCK = f"""
declare i32 @clock_gettime(i32, ptr)
define i64 @xptx.clock() nounwind {{
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 {getattr(time, "CLOCK_MONOTONIC", 0)}, ptr %time)
  %seconds = load i64, ptr %time
  %second_word = getelementptr i64, ptr %time, i64 1
  %rest = load i64, ptr %second_word
  %whole = mul i64 %seconds, 1000000000
  %sum = add i64 %whole, %rest
  ret i64 %sum
}}"""

_HALVES = {f"xptx.widen_halves{lanes}": lanes for lanes in (4, 8, 16, 32, 64)}

_PERMUTATIONS = {f"xptx.permute{lanes}": lanes for lanes in (4, 8, 16)}

_PREFETCHES = {f"xptx.prefetch_after{lanes}": lanes for lanes in (8, 16)}

_FLOATS = "<16 x float>"
AVX512_FUNCTIONS = {
    "xptx.avx512.fraction": (1, "mask.reduce", f"i32 8, {_FLOATS} poison, i16 -1, i32 4"),
    "xptx.avx512.scale": (2, "mask.scalef", f"{_FLOATS} poison, i16 -1, i32 4"),
    "xptx.avx512.add_towards_zero": (2, "add", "i32 11"),
    "xptx.avx512.fma_down": (3, "vfmadd", "i32 9"),
}
"""The number of each one's operands, LLVM's intrinsic, and the operands that fix its rounding."""

INSTRUCTIONS = frozenset((*_HALVES, *_PERMUTATIONS, *_PREFETCHES, *AVX512_FUNCTIONS))
"""The host's functions that take no longer than any other op."""

HOST_FUNCTIONS = {
    **{
        name: f"({', '.join(['vector<16xf32>'] * count)}) -> vector<16xf32>"
        for name, (count, *_) in AVX512_FUNCTIONS.items()
    },
    **{name: f"(vector<{n}xi16>) -> vector<{n}xf32>" for name, n in _HALVES.items()},
    **{
        name: f"(vector<{n}xi32>, vector<{n}xi32>) -> vector<{n}xi32>"
        for name, n in _PERMUTATIONS.items()
    },
    **{name: f"(i64, vector<{n}xi32>) -> vector<{n}xi32>" for name, n in _PREFETCHES.items()},
    YIELD_IF: "(i64) -> ()",
    "vprintf": "(i64, i64) -> i32",
    "malloc": "(i64) -> i64",
    "free": "(i64) -> ()",
    "xptx.clock": "() -> i64",
    **{
        f"xptx.rounded.{name}": f"({'f64, ' * count}i32) -> f64"
        for name, (_, count) in _ROUNDED.items()
    },
}
"""The functions that a kernel may call without defining them, and their types."""

_TUNING = ("enable-ipra", "post-RA-scheduler")
"""With the first, a caller spills only the vectors that a routine really uses. The second
interleaves long chains of arithmetic."""

_lock = new_native_lock()
_library_numbers = itertools.count()
_LIBRARIES_PER_LINKER = 32


@cache
def _llvm() -> Any:
    llvm: Any = import_module("llvmlite.binding")
    wait_at_fork_for(llvm.ffi.lib._lock._lock)  # Finalisers take it too, in any thread.
    avoid_faulty_passes(llvm)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm


@cache
def _features() -> str:
    try:
        return _llvm().get_host_cpu_features().flatten()
    except RuntimeError:
        return ""


@cache
def identity() -> tuple[str, ...]:
    """All that makes code for this machine differ from code for another."""
    return _llvm().get_process_triple(), _llvm().get_host_cpu_name(), _features()


def has_avx512() -> bool:
    return "+avx512dq" in _features().split(",")


def register_bits() -> int:
    """The width of the host's vector registers. SSE and NEON have 128 bits."""
    features = _features().split(",")
    return 512 if "+avx512f" in features else 256 if "+avx2" in features else 128


def _new_machine(level: int = 2) -> Any:
    llvm, features = _llvm(), _features()
    if register_bits() > 128:  # Under a mask, even a slow gather beats a branch for each lane.
        features += ",+fast-gather"
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=features, opt=level, reloc="pic", codemodel="small"
    )


_machine = cache(_new_machine)


@lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    """A linker keeps some 9 KB for every library that it ever had, so it is replaced in time."""
    return _llvm().create_lljit_compiler(_new_machine(), use_jit_link=True, suppress_errors=True)


def _rounded(name: str) -> str:
    """One `f64` operation in a given rounding mode, which the hardware does best."""
    operation, count = _ROUNDED[name]
    operands = ", ".join(f"double %x{index}" for index in range(count))
    return f"""
define double @xptx.rounded.{name}({operands}, i32 %mode) strictfp noinline nounwind {{
  call void @llvm.set.rounding(i32 %mode) strictfp
  %result = call double @llvm.experimental.constrained.{operation}.f64(
      {operands}, metadata !"round.dynamic", metadata !"fpexcept.strict") strictfp
  call void @llvm.set.rounding(i32 1) strictfp
  ret double %result
}}"""


def _widening(name: str, lanes: int) -> str:
    return f"""
define linkonce_odr <{lanes} x float> @{name}(<{lanes} x i16> %bits) alwaysinline nounwind {{
  %halves = bitcast <{lanes} x i16> %bits to <{lanes} x half>
  %floats = fpext <{lanes} x half> %halves to <{lanes} x float>
  ret <{lanes} x float> %floats
}}"""


def _permutation(name: str, lanes: int) -> str:
    """LLVM has no portable op for it, and finds the instruction only in some code."""
    of = f"<{lanes} x i32>"
    if lanes >= 8 and 32 * lanes <= register_bits():
        intrinsic = "avx2.permd" if lanes == 8 else "avx512.permvar.si.512"
        lines = [f"%r{lanes} = call {of} @llvm.x86.{intrinsic}({of} %r0, {of} %places)"]
    else:
        lines = [
            f"""%place{n} = extractelement {of} %places, i32 {n}
  %lane{n} = and i32 %place{n}, {lanes - 1}
  %word{n} = extractelement {of} %r0, i32 %lane{n}
  %r{n + 1} = insertelement {of} %r{n}, i32 %word{n}, i32 {n}"""
            for n in range(lanes)
        ]
    body = "\n  ".join(lines)
    return f"""
define linkonce_odr {of} @{name}({of} %r0, {of} %places) alwaysinline nounwind {{
  {body}
  ret {of} %r{lanes}
}}"""


def _prefetch_after(name: str, lanes: int) -> str:
    """Gives back its vector. Only inline assembly can tie a prefetch to a register."""
    of = f"<{lanes} x i32>"
    if 32 * lanes <= register_bits():
        body = f"""%tied = call {of} asm "prefetcht0 $1", "=v,*m,0"(
      ptr elementtype(i8) %line, {of} %value) nounwind memory(argmem: read)
  ret {of} %tied"""
    else:
        body = f"call void @llvm.prefetch(ptr %line, i32 0, i32 3, i32 1)\n  ret {of} %value"
    return f"""
define linkonce_odr {of} @{name}(i64 %address, {of} %value) alwaysinline nounwind {{
  %line = inttoptr i64 %address to ptr
  {body}
}}"""


def _avx512(name: str, count: int, intrinsic: str, rest: str) -> str:
    operands = ", ".join(f"{_FLOATS} %x{index}" for index in range(count))
    return f"""
define linkonce_odr {_FLOATS} @{name}({operands}) alwaysinline nounwind {{
  %result = call {_FLOATS} @llvm.x86.avx512.{intrinsic}.ps.512({operands}, {rest})
  ret {_FLOATS} %result
}}"""


_DEFINED_HERE = {
    **{name: _avx512(name, *row) for name, row in AVX512_FUNCTIONS.items()},
    YIELD_IF: _YIELD_IF,
    CORE: _CORE,
    **{f"xptx.rounded.{name}": _rounded(name) for name in _ROUNDED},
    **{name: _widening(name, lanes) for name, lanes in _HALVES.items()},
}
if sys.platform != "win32":  # There it is Python's, for which all workers take turns.
    _DEFINED_HERE["xptx.clock"] = _CLOCK


@contextmanager
def _tuned(llvm: Any) -> Generator[None]:
    """The options are the whole process's, so no other user of llvmlite may compile meanwhile."""
    with llvm.ffi.lib._lock._lock:
        try:
            for option in _TUNING:
                llvm.set_option("xptx", f"-{option}=true")
            yield
        finally:
            for option in _TUNING:
                llvm.set_option("xptx", f"-{option}=false")


@compiling()
def compile_object(text: str, quickly: bool = False) -> bytes:
    """Optimises LLVM's text for this machine, and gives its object file.

    `quickly` takes about a quarter of the time, and gives code that is several times slower.
    """
    with _lock:
        llvm = _llvm()
        machine = _machine(1 if quickly else 2)  # At 0, LLVM 22 aborts on some masks.
        context = llvm.create_context()
        head = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        try:
            module = llvm.parse_assembly(head + text, context)
            permutations = ((name, _permutation(name, n)) for name, n in _PERMUTATIONS.items())
            prefetches = ((name, _prefetch_after(name, n)) for name, n in _PREFETCHES.items())
            for name, definition in (*_DEFINED_HERE.items(), *permutations, *prefetches):
                if f"@{name}(" in text:
                    module.link_in(llvm.parse_assembly(head + definition, context))
            module.verify()
        except RuntimeError as error:
            raise CompileError(f"LLVM refused the code for the CPU\n{error}") from None
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
        builder = llvm.create_pass_builder(machine, options)
        if quickly:
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
        else:
            passes = builder.getModulePassManager()
        run_and_free(llvm, passes, module, builder)
        with _tuned(llvm):
            return machine.emit_object(module)


@compiling()
def link(code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> Mapping[str, int]:
    """Loads an object file. The addresses of `exports` are valid while the result lives."""
    with _lock:
        builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name in imports.keys() - _DEFINED_HERE.keys():
            builder.import_symbol(name, imports[name])
        number = next(_library_numbers)
        try:  # The library keeps its linker alive.
            return builder.link(_jit(number // _LIBRARIES_PER_LINKER), f"xptx{number}")
        except RuntimeError as error:
            raise CompileError(f"the code for the CPU could not be linked: {error}") from None
