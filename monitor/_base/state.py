"""How the parts of a stream declare what they remember."""

from typing import Any, ClassVar, TypeVar

import msgspec


class State(msgspec.Struct, eq=False):
    """All that one part remembers. The part changes it in place.

    The store saves every field, so the names and types of the fields are the file format.
    """

    stepwise: ClassVar[bool] = False
    """Whether it changes only when a pane closes or on command, and so needs saving only then."""


_Kept = TypeVar("_Kept", bound=State)


class States(dict[str, State]):
    """A stream's states. Their keys name them in the state file, wherever their code is."""

    def keep(self, key: str, state: _Kept) -> _Kept:
        assert key not in self, key
        self[key] = state
        return state


Item = TypeVar("Item")


class TrackedDict(dict[int, Item]):
    """A field of a state whose entries are saved one by one, and only when they were replaced.
    Its values are never changed in place."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.changed: set[int] | None = None
        """The keys that differ from the stored ones. It stays None where nothing is stored."""

    def put(self, key: int, item: Item) -> None:
        self[key] = item
        if self.changed is not None:
            self.changed.add(key)

    def take(self, key: int) -> Item | None:
        if self.changed is not None and key in self:
            self.changed.add(key)
        return self.pop(key, None)

    def drop_before(self, first: float) -> None:
        for key in [key for key in self if key < first]:
            self.take(key)
