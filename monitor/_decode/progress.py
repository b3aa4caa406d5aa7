"""A progress bar for reading a file, on a terminal only."""

import os
import sys
from collections.abc import Iterator
from typing import IO, TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

T = TypeVar("T")


def tracked(chunks: Iterator[T], file: IO[bytes], name: str) -> Iterator[T]:
    if not (sys.stderr.isatty() and file.seekable()):
        yield from chunks
        return
    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(escape(f"Reading {name}"), total=os.fstat(file.fileno()).st_size)
        for chunk in chunks:
            yield chunk
            bar.update(task, completed=file.tell())
