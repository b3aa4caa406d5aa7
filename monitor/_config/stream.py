"""One stream's settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitor._base.clock import DAY, HOUR, MINUTE
from monitor._base.errors import InputError, listed, suggestion
from monitor._config.databases import Sink
from monitor._config.metric_labels import check_metric_labels, label_name
from monitor._config.sources import FileSource, HttpSource, SourceConfig
from monitor._config.tokens import OptionalTokens
from monitor._config.values import (
    ALL,
    Duration,
    Location,
    Name,
    Names,
    PositiveDuration,
    Section,
    Size,
    Span,
    as_list,
)
from monitor._data.names import folded, spelling
from monitor._data.schema import MAX_CLASSES, NAMEABLE, FieldMap, MissingLabel, MissingScore


def _field_map(value: Any) -> FieldMap:
    if not isinstance(value, dict):
        raise ValueError("it must map our field names to yours, as in {label: y}")
    chosen: dict[str, Any] = {}
    for field, choice in value.items():
        if field not in NAMEABLE:
            raise ValueError(f"there is no field {field!r}. {suggestion(field, NAMEABLE)}")
        if isinstance(choice, dict):
            chosen[field] = {spelling(name): str(key) for name, key in choice.items()}
        else:
            several = isinstance(choice, list)
            chosen[field] = choice and (list(map(str, choice)) if several else str(choice))
    return chosen


Fields = Annotated[FieldMap, PlainValidator(_field_map)]


MAX_PANES = 100_000


class WindowConfig(Section):
    size: Size
    """A number of records, or a duration of event time."""
    step: Size | None = None
    """How far the window slides at a time. It must divide `size`, which is its default."""
    lateness: Duration = 0
    """How long a pane waits for records that are out of order."""
    min_records: int = Field(10, ge=1)
    """A window with fewer has no estimate, unless `size` is smaller."""
    max_age: PositiveDuration | None = None
    """Estimates are withdrawn after this long without a record: 15m, or `size` if longer."""
    max_future: Duration = HOUR
    """A record whose time is further ahead is rejected."""
    idle_timeout: PositiveDuration | None = None
    """After this long without a record, time windows close by the machine's clock."""

    @property
    def is_all(self) -> bool:
        return self.size is ALL

    @property
    def stride(self) -> Span:
        return self.step or self.size

    @property
    def panes(self) -> int:
        return self.size.amount // self.stride.amount

    @property
    def least_records(self) -> int:
        return self.min_records if self.size.is_time else min(self.min_records, self.size.amount)

    @property
    def stale_after(self) -> int:
        return self.max_age or max(15 * MINUTE, self.size.is_time * self.size.amount)

    @property
    def old_after(self) -> int:
        """How long after its newest record an estimate still counts as current."""
        return (self.max_age or 15 * MINUTE) + self.size.is_time * (
            self.stride.amount + self.lateness
        )

    def __str__(self) -> str:
        if self.is_all:
            return "all the records"
        return f"{self.size}, every {self.stride}" if self.panes > 1 else f"{self.size}, tumbling"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        size = self.size
        step = self.stride
        if self.is_all and self.step:
            raise ValueError("a window of all the records has no step")
        if size.is_time != step.is_time:
            raise ValueError(f"size ({size}) and step ({step}) must both be records or durations")
        if size.amount % step.amount:
            near = Span(max(self.panes, 1) * step.amount, size.is_time)
            raise ValueError(f"size ({size}) must be a multiple of step ({step}), such as {near}")
        if self.panes + self.lateness // step.amount > MAX_PANES and (
            size.is_time or not self.lateness
        ):
            raise ValueError(
                f"size and lateness span more than the limit of {MAX_PANES:,} steps; raise step"
            )
        if not size.is_time and (self.lateness or self.idle_timeout):
            raise ValueError("lateness and idle_timeout are for time windows, such as size: 1h")
        return self


Direction = Literal["both", "up", "down", "none"]


@dataclass(frozen=True)
class Tolerance:
    amount: float
    is_factor: bool = False
    is_catch: bool = False
    """Whether it is a move that must page, and not one that must not."""

    def __str__(self) -> str:
        return f"{self.amount:g}x" if self.is_factor else f"{100 * self.amount:g} points"


def _tolerance(value: Any) -> Tolerance:
    match = re.fullmatch(r"(\d*\.?\d+(?:e-?\d+)?)\s*(x?)", str(value).strip())
    if match and (float(match[1]) > 1 if match[2] else 0 < float(match[1]) < 1):
        return Tolerance(float(match[1]), bool(match[2]))
    raise ValueError(
        f"{value!r} is not a size of move; give a share between 0 and 1, as 0.05 for five points, "
        "or a factor above 1, as 2x for doubled or halved"
    )


