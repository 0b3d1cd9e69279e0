"""`xptx-opt`: reads a kernel, runs passes on it, and writes it in some form."""

import argparse
import dataclasses
import gc
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.universe import Universe
from xdsl.utils.arg_spec import parse_spec
from xdsl.utils.exceptions import (
    ArgSpecParseError,
    DiagnosticException,
    ParseError,
    ShrinkException,
)
from xdsl.xdsl_opt_main import xDSLOptMain

from ..analysis import verify
from ..frontend.cuda.options import DEFAULT_ARCH, CudaOptions
from ..frontend.mlir.module import parse_mlir
from ..frontend.reader import read_source
from ..frontend.source import LANGUAGES, Source
from ..ir.context import LOADED_DIALECTS, make_context
from ..ir.location import error_at
from ..lowering.nvptx import backend
from ..lowering.nvptx.architectures import Architecture
from ..lowering.steps import Inserted, watched_by
from ..support.errors import CompileError
from ..support.progress import step
from ..transforms.manager.pipeline import Pipeline
from ..transforms.manager.registry import from_spec, parse_pipeline
from .command import run_command, write_file
from .expected_errors import has_expectations, unmet_expectations
from .flags import add_shared_flags
from .frontends import CudaFrontend
from .pass_summaries import list_passes
from .plugins import load_files
from .steps import parse_insertions, print_pipeline
from .targets import LOWERING_TARGETS, CubinTarget, IrTarget, LoweringTarget, PtxTarget
from .universe import UNIVERSE
from .watching import Watcher

_SEPARATOR = "// -----"


