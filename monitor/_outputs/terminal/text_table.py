"""A table for the terminal."""

import io

from rich import box
from rich.console import Console
from rich.table import Table

from monitor._base.logs import printable


def table_text(headings: list[str], rows: list[list[str]], are_numbers: bool = True) -> str:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    text = io.StringIO()
    for i, heading in enumerate(headings):
        table.add_column(heading, justify="right" if i and are_numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    Console(file=text, force_jupyter=False, markup=False, highlight=False, emoji=False).print(table)
    return text.getvalue().removesuffix("\n")
