"""What a model expects of records."""

from dataclasses import dataclass
from functools import cached_property

from monitor._records.classes import ClassIndex

MAX_CLASSES = 200
MAX_FEATURES = 4096


@dataclass(frozen=True)
class Schema:
    classes: tuple[str, ...]
    positive: str | None = None
    """The class that a lone score belongs to, where that is known."""
    ordered: bool = True
    """Whether the class order came from the user, so that lists of posteriors can be read."""
    uses_proba: bool = True
    features: tuple[str, ...] = ()

    @cached_property
    def index(self) -> ClassIndex:
        return ClassIndex(self.classes)
