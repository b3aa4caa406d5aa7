"""What a reader of records is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from monitor._data.schema import FieldMap, MissingLabel, Schema
from monitor._read.fields.notation import Notation


@dataclass(frozen=True)
class Rules:
    """What a stream asks of its records, beyond its model's schema."""

    unread: tuple[str, ...] = ()
    """The fields that it has no use for."""
    undated: Literal["arrival", "zero", "rejected"] = "zero"
    """The time of a record that has none."""
    max_future: int | None = None
    model_version: str | None = None
    checks_labels: bool = True
    """Whether a label of an unknown class rejects its record."""
    checks_times: bool = True
    needs_times: bool = True
    """Unless it does, a column that merely has a name such as "time" need not hold times."""
    recall: float | None = None
    """Of the positive class at a score of a half, where it is in doubt what a lone score is."""
    versions: Mapping[str, Schema] = field(default_factory=dict)
    """Where each ``model_version`` has its own model. Records without one have
    ``model_version``."""
    reviewers: tuple[str, ...] = ()
    is_reference: bool = False
    """Then every record has been looked at, so an empty cell is an empty list of labels."""
    notation: Notation = field(default_factory=Notation)
    notations: Mapping[str, Notation] = field(default_factory=dict)
    """As the options have it; and by key, as a plan has settled it."""


class Wanted(NamedTuple):
    """What the user has said of the columns."""

    fields: FieldMap
    segment_by: Sequence[str]
    weight_by: str | None
    carry: Sequence[str] = ()
    missing_label: MissingLabel | None = None
