"""Checks parsed rows against a model, and makes a batch of the good ones."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._base.clock import format_duration, rfc3339
from monitor._base.errors import InputError, listed, quoted
from monitor._data.answers import RecordAnswers
from monitor._data.batch import Batch
from monitor._data.faults import Fault, Faults, Origin, Origins, Reason
from monitor._data.names import (
    ABSENT,
    DECLINED,
    UNKNOWN,
    UNREAD,
    ClassIndex,
    is_blank,
    spelling,
    spelt,
)
from monitor._data.schema import Schema
from monitor._read import hints, questions
from monitor._read.bucketing import bucketed
from monitor._read.doubts import Doubts, LoneScores, UnreadAnswers
from monitor._read.fields.columns import INPUT_FIELDS, NO_KEY, Columns
from monitor._read.fields.features import FeatureReader
from monitor._read.fields.numbers import unpacked
from monitor._read.fields.posteriors import PosteriorReader
from monitor._read.fields.times import NO_TIME, TimeReader
from monitor._read.fields.values import (
    read_amounts,
    read_classes,
    read_counts,
    read_ids,
    read_reviewers,
    read_segments,
    read_weights,
    reply_text,
    reviewer_column,
)
from monitor._read.fields.verdicts import verdict_reader
from monitor._read.files.json_rows import NUMBER, JsonDecoder
from monitor._read.files.rows import Rows
from monitor._read.settings import ReadSettings

_FEW_CLASSES = 6
_REPLIES_TRIED = 20
_MOST_LABELLED = 100_000
_TOO_MANY_LABELS = Fault(
    Reason.BAD_FIELD,
    f"each label is kept by itself, so a labelled row's count may be {_MOST_LABELLED:,} at most",
)
NO_PREDICTION = Fault(
    Reason.NO_PREDICTION,
    "it has no proba, score, pred or features that the model can use; if they have other "
    "names, map them with `fields` or --field, and for a model server's message, set `format`",
)
_UNDATED = Fault(
    Reason.BAD_TIMESTAMP,
    "it has no ts, which time windows, seasons and periods need outside the daemon",
)
_NO_ANSWER = Fault(
    Reason.NO_ANSWER,
    "its answer has no clear verdict, and the reference has no such record to go by. Say where it "
    "is with --answer, or fit again with such records, and with --alias for other words",
)


class Predictions(NamedTuple):
    pred: Ints
    proba: Floats | None
    features: Floats | None = None
    unanswered: Bools | None = None


class Checked(NamedTuple):
    batch: Batch
    """The good records."""
    faults: Faults
    origins: Origins


class RecordReader:
    def __init__(
        self,
        schema: Schema,
        columns: Columns,
        settings: ReadSettings,
        times: TimeReader,
        doubts: Doubts,
    ) -> None:
        self.columns = columns
        self.label_keys = [columns.single["label"]] if "label" in columns.single else []
        self._schema = schema
        self._settings = settings
        self._time_reader = times
        self._doubts = doubts
        is_a_time = settings.needs_times or not columns.guesses_time(settings.fields)
        self._checks_times = is_a_time and not settings.is_reference
        self._lone = None if settings.recall is None else LoneScores(settings.recall)
        # A model that was fitted on such answers knows what the unread ones stand for.
        is_watched = settings.is_reference or not schema.unanswered
        self._unread = UnreadAnswers(schema, doubts, "--answer") if is_watched else None
        self._versions = ClassIndex(list(settings.versions))
        versioned = [replace(x, aliases=schema.aliases) for x in settings.versions.values()]
        self._schemas = versioned or [schema]
        self._posteriors = [PosteriorReader(x, columns, self._numbers) for x in self._schemas]
        self._features = FeatureReader(schema, columns, self._numbers) if schema.features else None
        sizes = {"proba": len(schema.classes), "features": len(schema.features)}
        sizes |= {"ts": NUMBER, "score": NUMBER}
        as_they_are = [*columns.shared, *columns.carried]
        lengths = {key: sizes[field] for field, key in columns.single.items() if field in sizes}
        by_name = [*columns.proba.values(), *columns.features.values()]
        lengths |= dict.fromkeys(by_name, NUMBER)
        lengths = {key: n for key, n in lengths.items() if n != NUMBER or key not in as_they_are}
        self.json = JsonDecoder([*columns.single.values(), *by_name, *as_they_are], lengths)

    def batch(self, rows: Rows, arrival: int) -> Checked:
        rows.parse(self.json)
        faults = dict(rows.faults)
        version = self._version(rows, faults)
        pred, proba, features, unanswered = self._predictions(rows, version, faults)
        segment_by = self.columns.segments
        weight_by = self.columns.weight
        count = self.columns.single.get("count")
        ids = self._column(rows, "id")
        chances = self._column(rows, "audit_probability")
        label_faults = faults if self._settings.checks_labels else {}
        time_faults = Faults()
        times = self._times(rows, arrival, time_faults)
        if self._checks_times:
            faults |= {row: fault for row, fault in time_faults.items() if row not in faults}
        batch = Batch(
            rows=np.arange(len(rows)),
            ts=times,
            pred=pred,
            proba=proba if self._schema.uses_proba else None,
            features=features,
            segments=read_segments(rows, segment_by, faults) if segment_by else None,
            weight=None if chances is None else read_weights(chances, label_faults),
            ids=None if ids is None else read_ids(ids, faults),
            amount=read_amounts(rows, weight_by, self._numbers, faults) if weight_by else None,
            count=read_counts(rows, count, self._numbers, faults) if count else None,
            version=version,
            version_names=self._version_names(rows),
            unanswered=unanswered,
            carried=self._carried(rows) if self.columns.carried else None,
        )
        batch = self._bucketed(batch)
        unread = faults if self._settings.is_reference else Faults()
        batch = self._labelled(batch, rows, unread)
        if unread is not faults and unread and self._settings.checks_labels:
            batch = self._with_missing(batch, unread)
        if count:
            _weigh_faults(batch, faults)
        if faults and batch.amount is not None:
            amounts = (batch.amount * batch.counts)[list(faults)]
            self._doubts.rejected_amount += float(np.nansum(amounts.clip(0)))
        if not faults:
            return Checked(_without_empty(batch), faults, {})
        bad = batch[np.array(list(faults))]
        ids_of_bad = repeat(None) if bad.ids is None else spelt(bad.ids)
        origins = {
            row: Origin(None if row in time_faults else ts, id_)
            for row, ts, id_ in zip(faults, bad.ts.tolist(), ids_of_bad, strict=False)
        }
        return Checked(_without_empty(batch.without(list(faults))), faults, origins)

    def _bucketed(self, batch: Batch) -> Batch:
        """Reads each record's scores as its own model's buckets, if that has any."""
        if len(self._schemas) == 1:
            return bucketed(self._schemas[0], batch)
        for model, schema in enumerate(self._schemas):
            if schema.buckets and batch.proba is not None and batch.version is not None:
                is_own = np.equal(batch.version, model)
                of_model = bucketed(schema, batch[is_own])
                batch.proba[is_own] = of_model.proba
                batch.pred[is_own] = of_model.pred
        return batch

    def _numbers(self, key: str, values: Any) -> tuple[Floats, Bools]:
        """Reads a column in its notation, which these values may settle if no plan has."""
        notation = self._settings.notations.get(key, self._settings.notation).settled_by(values)
        if notation.unclear and (key in self.columns.quantities or "," in notation.unclear):
            self._doubts.ask(questions.thousands(key, notation.unclear))
        return notation.read(values)

    def _predictions(self, rows: Rows, version: Ints | None, faults: Faults) -> Predictions:
        pred = self._classes(rows, "pred", faults)
        proba = by_version(partial(self._proba, rows, pred), models_in(version), version, faults)
        if self._lone and not self._lone.is_settled and proba is not None:
            self._doubt_scores(self._lone, rows, proba)
        if pred is None:
            pred = np.full(len(rows), ABSENT)
        if self._unread:
            texts = (pred < ABSENT).any() and (rows.column(UNREAD) or self._column(rows, "pred"))
            self._unread.add(pred, compress(texts or (), pred < ABSENT))
        if (unanswered := pred == DECLINED).any():
            fault = self._no_answer(rows, unanswered)
            proba = self._stand_in(unanswered, pred, proba, version, faults, fault)
        features = self._features.read(rows, faults) if self._features else None
        empty = pred < 0
        if proba is not None and empty.any():
            pred = np.where(empty & ~np.isnan(proba[:, 0]), _likeliest(proba), pred)
            empty = pred < 0
        if features is not None:
            empty &= np.isnan(features[:, 0])
        reject(faults, empty, NO_PREDICTION)
        return Predictions(pred, proba, features, unanswered if unanswered.any() else None)

    def _doubt_scores(self, lone: LoneScores, rows: Rows, proba: Floats) -> None:
        schema = self._schema
        score = self._column(rows, "score")
        is_lone = score and not (isinstance(unpacked(score[0]), list | dict))
        if not (is_lone and schema.positive) or rows.has(self.columns.single.get("proba", NO_KEY)):
            self._lone = None
            return
        positive = schema.classes.index(schema.positive)
        has_pred = bool(self._column(rows, "pred"))
        key = self.columns.single["pred"] if has_pred else None
        if not has_pred and np.mean(proba[:, positive] < 0.5) < 0.5:  # looking for one is slow
            key = hints.class_like(rows, self.columns, schema, self._settings.is_reference)
        named = schema.index.find_all((key and rows.column(key)) or [None] * len(rows))
        lone.add(proba[:, positive], np.where(named < 0, ABSENT, named == positive))
        self._doubts.confidence = (
            questions.is_confidence(None if has_pred else key) if lone.are_confidences else None
        )

    def _no_answer(self, rows: Rows, unanswered: Bools) -> Fault:
        """The fault of a reply without a verdict, with an option that reads it if there is one."""
        texts = rows.column(UNREAD) or self._column(rows, "pred") or ()
        for row in np.flatnonzero(unanswered)[:_REPLIES_TRIED].tolist():
            if question := verdict_reader(self._schema).question(reply_text(texts[row])):
                self._doubts.unanswered = self._doubts.unanswered or question
                return Fault(Reason.NO_ANSWER, str(question))
        return _NO_ANSWER

    def _labelled(self, batch: Batch, rows: Rows, faults: Faults) -> Batch:
        """Adds the labels. One that names its reviewer is kept as that reviewer's answer."""
        if (label := self._classes(rows, "label", faults)) is None:
            return batch
        if not (reviewers := self._reviewers(rows, faults)):
            return replace(batch, label=label)
        pairs = zip(reviewers, label.tolist(), strict=True)
        said = (RecordAnswers({name: c}) if name and c >= 0 else None for name, c in pairs)
        answers = np.fromiter(said, object)
        return replace(batch, answers=answers, label=np.where(answers.astype(bool), ABSENT, label))

    def _with_missing(self, batch: Batch, unread: Faults) -> Batch:
        """A record's scores count even if its label cannot be read. That is then an unknown."""
        problem = unread[min(unread)].message
        self._doubts.warn("labels", f"some labels cannot be read, and count as unknown: {problem}")
        label = np.full(len(batch), ABSENT) if batch.label is None else batch.label
        answers = np.full(len(batch), None) if batch.answers is None else batch.answers
        for row in unread:
            label[row] = ABSENT
            answers[row] = RecordAnswers(lacks_gold=True)
        return replace(batch, label=label, answers=answers)

    def _reviewers(self, rows: Rows, faults: Faults) -> list[str]:
        """Each row's reviewer. The list is empty if no row names one."""
        names = reviewer_column(rows, self.columns)
        return read_reviewers(names, self._settings.reviewers, faults) if names else []

    def _carried(self, rows: Rows) -> Array:
        columns = (rows.column(key) or [None] * len(rows) for key in self.columns.carried)
        return np.column_stack([np.fromiter(values, object, len(rows)) for values in columns])

    def check_columns(self, rows: Rows) -> None:
        """Refuses a table none of whose rows could be used."""
        columns = self.columns
        keys = listed(rows.keys)
        inputs = columns.single.keys() & INPUT_FIELDS
        if rows.is_table and not (inputs or columns.proba or columns.features or columns.others):
            problem = f"there are no predictions among the columns {keys}."
            raise hints.no_predictions(problem, rows, columns, self._schema.classes)
        if rows.is_table and self._settings.undated == "rejected" and "ts" not in columns.single:
            raise InputError(
                f"these settings need a ts column, for times; there is none among {keys}. Name it "
                "with --field ts=COLUMN (`fields` in a config), or give the window in records."
            )

    def _column(self, rows: Rows, field: str) -> Sequence[Any] | None:
        key = self.columns.single.get(field)
        return None if key is None else rows.column(key)

    def _version(self, rows: Rows, faults: Faults) -> Ints | None:
        wanted = self._settings.model_version
        values = self._column(rows, "model_version")
        if not (names := list(self._settings.versions)):
            self._check_version(wanted, values, faults)
            return None
        version = self._versions.find_all(values) if values else np.full(len(rows), ABSENT)
        if wanted or len(names) == 1:
            version[version == ABSENT] = names.index(wanted) if wanted else 0
        for row in np.flatnonzero(version < 0).tolist():
            named = quoted(values[row]) if values and version[row] != ABSENT else "missing"
            problem = (
                f"its model_version is {named}, and this stream has models for {listed(names)}"
            )
            faults.setdefault(row, Fault(Reason.MODEL_VERSION, problem))
        return version

    def _version_names(self, rows: Rows) -> Array | None:
        values = self._column(rows, "model_version")
        if not values or self._settings.versions or self._settings.model_version:
            return None
        if values.count(values[0]) == len(values):
            return (
                None if is_blank(values[0]) else np.full(len(values), spelling(values[0]), object)
            )
        return np.array([None if is_blank(x) else spelling(x) for x in values], dtype=object)

    def _check_version(
        self, wanted: str | None, values: Sequence[Any] | None, faults: Faults
    ) -> None:
        if wanted is None or values is None or values.count(wanted) == len(values):
            return
        for row, value in enumerate(values):
            if not is_blank(value) and spelling(value) != spelling(wanted):
                problem = f"its model_version is {quoted(value)}, and this stream's is {wanted!r}"
                faults.setdefault(row, Fault(Reason.MODEL_VERSION, problem))

    def _proba(self, rows: Rows, pred: Ints | None, model: int) -> tuple[Floats | None, Faults]:
        """The posteriors as one model reads them. If it has no use for them, a pred is enough."""
        proba, faults = self._posteriors[model].read(rows, pred)
        if pred is not None and not self._schemas[model].uses_proba:
            faults = {row: fault for row, fault in faults.items() if pred[row] < 0}
        return proba, faults

    def _stand_in(
        self,
        unanswered: Bools,
        pred: Ints,
        proba: Floats | None,
        version: Ints | None,
        faults: Faults,
        fault: Fault,
    ) -> Floats:
        """Gives each record without a verdict the mix that such records had in the reference."""
        proba = np.full((len(pred), len(self._schema.classes)), np.nan) if proba is None else proba
        for i, schema in enumerate(self._schemas):
            of_model = unanswered if version is None else unanswered & (version == i)
            if schema.unanswered:
                pred[of_model] = np.argmax(schema.unanswered)
                proba[of_model] = schema.unanswered
            else:
                reject(faults, of_model, fault)
        return proba

    def _classes(self, rows: Rows, field: str, faults: Faults) -> Ints | None:
        if by_row := rows.sparse(self.columns.single.get(field, NO_KEY)):
            given_rows = list(by_row)
            classes = np.full(len(rows), ABSENT)
            sparse_faults = Faults()
            classes[given_rows] = read_classes(
                list(by_row.values()), field, self._schema, sparse_faults
            )
            for i, fault in sparse_faults.items():
                faults.setdefault(given_rows[i], fault)
            return classes
        if coded := rows.coded(self.columns.single.get(field, NO_KEY)):
            positions = self._schema.index.find_all(coded.values)
            if (positions != UNKNOWN).all():
                return positions[coded.codes]
        if (values := self._column(rows, field)) is None:
            return None
        return read_classes(values, field, self._schema, faults)

    def _times(self, rows: Rows, arrival: int, faults: Faults) -> Ints:
        key = self.columns.single.get("ts", NO_KEY)
        settings = self._settings
        times = self._time_reader.read(rows, key, faults)
        is_stated = times is not None
        times = np.full(len(rows), NO_TIME) if times is None else times
        absent = times == NO_TIME
        if settings.undated == "rejected":
            reject(faults, absent, _UNDATED)
        times[absent] = arrival if settings.undated == "arrival" else 0
        if is_stated and settings.max_future is not None:
            for row in np.flatnonzero(times > arrival + settings.max_future).tolist():
                problem = (
                    f"its time, {rfc3339(int(times[row]))}, is more than "
                    f"{format_duration(settings.max_future)} ahead of this machine's clock. If it "
                    "is no epoch number, set a time format"
                )
                faults.setdefault(row, Fault(Reason.FUTURE_TIMESTAMP, problem))
        return times


