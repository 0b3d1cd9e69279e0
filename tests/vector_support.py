"""What the tests of the vector path's faster forms share."""

import ctypes
import mmap
from unittest.mock import patch

import numpy as np

from xptx.lowering.cpu import host
from xptx.runtime import load

PAGE = mmap.PAGESIZE


def compiled(source, block):
    kernel = load(source)["k"]
    kernel.compile(1, block)
    return kernel


def before_a_hole(count, dtype):
    """An array after whose end no byte can be touched."""
    size = -(-int(count) * np.dtype(dtype).itemsize // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, size + PAGE), "u1")
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), PAGE, 0) == 0
    return memory[:size].view(dtype)[-count:]


def llvm_text(source, block):
    """What LLVM is given for the kernel `k`."""
    with patch.object(host, "compile_object", wraps=host.compile_object) as spy:
        compiled(source, block)
    return spy.call_args.args[0]
