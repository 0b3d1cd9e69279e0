"""The layout's rule on imports, the public names, and what the tools load."""

import ast
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.util import resolve_name

import pytest
from support import ROOT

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


@pytest.mark.parametrize("tool", ["opt", "run"])
def test_help_does_not_load_llvm(tool):
    command = [sys.executable, "-X", "importtime", "-m", f"xptx.tools.{tool}", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--list-passes" in done.stdout
    assert ("argparse" in done.stderr, "llvmlite" in done.stderr) == (True, False)