def checked_baseline(value: Any) -> str | dict[str, float]:
    if value in ("reference", "learn"):
        return str(value)
    if not isinstance(value, dict):
        raise ValueError("it must be reference, learn, or a mix such as {ham: 0.9, spam: 0.1}")
    return checked_shares(value)


def shares_in(text: str) -> dict[str, float]:
    """A mix as it is written on the command line."""
    pair = r"(.+?)=\s*([\d.]+(?:[eE][+-]?\d+)?)\s*(?:,|$)"
    pairs = [(name.strip(" ,"), share) for name, share in re.findall(pair, text)]
    try:
        shares = {name: float(share) for name, share in pairs}
    except ValueError:
        shares = {}
    if not shares or re.sub(pair, "", text).strip(" ,"):
        raise InputError(f"{text!r} is not a mix such as ham=0.9,spam=0.1")
    if len(shares) < len(pairs):
        raise InputError(f"{text!r} names a class twice")
    return shares


def checked_shares(value: Mapping[Any, Any]) -> dict[str, float]:
    if not all(isinstance(share, Real) and 0 <= float(share) <= 1 for share in value.values()):
        raise ValueError("each share must be a number from 0 to 1")
    return {spelling(name): share for name, share in value.items()}


def checked_mix(value: Mapping[Any, Any]) -> dict[str, float]:
    shares = checked_shares(value)
    if abs((total := sum(shares.values())) - 1) > 0.011:
        raise ValueError(f"the shares sum to {total:g}, not 1")
    return {name: share / total for name, share in shares.items()}


ToleranceValue = Annotated[Tolerance, PlainValidator(_tolerance)]
CatchValue = Annotated[Tolerance, PlainValidator(lambda x: replace(_tolerance(x), is_catch=True))]


def _season(length: int) -> int:
    if length not in (DAY, 7 * DAY):
        raise ValueError("it must be 1d or 7d")
    return length


class ClassAlerts(Section):
    tolerance: ToleranceValue | None = None
    catch: CatchValue | None = None
    direction: Direction | None = None


AlertKind = Literal["change", "shift", "misfit", "anomaly"]


class AlertsConfig(Section):
    kinds: tuple[AlertKind, ...] = get_args(AlertKind)
    """The alerts that are on."""
    method: str | None = None
    """The primary method; by default the blend."""
    tolerance: ToleranceValue | None = None
    """A move that must not page: `0.05` is five points, and `2x` is doubled or halved."""
    catch: CatchValue | None = None
    """A move that must page. It replaces `tolerance`."""
    season: Annotated[Duration, AfterValidator(_season)] | None = None
    """`1d` or `7d`, to learn a baseline for each time of the day or week."""
    direction: Direction = "both"
    """Which moves raise an alert: `both`, `up`, `down` or `none`."""
    classes: dict[Name, ClassAlerts] = Field(default={})
    """`tolerance`, `catch` and `direction` by class."""
    baseline: Annotated[str | dict[str, float], PlainValidator(checked_baseline)] = "reference"
    """Or `learn`, or a mix such as `{ham: 0.9, spam: 0.1}`."""
    learn_windows: int = Field(3, ge=1, le=10_000)
    """How many windows, or cycles of a season, a learnt baseline averages."""
    false_alarm_every: Size | None = None
    """Allows one false alert in this many records, or in this duration."""
    detector: Literal["shiryaev_roberts", "adwin", "page_hinkley"] = "shiryaev_roberts"
    """For `change`. The others are river's `adwin` and `page_hinkley`."""
    change_hold: Duration = 2 * MINUTE
    """The shortest time for which a `change` fires."""
    misfit_floor: float = Field(0.2, gt=0)
    """The smallest drift that raises `misfit`, in standard deviations of a record's scores."""


MAX_CARRIED_FIELDS = 32
MAX_CARRIED_BYTES = 1 << 16
MAX_REVIEWERS = 1000
_REVIEW_COLUMNS = {"id", "id_text", "record_id", "ts", "audit_probability", "queue", "label"}
_REVIEW_COLUMNS |= {"reviewer", "rater", "skipped", "retract"}


