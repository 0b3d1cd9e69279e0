"""Finds the headers that CUDA source may include, without a preprocessor. It loads no xDSL.

It errs towards more: every `#include` counts, whatever condition it stands under, and so does each
place where the header is sought. The toolkit's own headers are left out.
"""

import hashlib
import os
import re
from pathlib import Path

from .cuda_options import CudaOptions, folder_of
from .source import Source

_INCLUDE = re.compile(
    rb"""(?: (?:\#|%:)(?:\s|/\*.*?\*/)*(?:include(?:_next)?|import|embed)\b
           | __has_include(?:_next)?\s*\( )
         \s* (?: "([^"\n]+)" | <([^>\n]+)> )?""",
    re.VERBOSE,
)
_CHANGING = re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__")
_SYSTEM_FOLDERS = ("/usr/local/include", "/usr/include")


def included_files(source: Source, options: CudaOptions) -> dict[str, str | None] | None:
    """The digest of each path that may be read, or None where there is no file.

    It gives None if files do not decide the result: a macro names a header, or the time is used.
    """
    here = str(folder_of(source))
    listed = (os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH"))
    others = [folder for value in listed for folder in value.split(os.pathsep) if folder]
    folders = [here, *options.include_dirs, *others, *_SYSTEM_FOLDERS]
    found: dict[str, str | None] = {}
    pending = [(here, "\n".join((source.text, *options.defines)).encode(errors="replace"))]
    while pending:
        own, text = pending.pop()
        text = re.sub(rb"\\\r?\n", b"", text)
        is_system = own != here and own.startswith(_SYSTEM_FOLDERS)
        if not is_system and _CHANGING.search(text):
            return None
        for match in _INCLUDE.finditer(text):
            if (name := match[1] or match[2]) is None:
                if is_system:
                    continue
                return None
            for folder in (own, *folders):
                path = os.path.join(folder, os.fsdecode(name))
                path = os.path.realpath(path) if "./" in path else path  # Or a cycle never ends.
                if path not in found:
                    content = _content(path)
                    found[path] = None if content is None else hashlib.sha256(content).hexdigest()
                    pending += [] if content is None else [(os.path.dirname(path), content)]
    return found


def _content(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else None
    except (OSError, ValueError):
        return None
