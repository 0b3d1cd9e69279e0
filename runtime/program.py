"""`load`, and the programs and kernels that it gives."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, Self, cast

import numpy as np

from ..frontend.cuda.options import DEFAULT_ARCH
from ..frontend.source import Source
from ..support.forks import compiling, new_lock
from ..support.names import NoSuchName, matching_symbols, plain_name, resolve_kernel_name
from .allocations import as_list
from .arguments import NEEDS_COOPERATION, Launch, check_launch, check_sizes, with_cooperation
from .checks import CheckOptions, check_options
from .compilation import Compilation, with_dialects
from .cpu.paths import CpuPath
from .description import CONSTRUCT, DESTRUCT, LOADER_KERNELS, Signature
from .device import Device, Outcome
from .errors import DeviceError, KernelFault, LaunchError
from .options import bound_values, check_type, cuda_options
from .packing import KernelParameter, Unpacker
from .variables import Globals
from .variants import Variant

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

    from .cpu.relaunch import Relaunch
    from .profile.counts import Profile
    from .profile.estimate import Estimate
    from .profile.gpus import Gpu
    from .profile.report import Report
    from .profile.samples import Part

Dimensions = int | Sequence[int]
"""The size of a grid or a block: an integer for x alone, or up to three for x, y and z."""
_NOTHING = ()


@compiling()
def load(
    source: str | os.PathLike[str] | ModuleOp,
    *,
    passes: str | ModulePass | Sequence[str | ModulePass] = (),
    device: str = "cpu",
    check: bool | Literal["strict"] | CheckOptions = False,
    vectorise: bool = True,
    profile: bool = False,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    defines: Mapping[str, object] | Sequence[str] = (),
    dialects: Sequence[Dialect | str | os.PathLike[str]] = (),
    insert_after: Mapping[str, str | ModulePass | Sequence[str | ModulePass]] | None = None,
) -> Program:
    """Reads a file, source text or module, and runs `passes` on it. A module is not changed.

    Args:
        passes: A pipeline as `-p` takes it, or a list of such strings and of pass objects.
        device: `"cpu"` or `"cuda"`.
        check: Whether each launch looks for races, bad accesses and misplaced barriers. It raises
            the first fault. `"strict"` is short for `CheckOptions(strict=True)`.
        vectorise: If false, every kernel takes the general path on the CPU.
        profile: Whether each launch counts what it does, for `Kernel.profile`.
        include_dirs: Where CUDA's `#include` looks.
        defines: CUDA's macros, as `{"TILE": 16, "FAST": None}` or `["TILE=16", "FAST"]`.
        dialects: Further dialects that the IR may use, each an xDSL `Dialect` or an IRDL file.
        insert_after: Passes to run between the steps of lowering, by the name of the step that
            they follow, as in `{"cpu-fission": MyPass()}`.

    Raises:
        CompileError: The input is wrong or unsupported, or holds no kernel.
        DeviceError: The device is not there.
        LaunchError: An option has the wrong type.
    """
    if not isinstance(cast(object, device), str) or device not in ("cpu", "cuda"):
        raise DeviceError(f"the device is 'cpu' or 'cuda', not {device!r}")
    checks = check_options(check)
    if check and device != "cpu":
        raise DeviceError("a checked run needs device='cpu'")
    check_type("vectorise", vectorise, int | np.bool_ | np.integer | None, "True or False")
    check_type("profile", profile, int | np.bool_ | np.integer | None, "True or False")
    if profile and device != "cpu":
        raise DeviceError("a profile needs device='cpu'")
    if insert_after is not None:
        from ..lowering.steps import Inserted
        from .compiler import pipelines_for

        Inserted(insert_after).check_places(*pipelines_for(device, bool(check), bool(vectorise)))

    if device == "cpu":
        from .cpu.device import CpuDevice

        options = cuda_options(include_dirs, defines, DEFAULT_ARCH, checks)
        text = Source.of(source) if isinstance(source, str | os.PathLike) else None
        given = with_dialects(text or source, dialects)
        compilation = Compilation(given, passes, options, "cpu", insert_after)
        if text is not None:  # With dialects, the compilation has only the module.
            compilation.sources.add(text)
        if profile:
            compilation.sources.keep_named_files()
        return Program(compilation, CpuDevice(compilation, vectorise, checks), bool(profile))
    from .cuda.device import CudaDevice, architecture_of
    from .cuda.driver import Driver

    driver = Driver()
    options = cuda_options(include_dirs, defines, architecture_of(driver))
    compilation = Compilation(with_dialects(source, dialects), passes, options, "ptx", insert_after)
    return Program(compilation, CudaDevice(compilation, driver))


class Program(Mapping[str, "Kernel"]):
    """The kernels of a module, by name. Get one from `load`.

    A C++ kernel answers to its plain name where that is unique, and `program["k<float, 8>"]`
    selects or instantiates a template. As a context manager, it closes itself.

    Attributes:
        globals: Reads and writes the variables in global and constant memory.
    """

    def __init__(self, compilation: Compilation, device: Device, is_profiled: bool = False):
        self._is_profiled = is_profiled
        self._compilation = compilation
        self._device = device
        self._lock = new_lock()
        self._state = "loaded"
        self._kernels: dict[str, Kernel] = {}
        self._timeout: float | None = None  # For launches that give none. Comparing sets it.
        self.globals = Globals(lambda: compilation.description.variables, self._started_device)

    @property
    def counters(self) -> dict[str, int]:
        """What the counters that passes have added hold now, by their labels."""
        variables = self._compilation.description.variables.values()
        return {
            variable.counter: int(self.globals[variable.source_name].sum())
            for variable in variables
            if variable.counter is not None
        }

    @property
    def faults(self) -> list[KernelFault]:
        """Each distinct fault that its launches have gone on after, with `keep_going`."""
        return self._device.log.faults

    def __repr__(self) -> str:
        return f"<Program with {', '.join(map(plain_name, self)) or 'kernel templates'}>"

    def _repr_html_(self) -> str:
        from .notebook import as_html

        return as_html(self._compilation.module())

    def __iter__(self) -> Iterator[str]:
        return (
            name for name in self._compilation.description.kernels if name not in LOADER_KERNELS
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        return name in self._compilation.instances or len(matching_symbols(name, list(self))) == 1

    def __getitem__(self, name: str) -> Kernel:
        if not isinstance(cast(object, name), str):
            raise NoSuchName(f"a kernel's name is a string, not {name!r}")
        return self._kernels.get(name) or self._find(name)

    def _find(self, name: str) -> Kernel:
        compilation = self._compilation
        with self._lock:
            is_new = name not in compilation.instances and not matching_symbols(name, list(self))
            if is_new and name.endswith(">") and compilation.has_templates:
                compilation.instantiate(name)
        symbol = compilation.instances.get(name, name)
        if symbol not in compilation.description.kernels:
            symbol = resolve_kernel_name(name, list(self))
        kernel = self._kernels.get(symbol) or Kernel(self, compilation.signature(symbol))
        return self._kernels.setdefault(symbol, kernel)

    def close(self) -> None:
        """Runs the destructors, if the constructors have run, and frees the code.

        On a GPU that has failed, or that still runs a kernel after its timeout, none is run.
        """
        with self._lock:
            state, self._state = self._state, "closed"
            for kernel in self._kernels.values():
                kernel._latest = None  # pyright: ignore[reportPrivateUsage]
            try:
                if state == "started" and self._has_destructors and self._device.can_run():
                    self._run_once(DESTRUCT)
            finally:
                if state != "closed":
                    self._device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _has_destructors(self) -> bool:
        return DESTRUCT in self._compilation.description.kernels

    def _run_once(self, name: str) -> None:
        if name in self._compilation.description.kernels:
            signature = self._compilation.signature(name)
            one = (1, 1, 1)
            self._device.launch(Variant(name), Launch(signature, one, one, 0, (), None))

    def _started_device(self) -> Device:
        if self._state == "started":
            return self._device
        with self._lock:
            if self._state == "loaded":
                self._state = "unusable after a failure in its constructors"
                self._run_once(CONSTRUCT)
                self._state = "started"
            if self._state != "started":
                raise LaunchError(f"the program is {self._state}")
        return self._device


class Kernel:
    """One kernel of a program. Its code is built at its first launch.

    Attributes:
        path: How its latest launch on the CPU ran, and why. It is None until one has ended well.
        seconds: How long that launch ran, without compiling and without copies to and from a GPU.
        profile: What that launch did, if the program was loaded with `profile=True`.
    """

    def __init__(self, program: Program, signature: Signature):
        self._program = program
        self._signature = signature
        self._plain = Variant(signature.name, (), program._is_profiled)  # pyright: ignore[reportPrivateUsage]
        self._unpacker = Unpacker(signature)
        self._latest: Relaunch | None = None
        self.profile: Profile | None = None
        self.path: CpuPath | None = None
        self.seconds: float | None = None

    @property
    def name(self) -> str:
        """Its symbol, which for a C++ kernel is the mangled name."""
        return self._signature.name

    @property
    def parameters(self) -> tuple[KernelParameter, ...]:
        """Those for which a launch gives arguments."""
        return self._unpacker.parameters

    def __repr__(self) -> str:
        parameters = ", ".join(f"{p.name}: {p.type}" for p in self._signature.given)
        return f"<Kernel {self.name}({parameters})>"

    def launch(
        self,
        grid: Dimensions,
        block: Dimensions,
        *arguments: object,
        shared_bytes: int = 0,
        timeout: float | None = None,
        bind: Iterable[int | str] = (),
        memory: Iterable[object] = (),
        cooperative: bool | None = None,
    ) -> None:
        """Runs the kernel, and returns when it has ended.

        Args:
            grid: The number of blocks, as an integer or as one to three of them.
            block: The number of threads in a block, likewise.
            arguments: An array is a pointer or a memref, and is changed in place. An integer in
                a pointer's place is a raw address. A structured NumPy scalar is a struct.
            shared_bytes: The size of the dynamic shared memory.
            timeout: In seconds.
            bind: The positions or names of the numbers to build into the code. Each set of
                values is compiled once.
            memory: What the kernel may reach through raw addresses: arrays, or pairs of an
                address and a size in bytes. A checked run needs it, and any run then keeps the
                read-only arrays among them unchanged.
            cooperative: Whether all blocks run at once, so that each may wait for any other. By
                default they do if the kernel uses `this_grid()` of cooperative groups.

        Raises:
            LaunchError: The sizes or arguments do not fit the kernel.
            CompileError: The kernel uses what the device does not have.
            KernelFault: The kernel failed, wrote to a read-only array, or ran out of time.
        """
        program, sizes = self._program, (grid, block, shared_bytes)
        if timeout is None:
            timeout = program._timeout  # pyright: ignore[reportPrivateUsage]
        is_plain = bind is memory is _NOTHING and timeout is cooperative is None
        latest = self._latest if is_plain and program._state == "started" else None  # pyright: ignore[reportPrivateUsage]
        if latest is not None and (packed := latest.pack(sizes, arguments)) is not None:
            try:
                self.seconds, self.path = latest.dispatch.run(packed, arguments), latest.path
            except KernelFault as fault:
                fault.kernel = self.name
                raise
            return
        most = program._device.most_shared_bytes  # pyright: ignore[reportPrivateUsage]
        launch = check_launch(self._signature, grid, block, arguments, shared_bytes, timeout, most)
        variant = self._plain
        if not isinstance(bind, tuple) or bind:
            variant = variant._replace(bound=bound_values(launch, bind))
        keep = self._run(variant, launch, memory, cooperative).keep
        if is_plain and keep and not self._signature.syncs_grid:
            self._latest = keep(sizes, arguments)

    def launch_raw(
        self,
        grid: Dimensions,
        block: Dimensions,
        data: bytes,
        *,
        shared_bytes: int = 0,
        timeout: float | None = None,
        memory: Iterable[object] = (),
        cooperative: bool | None = None,
    ) -> None:
        """As `launch`, with the arguments as CUDA packs them. Each pointer is a raw address.

        Args:
            data: Each argument's bytes, at the offset that `parameters` gives.
        """
        if type(data) is not bytes:
            check_type("data", data, bytes | bytearray | memoryview, "the arguments' bytes")
            data = bytes(data)
        self._launch_sized(
            self._sized(grid, block, shared_bytes, timeout), data, memory, cooperative
        )

    def _launch_sized(
        self, sized: Launch, data: bytes, memory: Iterable[object], cooperative: bool | None
    ) -> None:
        arguments, is_in_words = self._unpacker.unpack(data), self._unpacker.gives_words
        arguments += sized.arguments
        launch = Launch(*sized[:4], arguments, sized.timeout, (), None, False, is_in_words)
        self._run(self._plain, launch, memory, cooperative)

    def compile(self, grid: Dimensions, block: Dimensions, *, shared_bytes: int = 0) -> None:
        """Builds the code for a launch of these sizes without running it, as a first launch would.

        Raises:
            LaunchError: The sizes do not fit the kernel.
            CompileError: The kernel uses what the device does not have.
        """
        device = self._program._started_device()  # pyright: ignore[reportPrivateUsage]
        device.prepare(self._plain, self._sized(grid, block, shared_bytes, None))

    def _sized(
        self, grid: object, block: object, shared_bytes: int, timeout: float | None
    ) -> Launch:
        program = self._program
        if timeout is None:
            timeout = program._timeout  # pyright: ignore[reportPrivateUsage]
        most = program._device.most_shared_bytes  # pyright: ignore[reportPrivateUsage]
        return check_sizes(self._signature, grid, block, shared_bytes, timeout, most)

    def _run(
        self, variant: Variant, launch: Launch, memory: Iterable[object], cooperative: bool | None
    ) -> Outcome:
        if not isinstance(memory, tuple) or memory:
            launch = launch._replace(memory=as_list(memory))
        syncs_grid = self._signature.syncs_grid
        if cooperative or syncs_grid:
            launch = with_cooperation(launch, cooperative)
        device = self._program._started_device()  # pyright: ignore[reportPrivateUsage]
        try:
            outcome = device.launch(variant, launch)
        except KernelFault as fault:
            fault.kernel = self.name
            if syncs_grid and fault.kind == "trap" and not launch.is_cooperative:
                fault.message += NEEDS_COOPERATION
            raise
        self.seconds, self.path, recorded, _ = outcome
        if recorded is not None:
            from .profile.samples import whole

            self.profile = self._profile(variant, launch, whole(launch.grid, recorded))
        return outcome

    def estimate(
        self,
        grid: Dimensions,
        block: Dimensions,
        *arguments: object,
        gpu: str | Gpu = "a100",
        shared_bytes: int = 0,
        timeout: float | None = None,
        bind: Iterable[int | str] = (),
        memory: Iterable[object] = (),
    ) -> Estimate:
        """Estimates how long a launch would take on a GPU, from a sample of its blocks.

        It needs ptxas but no GPU, and leaves all arguments and variables as they were. It takes
        what `launch` takes.

        Args:
            gpu: A name in `GPUS`, or a `Gpu`.
            timeout: For the run of the sample, in seconds.
            memory: What the kernel may write through raw addresses, so that it can be put back.

        Raises:
            LaunchError: The sizes or arguments do not fit the kernel, or that GPU.
            DeviceError: The GPU is not known, ptxas is missing, or the program is not on the CPU.
            CompileError: The kernel uses what the CPU or that GPU does not have.
            KernelFault: A block of the sample failed, or ran out of time.
        """
        from .cpu.device import CpuDevice
        from .profile.estimate import Estimate, check_ptxas
        from .profile.gpus import find_gpu
        from .profile.occupancy import check_shared_memory

        gpu, device = find_gpu(gpu), self._program._started_device()  # pyright: ignore[reportPrivateUsage]
        if not isinstance(device, CpuDevice):
            raise DeviceError("an estimate needs device='cpu'")
        check_ptxas()
        signature, most = self._signature, device.most_shared_bytes
        launch = check_launch(signature, grid, block, arguments, shared_bytes, timeout, most)
        check_shared_memory(plain_name(self.name), gpu, launch.shared_bytes)
        if signature.syncs_grid:
            raise LaunchError(
                f"{self.name}: its blocks wait for each other, so a sample of them cannot run; "
                "load it with profile=True, and make an Estimate of the launch's profile"
            )
        launch = launch._replace(memory=as_list(memory))
        variant = Variant(self.name, bound_values(launch, bind), is_profiled=True)
        return Estimate(self._profile(variant, launch, device.sample(variant, launch)), gpu)

    def _profile(self, variant: Variant, launch: Launch, parts: Sequence[Part]) -> Profile:
        from .profile.counts import Counted, Profile

        compilation = self._program._compilation  # pyright: ignore[reportPrivateUsage]
        machine_code = partial(compilation.machine_code, variant)
        counted = Counted(parts, launch.shared_bytes, machine_code, compilation.sources, _report)
        return Profile(plain_name(self.name), launch.grid, launch.block, counted)


def _report(profile: Profile) -> Report:
    from .profile.report import Report

    return Report(profile)
