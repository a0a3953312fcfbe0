"""Tell a person at a terminal why a first run stands still."""

import sys
from typing import Any


def announce() -> None:
    if not sys.stderr.isatty():
        return
    from numba.core import event

    class Notice(event.Listener):
        told = False

        def on_start(self, _: Any) -> None:
            if not self.told:
                self.told = True
                print("Compiling for this machine. Later runs skip this wait.", file=sys.stderr)

        def on_end(self, _: Any) -> None:
            """There is nothing to add."""

    event.register("numba:compile", Notice())
