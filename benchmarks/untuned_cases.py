"""The launch and the expected result of each kernel in cpu_kernels/untuned.cu."""

from collections.abc import Callable

import numpy as np
from cpu_cases import SOURCE, Case

UNTUNED_SOURCE = SOURCE.with_name("untuned.cu")

UNTUNED: dict[str, Callable[[np.random.Generator], Case]] = {}
