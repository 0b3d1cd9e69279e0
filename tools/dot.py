"""Draws the control flow of each function for Graphviz, with loops, barriers and divergence."""

from collections import Counter

from xdsl.dialects.builtin import ModuleOp

from ..analysis import Loop, LoopForest, Uniformity
from ..analysis.flow import Stretch, following
from ..dialects import kernel
from ..dialects.location import position_of
from ..dialects.symbols import functions
from ..dialects.traits import has


def _quoted(text: str) -> str:
    escaped = "".join(c if c.isprintable() else " " for c in text).replace("\\", "\\\\")
    return '"' + escaped.replace('"', '\\"') + '"'


def _node(stretch: Stretch, uniformity: Uniformity) -> str:
    ops = [*stretch.ops, *filter(None, [stretch.branch])]
    lines = [position.line for op in ops if (position := position_of(op))]
    parts = [f"{len(stretch.ops)} ops"]
    if lines:
        parts.insert(
            0, f"lines {min(lines)}-{max(lines)}" if len(set(lines)) > 1 else f"line {lines[0]}"
        )
    waits = Counter(op.name for op in stretch.ops if has(op, kernel.Convergent))
    parts += [name + f" x{count}" * (count > 1) for name, count in waits.items()]
    parts += ["return"] * stretch.returns
    style = (
        ', style=filled, fillcolor="#ffe49c"' if any(has(op, kernel.Barrier) for op in ops) else ""
    )
    if uniformity.is_divergent(stretch):
        parts.append("divergent branch")
        style += ', color="#c62828", penwidth=2'
    label = "\\n".join(_quoted(part)[1:-1] for part in parts)
    return f'[label="{label}"{style}]'


def _function(function: kernel.Function, prefix: str) -> list[str]:
    uniformity = Uniformity(function)
    names = {
        stretch: f"{prefix}_{index}" for index, stretch in enumerate(uniformity.flow.stretches)
    }
    forest = LoopForest(uniformity.flow.entry, following)
    contents: dict[Loop[Stretch] | None, list[str]] = {loop: [] for loop in (None, *forest.loops)}
    for stretch, name in names.items():
        contents[forest.innermost.get(stretch)].append(f"{name} {_node(stretch, uniformity)};")
    for loop in reversed(forest.loops):
        label = "loop" if len(loop.headers) == 1 else "irreducible loop"
        head = f'subgraph cluster_{names[loop.headers[0]]} {{ label="{label}"; style=dashed;'
        contents[loop.parent] += [head, *contents[loop], "}"]
    edges = [
        f"{name} -> {names[target]};"
        for s, name in names.items()
        for target in dict.fromkeys(following(s))
    ]
    title = f"subgraph cluster_{prefix} {{ label={_quoted(function.sym_name.data)};"
    return [title, *contents[None], *edges, "}"]


def draw(module: ModuleOp) -> str:
    drawn = (
        line
        for n, function in enumerate(functions(module))
        for line in _function(function, f"f{n}")
    )
    style = 'graph [fontname="sans-serif"]; node [shape=box, fontname="sans-serif"];'
    return "\n".join(("digraph {", style, *drawn, "}", ""))
