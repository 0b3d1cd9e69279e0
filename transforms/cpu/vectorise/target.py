"""What the vector code is built for."""

from dataclasses import dataclass

REGISTERS = {128: 16, 256: 16, 512: 32}
"""How many vector registers a processor has, by their width."""


@dataclass(frozen=True)
class Target:
    """Attributes:
    register_bits: The width of the host's vector registers.
    lanes: The most lanes in a gang that need not be a warp. By default the pass chooses.
    grid_width: A limit to the number of blocks along x, which every launch must keep.
    has_avx512: Whether the code may use instructions that no other processor has.
    """

    register_bits: int = 256
    lanes: int | None = None
    grid_width: int | None = None
    has_avx512: bool = False