class ReviewConfig(Section):
    budget: int = Field(ge=1, le=10**9)
    """About how many records to choose in each `per`."""
    per: Size = Span(DAY, True)
    """A duration of event time, or a number of records."""
    carry: Names = Field((), max_length=MAX_CARRIED_FIELDS)
    """Up to 32 fields of a record to show to reviewers."""
    max_carried: ByteSize = Field(ByteSize(16 << 10), ge=64, le=MAX_CARRIED_BYTES)
    """The room for one record's carried fields; at most 64KiB."""
    in_order: bool = True
    """Whether reviewers work from the top, so that a record passed over is an unknown."""
    instructions: str = Field("", max_length=20_000)
    """Text for the reviewers' page."""

    @field_validator("carry")
    @classmethod
    def _not_our_own(cls, fields: tuple[str, ...]) -> tuple[str, ...]:
        if taken := [field for field in fields if folded(field) in map(folded, _REVIEW_COLUMNS)]:
            raise ValueError(f"the list has its own {listed(taken)}, so that cannot be carried")
        return tuple(dict.fromkeys(fields))


class ReviewerConfig(Section):
    gold: bool = False
    """Whether this reviewer's labels are taken as true."""
    budget: int | None = Field(None, ge=1, le=10**9)
    """For a gold reviewer: the judged records to check in each `review.per`, or each day."""

    @model_validator(mode="after")
    def _budget_is_for_gold(self) -> Self:
        if self.budget and not self.gold:
            raise ValueError(
                "only a gold reviewer has a budget; the others get the list of `review.budget`"
            )
        return self


Reviewer = Annotated[ReviewerConfig, BeforeValidator(lambda role: {} if role is None else role)]


def check_answer(answer: str | None) -> str | None:
    try:
        if answer and "(" in answer and not re.compile(answer).groups:
            raise re.error("it has no group")
    except re.error as error:
        raise InputError(
            f"{answer!r} is no pattern with a group, as 'Verdict: (\\w+)' is: {error}"
        ) from None
    return answer


AnswerSetting = Annotated[str | None, AfterValidator(check_answer)]
DecimalMark = Literal[".", ","]
ThousandsMark = Literal[".", ",", " ", "'"]


class AuditConfig(Section):
    review: ReviewConfig | None = None
    """Turns on the review queue."""
    reviewers: dict[Name, Reviewer] = Field(default={}, max_length=MAX_REVIEWERS)
    """Up to 1,000 reviewers by name."""
    lead: Name | None = Field(None, min_length=1)
    """The name of whoever settles disagreements. It is not among `reviewers`."""
    min_labels: int = Field(30, ge=2)
    """No label is used until this many have come."""
    trust_labels: bool = False
    """Counts labels that look wrong, and takes a language model's replies as gold."""
    retention: Duration = 7 * DAY
    """How long a record waits for its label, or a label for its record. 0 stores none."""
    max_records: int = Field(1_000_000, ge=1)
    """The most records that wait. With `review`, only chosen ones do, unless you set this."""
    max_labels: int = Field(100_000, ge=1)
    """Limits the review queue, the posted labels that wait, and reviewers' statistics."""
    source: SourceConfig = HttpSource()
    """Where labels come from, like a stream's `source`. They can always be posted too."""
    fields: Fields = Field(default={})
    """Your names for a label's `id`, `label`, `audit_probability`, `reviewer`, `skipped`,
    `retract`, `labelled_at` and `reviewer_is_gold`."""
    answer: AnswerSetting = None
    """Where the class is in a reviewing language model's replies."""

    @property
    def per(self) -> Span:
        """What the budgets are for."""
        return self.review.per if self.review else Span(DAY, True)

    @property
    def gold_budget(self) -> int:
        return sum(role.budget or 0 for role in self.reviewers.values())

    @property
    def has_lists(self) -> bool:
        return bool(self.review or self.gold_budget or self.lead)

    @property
    def names(self) -> list[str]:
        """Of those who have a list."""
        return [*self.reviewers, *filter(None, [self.lead])]

    @model_validator(mode="after")
    def _lead_is_apart(self) -> Self:
        if self.lead in self.reviewers:
            raise ValueError("the `lead` has a list of their own, so give them another name")
        return self

    @property
    def carry(self) -> tuple[str, ...]:
        return self.review.carry if self.review else ()

    @property
    def keeps_all(self) -> bool:
        """Whether every record waits for a label, and not only those chosen for review."""
        return self.retention > 0 and (not self.review or "max_records" in self.model_fields_set)


def _switch(value: Any) -> Any:
    return {} if value is True or value is None else None if value is False else value


Audit = Annotated[AuditConfig | None, BeforeValidator(_switch)]


