"""Printing for people and for programs. Results go to standard output, progress to standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from advisor.domain.progress import Progress
from advisor.domain.tenant import printable

if TYPE_CHECKING:
    from rich.console import Console


def console() -> "Console":
    """Markup is off, so that a tenant named `[red]` stays text. Piped output is not wrapped."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 10_000)


def say(text: str = "", style: str | None = None) -> None:
    if style and sys.stdout.isatty():
        console().print(printable(text), style=style, soft_wrap=True)
    else:
        print(printable(text))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that starts with `>` aligns its column to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    titles = [header.removeprefix(">") for header in headers]
    if sys.stdout.isatty() and len(cells) <= 200:  # Rich wraps to the screen, at a millisecond a row
        from rich.table import Table

        table = Table(box=None, pad_edge=False, header_style="bold")
        for header, title in zip(headers, titles, strict=True):
            table.add_column(title, justify="right" if header != title else "left", overflow="fold")
        for row in cells:
            table.add_row(*row)
        console().print(table)
        return
    widths = [max(map(len, column)) for column in zip(titles, *cells, strict=True)]
    line = "  ".join(f"{{:{'>' if h.startswith('>') else '<'}{w}}}" for h, w in zip(headers, widths, strict=True))
    print("\n".join(line.format(*row).rstrip() for row in (titles, *cells)))


def print_json(value: object) -> None:
    """Dataclasses, enums and datetimes included. NaN and infinity become null."""
    from pydantic_core import to_json

    print(to_json(value, indent=2, inf_nan_mode="null").decode())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Draws a bar while the work lasts, if someone is watching."""
    if not sys.stderr.isatty():
        yield lambda label, done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda label, done: bar.update(task, description=escape(printable(label)), completed=done)
