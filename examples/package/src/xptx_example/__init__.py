"""Every xDSL tool imports this, so a pass is only loaded once it is named."""

from xdsl.universe import Universe


def _divide_by_shifting():
    from .shifts import DivideByShifting

    return DivideByShifting


UNIVERSE = Universe(all_passes={"divide-by-shifting": _divide_by_shifting})
