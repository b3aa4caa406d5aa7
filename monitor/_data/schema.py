"""What a stream's records hold: their fields, their classes and the kind of their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from monitor._data.buckets import Buckets
from monitor._data.names import ClassIndex

FIELDS: tuple[str, ...] = (
    "label",
    "pred",
    "proba",
    "score",
    "features",
    "ts",
    "id",
    "audit_probability",
    "model_version",
    "reviewer",
    "skipped",
    "retract",
    "labelled_at",
    "reviewer_is_gold",
)
NAMEABLE = (*FIELDS, "count")
"""A count is read only where the user names it."""
FieldMap = Mapping[str, str | Sequence[str] | Mapping[str, str] | None]
"""The user's choices: a key, a pattern with ``*``, several keys, or nothing to ignore a field."""
MAX_CLASSES = 200
MAX_FEATURES = 4096
MAX_LABELS = 128
Scores = Literal["probability", "logits", "percent", "raw", "confidence"]
MissingScore = Literal["low", "unscored"]
MissingLabel = Literal["none", "unknown"]


@dataclass(frozen=True)
class Schema:
    classes: tuple[str, ...]
    positive: str | None = None
    """The class that a lone score belongs to, where that is known."""
    ordered: bool = True
    """Whether the class order came from the user, so that lists of posteriors can be read."""
    uses_proba: bool = True
    features: tuple[str, ...] = ()
    scores: Scores = "probability"
    scale: tuple[tuple[float, ...], ...] = ()
    """For raw scores: some values, and the log odds of the positive class at each."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Other spellings, each with its class."""
    unanswered: tuple[float, ...] = ()
    """The class mix of the reference's records for which a language model named no class."""
    answer: str | None = None
    """Where a language model's verdict is: a path into its JSON, or a pattern."""
    version: str | None = None
    """The ``model_version`` of the reference's records, if they had one."""
    bounds: tuple[float, ...] = field(default=(), metadata={"since": 4})
    """The upper bounds of the buckets, as the user gave them."""
    buckets: tuple[Buckets, ...] = field(default=(), metadata={"since": 4})
    """Of the positive class's score, or of each label's."""

    @cached_property
    def index(self) -> ClassIndex:
        return ClassIndex(self.classes, self.aliases)

    @property
    def scored(self) -> tuple[str, ...]:
        """The classes that a record has scores for."""
        return self.classes


@dataclass(frozen=True)
class LabelSchema(Schema):
    """Of a multi-label classifier. Its classes are ``__any__``, and then the labels."""

    ignored: tuple[str, ...] = ()
    """Labels that the reference had, and that are not monitored."""
    places: tuple[tuple[str, str, str], ...] = ()
    """Where the reference kept its fields: each field, its label or nothing for all, and a key."""
    missing_score: MissingScore | None = None
    low: tuple[float, ...] = ()
    """For each label, the score that stands in where a service left a low one out."""
    has_indicators: bool = False
    """Whether a list of 0s and 1s has an entry for each label, though the labels are numbers."""

    @property
    def scored(self) -> tuple[str, ...]:
        return self.classes[1:]
