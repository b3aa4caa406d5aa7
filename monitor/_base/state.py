"""How a part of a stream declares what it remembers."""

from typing import ClassVar

import msgspec


class State(msgspec.Struct, eq=False):
    """All that one part remembers. The part keeps it as ``state``, and changes it in place.

    A field that is a ``State`` or a ``Parts`` belongs to a smaller part. The store saves every
    field, so the names and types of the fields are the file format.
    """

    stepwise: ClassVar[bool] = False
    """Whether it changes only when a pane closes or on command, and so needs saving only then."""


class Parts(dict[str, State]):
    """The states of several parts of one kind, by name."""
