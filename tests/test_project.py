"""The layout's rule on imports, and the manual against the code."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.util import resolve_name

import pytest
from support import ROOT

from xptx.dialects.kernel import Kernel
from xptx.lowering.registry import PASSES

MAY_IMPORT = {
    "dialects": "",
    "analysis": "dialects",
    "transforms": "analysis dialects",
    "frontend": "analysis dialects",
    "lowering": "transforms analysis dialects",
    "runtime": "lowering frontend transforms analysis dialects",
    "tools": "runtime lowering frontend transforms analysis dialects",
}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_below_it(folder):
    imported = set()
    for path in (ROOT / folder).rglob("*.py"):
        package = ".".join(("xptx", *path.relative_to(ROOT).parent.parts))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                imported.add(resolve_name("." * node.level + (node.module or ""), package))
            elif isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
    assert {name.split(".")[1] for name in imported if name.startswith("xptx.")} <= {
        folder,
        *MAY_IMPORT[folder].split(),
    }


@pytest.mark.parametrize("folder", [folder for folder in MAY_IMPORT if folder != "tools"])
def test_each_public_name_exists(folder):
    names = {}
    exec(f"from xptx.{folder} import *", names)
    assert set(names) - {"__builtins__"} == set(import_module(f"xptx.{folder}").__all__)


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        path.parent.relative_to(ROOT).parts
        for folder in MAY_IMPORT
        for path in (ROOT / folder).rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(".".join(("xptx", *parts)) for parts in found)


def test_the_manual_names_every_op_and_pass():
    for page, names in (
        ("dialects.md", [op.name for op in Kernel.operations]),
        ("passes.md", PASSES),
    ):
        text = (ROOT / "docs" / page).read_text()
        assert [name for name in names if not re.search(rf"{re.escape(name)}\b", text)] == []


@pytest.mark.parametrize(
    "page", ["README.md", "docs/checks.md", "docs/pass-manager.md", "docs/vectorising.md"]
)
def test_the_python_in_the_manual_runs(page):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    assert "assert" in code
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.cuda_extra
def test_the_demo():
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "demo.py"], text=True)
    assert "matches NumPy" in output