def _weigh_faults(batch: Batch, faults: Faults) -> None:
    """Gives each fault the records of its row. A row of none has nothing to reject."""
    counts = batch.counts
    reject(faults, batch.is_answered & (counts > _MOST_LABELLED), _TOO_MANY_LABELS)
    for row in list(faults):
        faults[row] = faults[row]._replace(records=int(counts[row]))
        if not counts[row]:
            del faults[row]


def _without_empty(batch: Batch) -> Batch:
    return batch if batch.count is None else batch.where(batch.count > 0)


def reject(faults: Faults, is_bad: Bools, fault: Fault) -> None:
    """Gives the fault to each of those rows that has none yet."""
    for row in np.flatnonzero(is_bad).tolist():
        faults.setdefault(row, fault)


def models_in(version: Ints | None) -> list[int]:
    """The positions of the models that some record is of."""
    return [0] if version is None else np.unique(version[version >= 0]).tolist()


def by_version(
    read: Callable[[int], tuple[Floats | None, Faults]],
    models: Iterable[int],
    version: Ints | None,
    faults: Faults,
) -> Floats | None:
    """Reads all the scores as each model would, and keeps for each record its own model's."""
    merged = None
    for model in models:
        scores, model_faults = read(model)
        for row, fault in model_faults.items():
            if version is None or version[row] == model:
                faults.setdefault(row, fault)
        if merged is None or scores is None:
            merged = scores
        else:
            merged[version == model] = scores[version == model]
    return merged


def _likeliest(proba: Floats) -> Ints:
    """Each record's likeliest class. For a few, this is several times quicker than ``argmax``."""
    if proba.shape[1] > _FEW_CLASSES:
        return proba.argmax(axis=1)
    best = proba[:, 0]
    likeliest = np.zeros(len(proba), dtype=np.int8)
    for c, column in enumerate(proba.T[1:], 1):
        np.maximum(likeliest, (column > best) * np.int8(c), out=likeliest)
        best = np.maximum(best, column)
    return likeliest.astype(np.int64)
