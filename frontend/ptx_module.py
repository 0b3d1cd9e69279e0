"""Imports a PTX file: its symbols here, each function's body in `ptx_body.py`."""

import re
from collections.abc import Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, UnitAttr, i32
from xdsl.ir import Attribute, Operation, Region
from xdsl.utils.exceptions import VerifyException

from ..dialects import kernel, ptx
from ..dialects.errors import Position
from ..dialects.kernel.functions import BY_VALUE, NO_INLINE, UNTYPED, WEAK, set_launch_bound
from ..dialects.location import file_location
from .ptx_body import import_body
from .ptx_names import FileScope, passed_type
from .ptx_parser import parse_ptx
from .ptx_registers import Usage
from .ptx_syntax import Function, Variable
from .ptx_variables import import_variable
from .source import Source

_SIZES = {"reqntid": "block", "maxntid": "max_block", "reqnctapercluster": "cluster"}
_COUNTS = {
    "minnctapersm": "min_blocks",
    "maxnctapersm": "min_blocks",
    "maxnreg": "max_registers",
    "maxclusterrank": "max_cluster",
}


def import_ptx(source: Source) -> ModuleOp:
    file = FileScope(source, parse_ptx(source))
    module = ModuleOp([])
    module.location = file_location(Position(source.name, 1, 1))
    for target in file.syntax.targets:
        if re.fullmatch(r"sm_\d{2,3}[af]?", target):
            module.attributes[ptx.TARGET] = StringAttr(target)
    for declaration, name in file.symbols.items():
        try:
            if isinstance(declaration, Variable):
                op = import_variable(declaration, name, source, file.symbol_of)
                op.location = file.location(declaration.at)
            else:
                op = _import_function(declaration, file)
            if not isinstance(op, func.FuncOp):
                op.verify_()
        except VerifyException as error:
            raise source.error(declaration.at, str(error)) from None
        module.body.block.add_op(op)
    return module


def _import_function(function: Function, file: FileScope) -> Operation:
    usage = Usage(function)
    op = _entry(function, usage, file) if function.is_entry else _device_function(function, file)
    op.location = file.location(function.at, function.line)
    if function.body is not None:
        import_body(function, op, usage, file)
    return op


def _device_function(function: Function, file: FileScope) -> func.FuncOp:
    inputs = [passed_type(parameter) for parameter in function.signature.parameters]
    outputs = [passed_type(result) for result in function.signature.results]
    if function.body is None:
        return func.FuncOp(function.name, (inputs, outputs), Region(), "private")
    op = func.FuncOp(
        function.name, (inputs, outputs), visibility="private" if function.linkage is None else None
    )
    if function.linkage == "weak":
        op.attributes[WEAK] = UnitAttr()
    if "debug" not in file.syntax.targets:  # Its compiler has already chosen what to inline.
        op.attributes[NO_INLINE] = UnitAttr()
    return op


def _entry(function: Function, usage: Usage, file: FileScope) -> kernel.FuncOp:
    if function.body is None:
        raise file.source.error(function.at, f"the kernel '{function.name}' has no body")
    parameters = [_parameter(parameter, usage) for parameter in function.signature.parameters]
    entry = kernel.FuncOp(function.name, [parameter_type for parameter_type, _ in parameters])
    entry.set_parameter_attributes([attributes for _, attributes in parameters])
    for directive, numbers in function.directives.items():
        if directive not in _SIZES and directive not in _COUNTS:
            continue
        if not numbers or not all(0 < number < 2**31 for number in numbers):
            raise file.source.error(function.at, f"'.{directive}' needs numbers above 0")
        if directive in _SIZES:
            set_launch_bound(entry, _SIZES[directive], numbers)
        else:
            entry.attributes[_COUNTS[directive]] = IntegerAttr(numbers[0], i32)
    return entry


def _parameter(parameter: Variable, usage: Usage) -> tuple[Attribute, Mapping[str, Attribute]]:
    if not parameter.is_scalar or parameter.bits > 64:
        by_value = kernel.StructType(parameter.size, parameter.aligned_to)
        return kernel.pointer(kernel.Space.PARAM), {BY_VALUE: by_value}
    return usage.home_type(parameter), {UNTYPED: UnitAttr()} if parameter.type[0] == "b" else {}