class UniqueIds(Section):
    max_ids: int = Field(10_000_000, ge=1000, le=200_000_000)
    """How many of the newest ids are remembered."""
    with_time: bool = False
    """Whether an id counts once for each time. It does for an SQL source, unless you set this
    section."""


ONCE_A_LOAD = {"unique_ids": {"with_time": True}}
"""The default for records from a table."""
MAX_SEGMENTS = 10_000
MAX_VERSIONS = 16
NATIVE = "native"
_TIME_FORMATS = ("day-first", "month-first", "year-first", "epoch", "excel")


def _check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone; use a name such as Europe/Paris") from None
    return name


def _check_format(name: str | None) -> str | None:
    if name is not None and name not in _TIME_FORMATS and "%" not in name:
        raise InputError(
            f"{name!r} is not a time format; use {', '.join(_TIME_FORMATS)} or a pattern such as "
            "'%d/%m/%Y %H:%M'"
        )
    return name


def _path_alone(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


class DeadLetterConfig(Section):
    path: Location
    """Gets each rejected record as a JSON line. It is not synced, and may repeat one."""
    max_bytes: ByteSize = Field(ByteSize(100 << 20), ge=4096)
    """The limit for the file and its rotated copy, `PATH.1`, together."""


Period = Literal["day", "week", "month"]
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class SegmentMetrics(Section):
    methods: Names | None = None
    classes: Names | None = None


class StreamConfig(Section):
    model: Location | None = None
    """The file that `fit` wrote. A stream needs `model`, `models` or `classes`."""
    models: dict[Name, Location] = Field(default={}, max_length=MAX_VERSIONS)
    """A model file for each `model_version`, up to 16."""
    classes: Names = Field((), max_length=MAX_CLASSES)
    """The classes of a stream without a model."""
    positive: Name | None = None
    """Without a model: the class whose probability is in `score`."""
    multi_label: bool = False
    """Without a model: whether a record may have several of the `classes`."""
    missing_score: MissingScore | None = None
    """With several labels, what a missing score means: `low` or `unscored`."""
    missing_label: MissingLabel | None = None
    """With several labels, what a missing true label means: `none` or `unknown`."""
    window: WindowConfig = WindowConfig(size=Span(DAY, True))
    """The stretch that estimates and alerts are about. With `periods`, it is optional."""
    source: SourceConfig = HttpSource()
    """Where records come from: `type` is `http`, `stdin`, `file`, `kafka`, `sql` or
    `prometheus`."""
    format: str = NATIVE
    """Or `kserve`, `tfserving`, `mlflow`, `sagemaker`, `huggingface` or `openai`."""
    model_version: Name | None = None
    """With `model`, other versions are rejected. With `models`, it is the default version."""
    dead_letter: Annotated[DeadLetterConfig | None, BeforeValidator(_path_alone)] = None
    """A file for rejected records: a path, or the section below."""
    sink: Sink = None
    """A database that gets the results."""
    unique_ids: Annotated[UniqueIds | None, BeforeValidator(_switch)] = None
    """`true`, or the section below, counts each id once."""
    fields: Fields = Field(default={})
    """Your names for a record's fields, as in `{score: p_spam}`."""
    timezone: Annotated[str, AfterValidator(_check_zone)] = "UTC"
    """Of seasons, periods, and times that name no zone."""
    time_format: Annotated[str | None, AfterValidator(_check_format)] = None
    """`day-first`, `month-first`, `year-first`, `epoch`, `excel` or a `strptime` pattern."""
    decimal: DecimalMark | None = None
    """The decimal mark, `.` or `,`."""
    thousands: ThousandsMark | None = None
    """The mark for thousands."""
    records_at: str | None = None
    """The path to the list of records in each JSON document."""
    answer: AnswerSetting = None
    """Where the class is in a language model's answer."""
    methods: Names | None = Field(None, min_length=1)
    """By default cc, pcc, gacc, gpacc, wmm, pwk and blend."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
    """Of the intervals."""
    segment_by: Names = ()
    """The fields whose values split the stream into segments."""
    max_segments: int = Field(1000, ge=1, le=MAX_SEGMENTS)
    """Further segments are pooled as `__other__`."""
    segment_metrics: SegmentMetrics = SegmentMetrics()
    """Limits segments' metrics, but not their alerts: `{methods: [blend], classes: [fraud]}`."""
    metric_labels: dict[str, Name] = Field(default={})
    """Labels for the stream's metrics and alerts, as in `{team: fraud}`."""
    tokens: OptionalTokens = None
    """Tokens for this stream alone. A `read` token needs one at the top level too."""
    alerts: AlertsConfig = AlertsConfig()
    """See below. Without a `window`, giving this turns alerts on, by days."""
    audit: Audit = None
    """`true`, or the section below, makes estimates use true labels."""
    weight_by: Name | None = None
    """A field with an amount, such as money, to get shares of that."""
    periods: Annotated[tuple[Period, ...], BeforeValidator(as_list)] = ()
    """Any of `day`, `week` and `month`."""
    settle: Duration = 7 * DAY
    """How long a closed period takes late records; by default at least `audit.retention`."""
    week_start: Annotated[Weekday, BeforeValidator(lambda day: str(day).lower())] = "monday"
    """The first day of a week."""
    scores: Literal["probability", "logits", "percent", "confidence"] | None = None
    """The stream's kind of score, if it differs from the reference's. It cannot be `raw`."""

    @property
    def settles_for(self) -> int:
        """How long a closed period takes records. By default that is until it is final."""
        is_default = "settle" not in self.model_fields_set
        return max(self.settle, self.audit.retention) if self.audit and is_default else self.settle

    @property
    def sources(self) -> list[SourceConfig]:
        """Of its records, and of its labels."""
        return [owner.source for owner in (self, self.audit) if owner]

    @property
    def has_windows(self) -> bool:
        """Whether the user wants any. For periods alone, the engine still steps by days."""
        return "window" in self.model_fields_set or bool(self.alerts.kinds)

    @property
    def is_counted(self) -> bool:
        """Whether a row stands for several records."""
        return bool(self.fields.get("count"))

    @property
    def needs_times(self) -> bool:
        audit = self.audit
        reviews = audit and (audit.review or audit.gold_budget) and audit.per.is_time
        return bool(self.window.size.is_time or self.alerts.season or self.periods or reviews)

    @model_validator(mode="before")
    @classmethod
    def _loads_count_once(cls, keys: Any) -> Any:
        match keys:
            case {"fields": {"count": str()}}:  # a row that comes again may have grown
                pass
            case {"source": {"type": "sql"}}:
                return ONCE_A_LOAD | keys
        return keys

    @model_validator(mode="before")
    @classmethod
    def _periods_alone_alert_nobody(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or "window" in keys:
            return keys
        return {"alerts": {"kinds": []}} | keys

    @model_validator(mode="after")
    def _has_something_to_give(self) -> Self:
        if not ("window" in self.model_fields_set or self.periods):
            raise ValueError(
                "it needs a `window` to watch, as in {size: 1h}, or `periods`, as in [week]"
            )
        return self

    @model_validator(mode="after")
    def _one_way_to_models(self) -> Self:
        if (self.model and self.models) or not (self.model or self.models or self.classes):
            raise ValueError(
                "it needs `model`, or `models` with a file for each version; not both. Without a "
                "labelled reference, list its `classes`"
            )
        if self.models and self.model_version not in (None, *self.models):
            raise ValueError("with `models`, model_version must be one of their versions")
        return self

    @model_validator(mode="after")
    def _counts_have_times(self) -> Self:
        if self.is_counted and not (self.window.size.is_time or self.window.is_all):
            raise ValueError("counted records need a window in time, such as 1h")
        return self

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("decimal and thousands cannot be the same mark")
        return self

    @model_validator(mode="after")
    def _apart(self) -> Self:
        read = [self.model] if self.model else list(self.models.values())
        read += [s.path for s in self.sources if isinstance(s, FileSource)]
        written = (
            [Path(f"{self.dead_letter.path}{x}") for x in ("", ".1")] if self.dead_letter else []
        )
        for path, other in product(written, read):
            deep = "**" in other.parts or len(path.parts) == len(other.parts)
            if other == path.parent or (
                deep and fnmatch(str(path), str(other).replace("**/", "*"))
            ):
                raise ValueError(f"dead_letter would write into {other}, which is read")
        return self

    @field_validator("classes")
    @classmethod
    def _distinct_classes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) < max(len(names), 2) or "" in names:
            raise ValueError("it must list two or more classes, each once, as in [ok, harmful]")
        return names

    @field_validator("segment_by")
    @classmethod
    def _distinct_labels(cls, fields: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(map(label_name, fields))) < len(fields):
            raise ValueError("two of these fields would get the same Prometheus label")
        return fields

    @field_validator("metric_labels")
    @classmethod
    def _free_labels(cls, labels: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        return check_metric_labels(labels, info.data.get("segment_by", ()))
