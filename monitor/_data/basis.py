"""What a share is a share of. A stream may change that, and what it has stored keeps its own."""

from functools import cache
from hashlib import blake2b

import msgspec

from monitor._data.rows import RowIndex


class Basis(msgspec.Struct, frozen=True, array_like=True):
    classes: tuple[str, ...]
    is_multi_label: bool
    weight_by: str | None

    @property
    def index(self) -> RowIndex:
        return _index(self.classes, self.is_multi_label)

    @property
    def key(self) -> str:
        """It names this basis's sums in the state."""
        return blake2b(msgspec.json.encode(self), digest_size=6).hexdigest()

    def is_like(self, other: "Basis") -> bool:
        """Whether a class of one name means the same in both. A label does, whatever the others
        are. One of several classes that exclude each other does only beside the same ones."""
        if self.is_multi_label != other.is_multi_label:
            return False
        return self.is_multi_label or set(self.classes) == set(other.classes)


_index = cache(RowIndex)
