"""Mends how xDSL 0.75 prints an `scf.execute_region` that has no results.

It leaves out every terminator, branches too, so the text has lost its control flow. The op cannot
be replaced as those in `llvm.py` are, because xDSL's passes know it by its class.
"""

from xdsl.dialects.scf import ExecuteRegionOp
from xdsl.printer import Printer


def _print(self: ExecuteRegionOp, printer: Printer) -> None:
    if self.outs:
        printer.print_string(" -> ")
        with printer.in_parens():
            printer.print_list(self.outs.types, printer.print_attribute)
    printer.print_string(" ")
    printer.print_region(self.region, print_entry_block_args=False)
    printer.print_op_attributes(self.attributes)


def print_terminators() -> None:
    ExecuteRegionOp.print = _print