class OptMain(xDSLOptMain):
    """xDSL's driver with its flags. Errors are located, and output is written only on success."""

    version_format = f"xptx {version('xptx')} on xdsl {{xdsl_version}}"

    def register_all_dialects(self) -> None:
        self._plugins = Universe.get_multiverse()
        self.ctx = make_context(self._plugins.all_dialects)

    def register_all_frontends(self) -> None:
        self.available_frontends.update({**self._plugins.all_frontends, **UNIVERSE.all_frontends})

    def register_all_passes(self) -> None:
        self.available_passes.update({**self._plugins.all_passes, **UNIVERSE.all_passes})

    def register_all_targets(self) -> None:
        own = {**UNIVERSE.all_targets, "cubin": lambda: CubinTarget, "mlir": lambda: IrTarget}
        self.available_targets.update({**self._plugins.all_targets, **own})

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        add_shared_flags(arg_parser)
        # xDSL's own help for this flag lists the name of every pass.
        arg_parser.conflict_handler = "resolve"
        arg_parser.add_argument_group("passes").add_argument(
            "-p", "--passes", default="", help="such as 'a,b{option=1}'; see --list-passes"
        )

    def setup_pipeline(self) -> None:
        self._loaded = load_files(self.args.load)
        self.available_passes.update(self._loaded)
        for name, dialect in LOADED_DIALECTS.items():
            if name not in self.ctx.registered_dialect_names:
                self.ctx.register_dialect(name, dialect)
        passes = parse_pipeline(self.args.passes, self.available_passes)
        self._pipeline = Pipeline(passes, self.ctx, not self.args.disable_verify)
        self._inserted = Inserted(parse_insertions(self.args, self.available_passes))
        self._watcher = Watcher(self.args)

    def run(self) -> None:
        if self.args.list_passes:
            print(list_passes(self._loaded))
            return
        target = self._lowering_target()
        if self.args.print_pipeline:
            self._print_pipeline(target)
            return
        if isinstance(target, PtxTarget):
            backend.start()
        sources = list(self._sources())
        if self.args.verify_diagnostics and any(map(has_expectations, sources)):
            outputs = self._process_expecting_errors(sources, target)
        else:
            outputs = [self._process_or_report(source, target) for source in sources]
        output = f"{_SEPARATOR}\n".encode().join(outputs)
        if self.args.output_file in (None, "-"):
            sys.stdout.flush()
            sys.stdout.buffer.write(output)
        else:
            write_file(self.args.output_file, output)
        if self.args.shrink:
            raise CompileError("no pass asked to shrink this input")

    def _process_or_report(self, source: Source, target: LoweringTarget | None) -> bytes:
        """In xDSL's way of testing diagnostics, the error is the output."""
        try:
            return self._process(source, target)
        except CompileError as error:
            if not (self.args.verify_diagnostics or self.args.parsing_diagnostics):
                raise
            return f"{error}\n".encode()

    def _process_expecting_errors(
        self, sources: Sequence[Source], target: LoweringTarget | None
    ) -> list[bytes]:
        """In MLIR's way, the errors must be those that the comments name."""
        outputs: list[bytes] = []
        problems: list[CompileError] = []
        for source in sources:
            try:
                output, error = self._process(source, target), None
            except CompileError as raised:
                output, error = b"", raised
            outputs.append(output)
            problems += unmet_expectations(source, error)
        if problems:
            for problem in problems[:-1]:
                print(problem, file=sys.stderr)
            raise problems[-1]
        return outputs

    def _lowering_target(self) -> LoweringTarget | None:
        """The target, unless it is one that writes the module as it is."""
        spec = parse_spec(self.args.target)
        if spec.name not in LOWERING_TARGETS:
            return None
        target = from_spec(LOWERING_TARGETS[spec.name], spec)
        if isinstance(target, PtxTarget) and target.arch is not None:
            Architecture.named(target.arch)
        return target

    def _print_pipeline(self, target: LoweringTarget | None) -> None:
        """What the target still has to run may depend on the file, and on the passes of `-p`."""
        module = ModuleOp([])
        if self.args.input_file is not None:
            read = partial(self._read, next(self._sources()), _architecture(target))
            self._pipeline.run(module := read(), read)
        print_pipeline(target.steps(module) if target else [], self._inserted)

    def _sources(self) -> Iterator[Source]:
        if self.args.input_file in (None, "-"):
            whole = Source.from_stream("<stdin>", sys.stdin.buffer)
        else:
            whole = Source.of(Path(self.args.input_file))
        line = 1
        for text in whole.text.split(_SEPARATOR) if self.args.split_input_file else (whole.text,):
            yield dataclasses.replace(whole, text=text, first_line=line)
            line += text.count("\n")

    def _read(self, source: Source, arch: str | None) -> ModuleOp:
        spec = parse_spec(self.args.frontend or source.language)
        if spec.name not in LANGUAGES:
            module = self.parse_chunk(BytesIO(source.text.encode()), spec.name)
            assert module is not None
            return module
        if spec.name == "mlir" and source.text.strip():
            module = parse_mlir(source, self.ctx, not self.args.no_implicit_module)
            self._verify(module)
            return module
        given = from_spec(CudaFrontend, spec) if spec.name == "cu" else CudaFrontend()
        options = CudaOptions.of(
            (*self.args.include_dirs, *given.include_dirs),
            (*self.args.defines, *given.defines),
            arch if arch and given.arch == DEFAULT_ARCH else given.arch,
        )
        return read_source(source, options, spec.name)

    def _verify(self, module: ModuleOp) -> None:
        if not self.args.disable_verify:
            verify(module)

    def _process(self, source: Source, target: LoweringTarget | None) -> bytes:
        read = partial(self._read, source, _architecture(target))
        with step(source.name):
            with step("reading"):
                module = read()
            self._watcher.run(self._pipeline, module, read)
            steps = target.steps(module) if target else ()
            self._inserted.check_places(steps)
            self._watcher.check_names([*self._pipeline.passes, *steps, *self._inserted.passes])
            with step(f"writing {self.args.target}"), watched_by(self._watcher):
                return self._write(module, target)

    def _write(self, module: ModuleOp, target: LoweringTarget | None) -> bytes:
        if self.args.target == "llvm":
            return self._write_with_xdsl_back_end(module)
        try:
            if target is not None:
                return target.write(module, self._inserted)
            return self.output_resulting_program(module).encode()
        except (ValueError, DiagnosticException, NotImplementedError) as error:
            raise error_at(module, f"-t {self.args.target}: {error}") from error

    def _write_with_xdsl_back_end(self, module: ModuleOp) -> bytes:
        try:
            return self.output_resulting_program(module).encode()
        except Exception as error:  # It raises whatever it runs into.
            advice = "-t llvm is xDSL's back end, for its own llvm dialect; use -t llvm-ir"
            raise error_at(module, f"{advice} ({type(error).__name__}: {error})") from None


def _architecture(target: LoweringTarget | None) -> str | None:
    return target.arch if isinstance(target, PtxTarget) else None


def main(arguments: Sequence[str] | None = None) -> int:
    def command() -> None:
        try:
            OptMain("Reads a GPU kernel, transforms it, and writes it.", arguments).run()
        except (ArgSpecParseError, ParseError) as error:
            raise CompileError(f"an option is malformed: {str(error).strip()}") from None
        except ShrinkException:
            print("Success, can shrink")

    if arguments is None:  # Collecting the imported classes would add a sixth to a short run.
        gc.freeze()
    return run_command("xptx-opt", command)


if __name__ == "__main__":
    sys.exit(main())
