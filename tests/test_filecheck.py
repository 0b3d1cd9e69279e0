"""Runs each file under filecheck/ with lit."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("filecheck")
FILES = sorted(path for path in FOLDER.glob("*/*") if path.suffix in (".mlir", ".ptx", ".cu"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_with_lit(path, tmp_path):
    lit = Path(sysconfig.get_path("scripts"), "lit")
    done = subprocess.run([lit, "-v", f"-Doutput={tmp_path}", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
