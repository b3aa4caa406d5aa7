"""All that a reader is told, beyond its model's schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from monitor._data.schema import FieldMap, MissingLabel, Schema, Scores
from monitor._read.fields.columns import Columns, choose
from monitor._read.fields.notation import Notation


@dataclass(frozen=True)
class ReadSettings:
    fields: FieldMap = field(default_factory=dict)
    segment_by: Sequence[str] = ()
    weight_by: str | None = None
    carry: Sequence[str] = ()
    unread: tuple[str, ...] = ()
    """The fields that are of no use."""
    notation: Notation = field(default_factory=Notation)
    notations: Mapping[str, Notation] = field(default_factory=dict)
    """By key, once a plan has settled what ``notation`` leaves open."""
    is_reference: bool = False
    """Then times only put the records in order, so doubt about them is no fault. And every record
    has been reviewed, so an empty cell is an empty list of labels."""

    timezone: str = "UTC"
    time_format: str | None = None
    needs_times: bool = False
    """Unless they are needed, a column that merely has a name such as "time" need not hold any."""
    undated: Literal["arrival", "zero", "rejected"] = "zero"
    """The time of a record that has none."""
    max_future: int | None = None

    model_version: str | None = None
    versions: Mapping[str, Schema] = field(default_factory=dict)
    """Where each version has its own model. A record that names none has ``model_version``."""
    recall: float | None = None
    """Of the positive class at a score of a half, where it is in doubt what a lone score is."""
    are_marginals: bool = False
    """Whether a row's scores for several labels may be of different records."""

    checks_labels: bool = True
    """Whether labels are used, so that one which cannot be read matters."""
    missing_label: MissingLabel | None = None
    reviewers: tuple[str, ...] = ()
    label_fields: FieldMap = field(default_factory=dict)
    label_answer: str | None = None
    """``fields``, and the schema's ``answer``, for labels that come apart from their records."""

    def columns(
        self, keys: Sequence[str], is_table: bool, scores: Scores, schema: Schema | None = None
    ) -> Columns:
        """Chooses the key of each field of a record."""
        return choose(
            keys,
            self.fields,
            self.segment_by,
            complete=is_table,
            schema=schema,
            unread=self.unread,
            weight_by=self.weight_by,
            scores=scores,
            carry=self.carry,
        )
