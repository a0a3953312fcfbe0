"""Terminal output through Rich. What users wrote is shown as text, never read as markup."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from monitor.cli.text import plain

T_co = TypeVar("T_co", covariant=True)


class Measured(Protocol[T_co]):
    @property
    def progress(self) -> float | None: ...

    def __iter__(self) -> Iterator[T_co]: ...


def progress(batches: Measured[T_co], label: str) -> Iterator[T_co]:
    """Iterate, with a progress bar if standard error is a terminal."""
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(label, total=None)
        for batch in batches:
            yield batch
            if (share := batches.progress) is not None:
                bar.update(task, total=1, completed=share)


def show_section(title: str, lines: Iterable[str]) -> None:
    console = _console()
    console.print(Text(plain(title), style="bold"), soft_wrap=True)
    for line in lines:
        if console.is_terminal:
            console.print(Padding(Text(plain(line)), (0, 0, 0, 2), expand=False))
        else:
            console.print(Text(f"  {plain(line)}"), soft_wrap=True)
    console.print()


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: range) -> None:
    """Print a table. The columns in `numbers` are aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        justify = "right" if column in numbers else "left"
        table.add_column(Text(heading), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = _console()
    console.print(table)
    console.print()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _console() -> Console:
    # Output for a file or another program is not folded to a terminal's width.
    return Console(width=None if sys.stdout.isatty() else 240)
