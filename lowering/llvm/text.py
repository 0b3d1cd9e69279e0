"""Prints a module of the llvm dialect as LLVM's text. It only prints."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects import llvm as more
from ...dialects import markers
from ...ir.branches import case_values, edges, terminator
from ...ir.builder import predicate
from ...ir.location import error_at
from .debug_lines import Metadata
from .syntax import constant_text, global_name, quoted, type_text

_BINARY = "add sub mul udiv sdiv urem srem and or xor shl lshr ashr fadd fsub fmul fdiv frem"
_CASTS = (
    "trunc zext sext fptrunc fpext fptosi fptoui sitofp uitofp "
    "bitcast addrspacecast inttoptr ptrtoint"
)
_LISTED = "select fneg freeze insertelement extractelement"
_INTRINSIC = "llvm.intr."
_PLAIN_CONSTANTS = {
    "llvm.mlir.zero": "zeroinitializer",
    "llvm.mlir.undef": "undef",
    "llvm.mlir.poison": "poison",
}
_LOOP_HINTS = {
    markers.UNROLL_FULLY: ("loop.unroll.full",),
    markers.UNROLL_IF_FEW: ("loop.unroll.enable", "loop.unroll.runtime.disable"),
    # Without this one, LLVM marks the unrolled loop `nounroll`.
    markers.UNROLL_COUNT: ("loop.unroll.followup_all",),
    markers.ONLY_PTXAS_UNROLLS: ("loop.disable_nonforced",),
    markers.NO_UNROLL: ("loop.unroll.disable",),
    markers.NO_HOISTING: ("licm.disable",),
}
_ORDERINGS = {value: name for name, value in more.ORDERINGS.items()}
_ATOMIC_OPERATIONS = {value: name for name, value in more.ATOMIC_OPERATIONS.items()}

_Spelling = Callable[["_FunctionPrinter", Any], str]
_SPELLINGS: dict[str, _Spelling] = {}


def _spells(names: str) -> Callable[[_Spelling], _Spelling]:
    def register(spelling: _Spelling) -> _Spelling:
        _SPELLINGS.update({f"llvm.{name}": spelling for name in names.split()})
        return spelling

    return register


def print_llvm(module: ModuleOp, lines: bool = False) -> str:
    """With `lines`, functions from PTX with line information get debug locations."""
    metadata, out, kept = Metadata(), list[str](), list[str]()
    annotations: list[str] = []
    for line in cast(Iterable[StringAttr], module.attributes.get(markers.MODULE_ASM, ())):
        out.append(f"module asm {quoted(line.data)}")
    for op in module.ops:
        try:
            if isinstance(op, llvm.FuncOp):
                out += _FunctionPrinter(metadata).function(op, lines)
            elif isinstance(op, llvm.GlobalOp):
                out.append(_variable(op, _FunctionPrinter(metadata)))
                pointer = (
                    f"ptr addrspace({op.addr_space.value.data}) {global_name(op.sym_name.data)}"
                )
                if markers.EXTERNALLY_INITIALIZED in op.attributes:
                    kept.append(f"ptr addrspacecast ({pointer} to ptr)")
                if markers.NVVM_MANAGED in op.attributes:
                    annotations.append(metadata.node(f'!{{{pointer}, !"managed", i32 1}}'))
            else:
                raise VerifyException(
                    "only functions and variables of the llvm dialect can stand here"
                )
        except VerifyException as error:
            raise error_at(op, f"{op.name}: {error}") from None
    if annotations:
        out.append(f"!nvvm.annotations = !{{{', '.join(annotations)}}}")
    if kept:
        used = f"[{len(kept)} x ptr] [{', '.join(kept)}]"
        out.append(f'@llvm.used = appending global {used}, section "llvm.metadata"')
    return "\n".join((*out, *metadata.lines(), ""))


def _opcode(op: Operation) -> str:
    return op.name.removeprefix("llvm.")


def _number(op: Operation, name: str) -> int:
    value = op.get_attr_or_prop(name)
    return value.value.data if isinstance(value, IntegerAttr) else 0


def _linkage(op: llvm.FuncOp | llvm.GlobalOp) -> str:
    return "" if (linkage := op.linkage.linkage.data) == "external" else f"{linkage} "


def _variable(op: llvm.GlobalOp, printer: "_FunctionPrinter") -> str:
    if op.body.first_block is not None:
        value = printer.constant_expression(terminator(op.body.block).operands[0])
    else:
        value = "" if op.value is None else constant_text(op.value, op.global_type)
    words = [f"{_linkage(op) if value else 'external '}addrspace({op.addr_space.value.data})"]
    if markers.EXTERNALLY_INITIALIZED in op.attributes:
        words.append("externally_initialized")
    words.append("constant" if op.constant else "global")
    typed = [type_text(op.global_type), value]
    words += [f"<{part}>" for part in typed] if markers.PACKED in op.attributes else typed
    alignment = f", align {op.alignment.value.data}" if op.alignment else ""
    return f"{global_name(op.sym_name.data)} = {' '.join(words).rstrip()}{alignment}"


def _parameter_attributes(attributes: Mapping[str, Attribute]) -> str:
    words: list[str] = []
    for name, value in attributes.items():
        if name == "llvm.byval":
            words.append(f"byval({type_text(value)})")
        elif name.startswith("llvm."):
            words.append(name.removeprefix("llvm."))
            if isinstance(value, IntegerAttr):
                words.append(str(value.value.data))
        else:
            words.append(quoted(name))
    return "".join(f" {word}" for word in words)


def _function_attribute(attribute: Attribute) -> str:
    if isinstance(attribute, StringAttr):
        return attribute.data
    return "=".join(quoted(part.data) for part in cast(ArrayAttr[StringAttr], attribute))


class _FunctionPrinter:
    def __init__(self, metadata: Metadata):
        self._metadata = metadata
        self._names: dict[SSAValue, str] = {}
        self._labels: dict[Block, str] = {}
        self._targets: list[str] = []
        self._loop_ids: dict[tuple[str, ...], str] = {}

    def name(self, value: SSAValue) -> str:
        """A constant stands for itself."""
        if value not in self._names:
            owner = value.owner
            constant = _constant(owner) if isinstance(owner, Operation) else None
            self._names[value] = constant or f"%v{len(self._names)}"
        return self._names[value]

    def typed(self, value: SSAValue) -> str:
        return f"{type_text(value.type)} {self.name(value)}"

    def listed(self, values: Iterable[SSAValue]) -> str:
        return ", ".join(map(self.typed, values))

    def constant_expression(self, value: SSAValue) -> str:
        op = value.owner
        assert isinstance(op, Operation)
        if text := _constant(op):
            return text
        fields: dict[int, SSAValue] = {}
        while isinstance(op, llvm.InsertValueOp):
            fields.setdefault(op.position.get_values()[0], op.value)
            op = op.container.owner
        if fields:
            return "{" + ", ".join(self._typed_expression(fields[n]) for n in sorted(fields)) + "}"
        assert isinstance(op, Operation)
        operands = ", ".join(map(self._typed_expression, op.operands))
        if isinstance(op, more.GEPOp):
            return f"getelementptr ({type_text(op.elem_type)}, {operands})"
        return f"{_opcode(op)} ({operands} to {type_text(value.type)})"

    def _typed_expression(self, value: SSAValue) -> str:
        return f"{type_text(value.type)} {self.constant_expression(value)}"

    def function(self, op: llvm.FuncOp, lines: bool) -> list[str]:
        entry, signature = op.body.first_block, op.function_type
        parameters = [type_text(of) for of in signature.inputs]
        for index, attributes in enumerate(op.arg_attrs or ()):
            parameters[index] += _parameter_attributes(attributes.data)
        for argument in entry.args if entry else ():
            parameters[argument.index] += f" {self.name(argument)}"
        convention = "ptx_kernel " if markers.NVVM_KERNEL in op.attributes else ""
        head = f"{convention}{type_text(signature.output)} {global_name(op.sym_name.data)}"
        # xDSL's parser files these properties under the attributes.
        passthrough = cast(Iterable[Attribute], op.get_attr_or_prop("passthrough") or ())
        words = [
            f"{head}({', '.join(parameters)})",
            *map(_function_attribute, passthrough),
        ]
        if op.get_attr_or_prop("no_inline") is not None:
            words.append("noinline")
        if entry is None:
            return [f"declare {' '.join(words)}"]
        scope = self._metadata.subprogram(op, op.sym_name.data) if lines else None
        words += [f"!dbg {scope}"] if scope else []
        return [f"define {_linkage(op)}{' '.join(words)} {{", *self._body(op, scope), "}"]

    def _body(self, function: llvm.FuncOp, scope: str | None) -> list[str]:
        self._labels = {block: f"b{index}" for index, block in enumerate(function.body.blocks)}
        # A phi tells its values apart by block, so a repeated edge with arguments gets its own.
        incoming: dict[Block, list[tuple[str, Sequence[SSAValue]]]] = defaultdict(list)
        targets: dict[Block, list[str]] = {}
        detours: list[str] = []
        for block, label in self._labels.items():
            targets[block] = []
            for index, (target, arguments) in enumerate(edges(terminator(block))):
                source, first_step = label, self._labels[target]
                if arguments and first_step in targets[block]:
                    source = first_step = f"{label}.{index}"
                    detours += [f"{source}:", f"  br label %{self._labels[target]}"]
                targets[block].append(first_step)
                incoming[target].append((source, arguments))
        out: list[str] = []
        for block, label in self._labels.items():
            out.append(f"{label}:")
            for argument in block.args if block.prev_block else ():
                pairs = (
                    f"[{self.name(values[argument.index])}, %{source}]"
                    for source, values in incoming[block]
                )
                out.append(
                    f"  {self.name(argument)} = phi {type_text(argument.type)} {', '.join(pairs)}"
                )
            self._targets = [f"label %{target}" for target in targets[block]]
            for op in block.ops:
                if (instruction := self._instruction(op)) is not None:
                    line = f", !dbg {self._metadata.line(op, scope)}" if scope else ""
                    out.append(f"  {instruction}{line}")
        return out + detours

    def _instruction(self, op: Operation) -> str | None:
        """None for a constant, which is written where it is used."""
        spelling = _SPELLINGS.get(op.name)
        if spelling is None and op.name.startswith(_INTRINSIC):
            spelling = _FunctionPrinter._call
        if spelling is not None:
            result = f"{self.name(op.results[0])} = " if op.results else ""
            return result + spelling(self, op)
        if not op.results or self.name(op.results[0]).startswith("%"):
            raise error_at(op, f"{op.name} is not supported")
        return None

    def _flags(self, op: Operation) -> str:
        flags = op.properties.get("fastmathFlags")
        words = (
            sorted(flag.value for flag in flags.data)
            if isinstance(flags, llvm.FastMathAttr)
            else []
        )
        overflow = _number(op, "overflowFlags") if "overflowFlags" in op.properties else 0
        words += [word for bit, word in ((1, "nsw"), (2, "nuw")) if overflow & bit]
        return "".join(f" {word}" for word in words)

    @_spells(_BINARY)
    def _binary(self, op: Operation) -> str:
        left, right = op.operands
        return f"{_opcode(op)}{self._flags(op)} {self.typed(left)}, {self.name(right)}"

    @_spells("icmp fcmp")
    def _comparison(self, op: Operation) -> str:
        left, right = op.operands
        return (
            f"{_opcode(op)}{self._flags(op)} {predicate(op)} {self.typed(left)}, {self.name(right)}"
        )

    @_spells(_CASTS)
    def _cast(self, op: Operation) -> str:
        return f"{_opcode(op)} {self.listed(op.operands)} to {type_text(op.results[0].type)}"

    @_spells(_LISTED)
    def _plain(self, op: Operation) -> str:
        return f"{_opcode(op)}{self._flags(op)} {self.listed(op.operands)}"

    @_spells("insertvalue extractvalue")
    def _aggregate(self, op: llvm.InsertValueOp | llvm.ExtractValueOp) -> str:
        indices = ", ".join(map(str, op.position.get_values()))
        return f"{_opcode(op)} {self.listed(op.operands)}, {indices}"

    @_spells("shufflevector")
    def _shuffle(self, op: llvm.ShuffleVectorOp) -> str:
        lanes = [f"i32 {lane if lane >= 0 else 'poison'}" for lane in op.mask.get_values()]
        return (
            f"shufflevector {self.listed(op.operands)}, <{len(lanes)} x i32> <{', '.join(lanes)}>"
        )

    @_spells("getelementptr")
    def _element_pointer(self, op: more.GEPOp) -> str:
        dynamic = iter(op.ssa_indices)
        indices = (
            self.typed(next(dynamic)) if index == llvm.GEP_USE_SSA_VAL else f"i32 {index}"
            for index in op.rawConstantIndices.get_values()
        )
        return (
            f"getelementptr {type_text(op.elem_type)}, {self.typed(op.ptr)}, {', '.join(indices)}"
        )

    @_spells("alloca")
    def _alloca(self, op: llvm.AllocaOp) -> str:
        return f"alloca {type_text(op.elem_type)}, {self.typed(op.size)}{self._alignment(op)}"

    def _alignment(self, op: Operation) -> str:
        return f", align {alignment}" if (alignment := _number(op, "alignment")) else ""

    @_spells("load store")
    def _access(self, op: Operation) -> str:
        ordering = _ORDERINGS.get(_number(op, "ordering"))
        words = [_opcode(op)]
        if ordering:
            words.append("atomic")
        if "volatile_" in op.properties:
            words.append("volatile")
        words += [f"{type_text(result.type)}," for result in op.results]
        words += [self.listed(op.operands), *([ordering] if ordering else [])]
        text = " ".join(words) + self._alignment(op)
        if "invariant" in op.properties:
            text += f", !invariant.load {self._metadata.node('!{}')}"
        if "nontemporal" in op.properties:
            text += f", !nontemporal {self._metadata.node('!{i32 1}')}"
        return text

    @_spells("atomicrmw")
    def _atomic(self, op: Operation) -> str:
        operation = _ATOMIC_OPERATIONS.get(_number(op, "bin_op"))
        ordering = _ORDERINGS.get(_number(op, "ordering"))
        return f"atomicrmw {operation} {self.listed(op.operands)} {ordering}"

    @_spells("cmpxchg")
    def _compare_exchange(self, op: Operation) -> str:
        success, failure = (
            _ORDERINGS.get(_number(op, f"{k}_ordering")) for k in ("success", "failure")
        )
        return f"cmpxchg {self.listed(op.operands)} {success} {failure}"

    @_spells("fence")
    def _fence(self, op: Operation) -> str:
        return f"fence {_ORDERINGS.get(_number(op, 'ordering'))}"

    @_spells("call call_intrinsic inline_asm")
    def _call(self, op: Operation) -> str:
        arguments = list(op.operands)
        attributes = ["convergent"] if markers.CONVERGENT in op.attributes else []
        if isinstance(op, llvm.InlineAsmOp):
            effects = "sideeffect " if op.has_side_effects else ""
            callee = f"asm {effects}{quoted(op.asm_string.data)}, {quoted(op.constraints.data)}"
            attributes += ["nounwind"] if effects else ["nounwind", "willreturn", "memory(none)"]
        elif isinstance(op, llvm.CallOp) and op.callee:
            callee = global_name(op.callee.root_reference.data)
        elif isinstance(op, llvm.CallOp):
            callee = self.name(arguments.pop(0))
        elif isinstance(op, llvm.CallIntrinsicOp):
            callee = global_name(op.intrin.data)  # LLVM declares it, for the types of the call.
        else:
            callee = global_name("llvm." + op.name.removeprefix(_INTRINSIC))
        result = type_text(op.results[0].type) if op.results else "void"
        if bound := _number(op, markers.UPPER_BOUND):
            result = f"range({result} 0, {bound}) {result}"
        return " ".join((f"call {result} {callee}({self.listed(arguments)})", *attributes))

    @_spells("br cond_br switch")
    def _branch(self, op: Operation) -> str:
        if isinstance(op, more.SwitchOp):
            flag, (default, *others) = op.operands[0], self._targets
            cases = zip(case_values(op), others, strict=True)
            table = " ".join(f"{type_text(flag.type)} {value}, {target}" for value, target in cases)
            text = f"switch {self.typed(flag)}, {default} [{table}]"
        else:
            condition = [self.typed(op.operands[0])] if isinstance(op, llvm.CondBrOp) else []
            text = f"br {', '.join((*condition, *self._targets))}"
        if (likely := op.attributes.get(markers.LIKELY)) is not None:
            weights = "i32 2000, i32 1" if likely else "i32 1, i32 2000"
            text += ", !prof " + self._metadata.node(f'!{{!"branch_weights", {weights}}}')
        asked = (_LOOP_HINTS[name] for name in _LOOP_HINTS if name in op.attributes)
        hints = tuple(f'!"llvm.{word}"' for words in asked for word in words)
        if count := _number(op, markers.UNROLL_COUNT):
            hints += (f'!"llvm.loop.unroll.count", i32 {count}',)
        if not hints:
            return text
        # The branches that close one loop must name one node, so loops with the same hints share.
        if hints not in self._loop_ids:
            nodes = ", ".join(self._metadata.node(f"!{{{hint}}}") for hint in hints)
            self._loop_ids[hints] = self._metadata.node(f"distinct !{{!self, {nodes}}}")
        return f"{text}, !llvm.loop {self._loop_ids[hints]}"

    @_spells("return")
    def _return(self, op: Operation) -> str:
        return f"ret {self.listed(op.operands) or 'void'}"

    @_spells("unreachable")
    def _unreachable(self, op: Operation) -> str:
        return "unreachable"


def _constant(op: Operation) -> str | None:
    """The text of an op that LLVM writes in the place of its uses."""
    if isinstance(op, llvm.ConstantOp):
        return constant_text(op.properties["value"], op.results[0].type)
    if isinstance(op, llvm.AddressOfOp):
        return global_name(op.global_name.root_reference.data)
    return _PLAIN_CONSTANTS.get(op.name)
