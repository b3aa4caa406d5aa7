"""Runs old records through a stream, as the daemon would have."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import starmap
from logging import INFO, WARNING
from math import inf
from typing import Any

import numpy as np

from monitor._alerts import PAGING
from monitor._alerts.incidents import IncidentBook
from monitor._base.errors import InputError, counted, listed
from monitor._base.logs import log
from monitor._base.state import States
from monitor._config.stream import NATIVE, ONCE_A_LOAD
from monitor._data.answers import LabelOutcome
from monitor._data.batch import Batch
from monitor._data.evidence import Evidence
from monitor._data.faults import Fates, Faults, Reason
from monitor._data.figures import Figures
from monitor._data.names import folded
from monitor._data.rows import WHOLE
from monitor._jobs.history import history_of, server_in
from monitor._labels.simulation import Simulation
from monitor._outputs.documents import Document, incident_document
from monitor._plan.decoding import decoder_for
from monitor._plan.options import plan_from_options
from monitor._read.fields.columns import NO_KEY
from monitor._read.fields.labels import LABEL_FIELDS
from monitor._read.fields.numbers import number, unpacked
from monitor._read.fields.raters import repeated_ids
from monitor._read.fields.values import reviewer_column
from monitor._read.files.inputs import inputs_of
from monitor._read.files.opening import Input, rows_again
from monitor._read.files.rows import Rows
from monitor._read.formats.translate import Translator
from monitor._read.plan import ReadingPlan
from monitor._read.prometheus.columns import COUNT
from monitor._stream.intake import Decoded
from monitor._stream.pipeline import Pipeline
from monitor._stream.step import Step

_NO_TRUTH = "If their label column is not the truth, leave it out with --field label="
_FEW_JOINED = (
    "some labels match no record's id, and the rest may be a biased part. A spreadsheet changes "
    "ids such as 007 or 2e5: import them as text, or work from the list that `review` writes."
)
_MOST_INCIDENTS = 100_000
_INCIDENTS_TOLD = 20
_SPANS = ("config", "window", "size", "period", "periods")
_MANY_OTHERS = 10
_SOME_AMOUNT = 0.01


class Replay:
    """The options are those of :func:`replay`."""

    def __init__(self, records: Any, model: Any, with_truth: bool = False, **options: Any) -> None:
        labels = options.pop("labels", None)
        encoding = options.pop("encoding", None)
        query = options.pop("query", None)
        labels_query = options.pop("labels_query", None)
        seed = abs(options.pop("seed", None) or 0)
        span = (options.pop("from_", None), options.pop("to", None))
        url = server_in(records, options, span)
        rate = options.get("audit")
        if not (is_rate := isinstance(rate, int | float) and not isinstance(rate, bool)):
            rate = None
        elif not 0 < rate <= 1:
            raise InputError(f"--audit takes a fraction above 0 and at most 1, not {rate:g}")
        if not isinstance(delay := options.pop("label_delay", None) or 0, int) or delay < 0:
            raise InputError(f"--label-delay takes a whole number of windows, not {delay!r}")
        if is_rate and options.get("review") is not None:
            raise InputError("give --audit for an even sample of the labels, or --review; not both")
        if is_rate or ((labels is not None or delay) and not options.get("audit")):
            options["audit"] = True
        if answer := options.pop("labels_answer", None):
            audit = options.get("audit")
            options["audit"] = {**(audit if isinstance(audit, Mapping) else {}), "answer": answer}
        label_inputs = []
        fields = options.get("fields") or {}
        if labels is not None:
            label_inputs = inputs_of(labels, fields, encoding, labels_query, "--labels-query")
        if label_inputs and fields:
            inputs = inputs_of(
                records, fields, encoding, query, records_at=options.get("records_at")
            )
            options |= _shared_out(options, label_inputs[0], inputs[0])
        if query and options.get("config") is None and options.get("unique_ids") is None:
            options |= ONCE_A_LOAD
        if all(options.get(key) is None for key in _SPANS):
            options |= {"window": "all", "kinds": options.get("kinds") or []}
        plan = plan_from_options(model, options)
        self.period = options.get("period") or not plan.config.has_windows
        """Whether the periods stand in for the windows."""
        self.plan = plan
        self._decoder = decoder_for(plan, reads_labels=with_truth)
        simulation = Simulation(rate or 1, seed, delay, knows_truth=with_truth)
        self.pipeline = Pipeline(plan, self._decoder, self._take_step, simulation=simulation)
        self._intake = self.pipeline.intake
        self._counters = self.pipeline.counters
        self._show: Callable[[Sequence[Figures]], None] = lambda _: None
        self.format = plan.config.format
        config = plan.config
        if url:
            self._inputs: list[Input] = [history_of(plan, *span)]
        else:
            self._inputs = inputs_of(
                records, config.fields, encoding, query, records_at=config.records_at
            )
        first = self._inputs[0].name
        more = len(self._inputs) - 1
        self.name = f"{first} and {more:,} more" if more else first
        # The daemon reads JSON by its config alone. Without one, a look at the keys is a help.
        self._recognises = options.get("config") is None
        self._has_labels = labels is not None
        self.examples: dict[str, str] = {}
        self.reading: ReadingPlan | None = None
        self._windows = Counter[str]()
        self._incidents = IncidentBook(plan, _MOST_INCIDENTS, States())
        self._last: Figures | None = None
        self.pages = 0
        self._amount = 0.0
        self.predicted = np.zeros(len(plan.model.classes), int)
        self.has_lists = False
        """Whether the first records give their scores by position."""
        for source in label_inputs:
            self._load(source)

    def run(self, show: Callable[[Sequence[Figures]], None] = lambda _: None) -> None:
        """Count all the records, and ``show`` the windows as they close."""
        self._show = show
        with self._intake.sorting():
            self.read(self._intake.take)
        if moment := self._inputs[-1].complete_until:
            self._intake.tick(False, moment)
        self._intake.finish()

    def _take_step(self, step: Step) -> None:
        self._note(lambda row: f"record {row + 1}", step.faults)
        for window in step.closed:
            self._windows["estimated"] += bool(window.primary_of(WHOLE))
            self._windows["marked"] += window.rejections_matter()
            self._windows["drifted"] += int(window.evidence[WHOLE] == Evidence.DRIFTED)
            self._follow_incidents(window)
        self._show(step.closed)

    def _follow_incidents(self, window: Figures) -> None:
        assert window.window
        changed = self._incidents.follow(window, window.alerts, window.window.events, window.moment)
        self.pages += sum(not incident.ending for incident in changed)
        if not (window.is_partial and self._last):
            self._last = window

    def incidents(self) -> list[Document]:
        """In order of their starts. Each is one page."""
        still_open = self._incidents.current(self._last, self._last.alerts) if self._last else ()
        every = sorted([*self._incidents.state.past, *still_open], key=lambda x: x.start)
        return [incident_document(x, self.plan.config.window.size.is_time) for x in every]

    def summary(self) -> Document:
        return {
            "pages": self.pages,
            "accepted": self._counters.accepted,
            "rejected": dict(self._counters.rejected),
            "incidents": self.incidents(),
        }

    def periods(self) -> list[Figures]:
        reader = self.pipeline.periods()
        return list(starmap(reader.figures, reader.chosen(self.plan.config.periods)))

    def conclude(self) -> None:
        """Sum up what was rejected, and fail if that is most of the file."""
        counters = self._counters
        accepted = counters.accepted
        rejected = counters.rejected
        labels = counters.labels
        summary = f"{self.name}: {accepted:,} records used, {rejected.total():,} rejected"
        if counters.repeated:
            summary += f", {counters.repeated:,} repeated"
        commonest = sorted(rejected, key=lambda why: (-rejected[why], why))
        reasons = [f"{rejected[why]:,} {why}, first at {self.examples[why]}" for why in commonest]
        if rejected.total() > accepted or not accepted:
            outcome = "That is most of the file." if rejected else "It has no records."
            error = InputError("\n  ".join([f"{summary}. {outcome}", *reasons]))
            error.file = None if self._inputs[0].is_pipe else self._inputs[0].name
            raise error
        for line in (summary, *reasons):
            log(WARNING if rejected else INFO, "summary", line)
        waiting = labels[LabelOutcome.WAITING]
        joined = labels[LabelOutcome.JOINED]
        if overruled := self.pipeline.engine.labels.arrivals.overruled:
            problem = f"{overruled:,} of the records' own labels gave way to those of --labels"
            log(WARNING, "labels", f"{problem}. {_NO_TRUTH}")
        if self._has_labels:
            log(INFO, "summary", f"{joined:,} of {waiting:,} labels found their record")
        if self._has_labels and joined < 0.99 * waiting:
            log(WARNING, "labels", _FEW_JOINED)
        self._tell_of_gold()
        if self.plan.config.audit and not (joined or labels[LabelOutcome.INLINE]):
            log(WARNING, "summary", "no record had a label, so there is no audited estimate")
        is_watched = not self.period and not self.plan.config.window.is_all
        if is_watched and set(PAGING) & set(self.plan.config.alerts.kinds):
            self._tell_of_incidents()
        for doubt in self._doubts() if self._windows else ():
            log(WARNING, "summary", doubt)

    def _tell_of_incidents(self) -> None:
        incidents = self.incidents()[-_INCIDENTS_TOLD:]
        for incident in incidents:
            log(INFO, "incident", f"{incident['kind']}: {incident['summary']}")
        is_cut = self.pages > len(incidents)
        some = f", of which those are the last {len(incidents)}" if is_cut else ""
        log(INFO, "summary", f"these settings would have sent {counted(self.pages, 'page')}{some}")

    def _is_strangely_alike(self) -> bool:
        """Whether all are predicted to be of one class, where the reference foresees others."""
        if np.count_nonzero(self.predicted) != 1:
            return False
        others = 1 - self.plan.model.predicted_mix[self.predicted.argmax()]
        return others * self.predicted.sum() > _MANY_OTHERS

    def _doubts(self) -> Iterator[str]:
        """About the figures as a whole. They come last, where they are seen."""
        doubts = self._decoder.doubts
        if doubts.unanswered and not self._counters.rejected.get(Reason.NO_ANSWER):
            yield f"some records count as unanswered: {doubts.unanswered}"
        if (marked := self._windows["marked"]) and not self.period:
            yield (
                f"the rejected records could change the figures of {marked:,} of the windows, "
                "which are marked. `inspect` shows how the file is read."
            )
        if self._windows["drifted"] and not self.plan.config.audit:
            yield (
                "the scores have drifted from the reference, so an estimate may be off by more "
                "than its interval. True labels for a random sample would correct that."
            )
        if self._is_strangely_alike():
            name = self.plan.model.classes[self.predicted.argmax()]
            yield f"every record is read as {name!r}. `inspect` shows how the file is read."
        lost = doubts.rejected_amount
        if lost > _SOME_AMOUNT * (lost + self._amount):
            yield (
                f"the rejected records hold {lost / (lost + self._amount):.1%} of the amount, "
                "which the figures leave out."
            )
        if not (self._windows["estimated"] or self.period):
            least = self.plan.config.window.min_records
            yield (
                f"there is no estimate: no window had {least:,} usable records (--min-records). "
                "`inspect` shows how the file is read."
            )

    def _tell_of_gold(self) -> None:
        if not (self.plan.config.audit and self.plan.config.audit.reviewers):
            return
        snapshot = self.pipeline.snapshot()
        answers = {name: reviewer.answers for name, reviewer in snapshot.reviewers.items()}
        if absent := [name for name, count in answers.items() if not count]:
            others = listed(name for name, count in answers.items() if count) or "no reviewer"
            log(WARNING, "labels", f"no label is by {listed(absent)}; they name {others}")
        why = (
            ": with a budget, only those that were drawn"
            if self.plan.config.audit.gold_budget
            else ""
        )
        log(INFO, "summary", f"{sum(snapshot.gold_labels):,} gold labels count{why}")

    def read(self, take: Callable[[Decoded], Fates], at_most: float = inf) -> None:
        """Decode every input, and have its records taken. It stops soon after ``at_most``."""
        for source in self._inputs:
            prefix = f"{source.name}, row" if len(self._inputs) > 1 else "row"
            with source.open(self._translator) as contents:
                for i, rows in enumerate(
                    contents.keyed(self._recognises, self._decoder.rows_at_once)
                ):
                    if i == 0:
                        self._look_at(rows)
                    decoded = self._intake.decode(rows)
                    self._see(decoded.batch)
                    self._note(partial(_place, prefix, rows), take(decoded).faults)
                    if question := self._decoder.question:
                        raise question
                    if self._counters.accepted >= at_most:
                        return
                if self.reading is None and source is self._inputs[-1]:
                    raise InputError("it has a header, but no records")

    def _see(self, batch: Batch) -> None:
        if batch.pred.ndim == 1:
            self.predicted += np.bincount(
                batch.pred.clip(0), batch.count, len(self.predicted)
            ).astype(int)
        if batch.amount is not None:
            self._amount += float(batch.amount @ batch.counts)

    def _note(self, place: Callable[[int], str], faults: Faults) -> None:
        for row, (reason, message, _) in sorted(faults.items()):
            if reason not in self.examples:
                self.examples[reason] = f"{place(row)}: {message}"

    def _translator(self, guessed: str) -> Translator | None:
        if self.format == NATIVE != guessed and self._recognises and not self.plan.config.fields:
            log(INFO, "format", f"reading it as {guessed}")
            self.format = guessed
        return self._decoder.translator(self.format)

    def _load(self, source: Input) -> None:
        """Read a file of labels. They wait for their records, as those that come early do."""
        corrected = self._counters.labels[LabelOutcome.CORRECTED]
        has_reviewers = False
        with source.open() as contents:
            seen = 0
            bad = 0
            example = ""
            for rows in contents.keyed(recognise=True):
                faults, _ = self._intake.label(rows)
                columns = self._decoder.label_reader(rows.keys, rows.is_table).columns
                has_reviewers |= bool(reviewer_column(rows, columns))
                seen = seen + len(rows)
                bad = bad + len(faults)
                if faults and not example:
                    example = f"row {rows.places[min(faults)]}: {faults[min(faults)].message}"
            if question := self._decoder.question:
                raise question
            if 2 * bad > seen:
                raise InputError(f"most of its labels cannot be used, first at {example}")
        outcomes = self._counters.labels
        if replaced := outcomes[LabelOutcome.CORRECTED] - corrected:
            by_reviewer = (
                f"{replaced:,} labels differ from the same reviewer's earlier one. The last counts."
            )
            problem = by_reviewer if has_reviewers else repeated_ids(replaced, "The last counts")
            log(WARNING, "labels", f"{source.name}: {problem}")
        if bad:
            log(WARNING, "labels", f"{source.name}: {bad:,} labels rejected, first at {example}")

    def _look_at(self, first: Rows) -> None:
        """Say how the first rows are read, and settle what only the whole input can."""
        reader = self._decoder.reader(first.keys, first.is_table)
        reader.check_columns(first)
        if self.reading is not None:
            return
        decoder = self._decoder
        self.reading = decoder.look(first, partial(rows_again, self._inputs, self._translator))
        columns = reader.columns
        for name, choice in {} if COUNT in first.keys else columns.unusual().items():
            shown = listed(choice.values()) if isinstance(choice, dict) else repr(choice)
            log(INFO, "columns", f"reading {name} from {shown}")
        keys = [*(columns.single.get(x, NO_KEY) for x in ("proba", "score")), *columns.others[:1]]
        head = first.head(1)
        firsts = (unpacked(x) for key in keys for x in (head.column(key) or ())[:1])
        self.has_lists = any(isinstance(x, list) and x[1:] and _is_score(x[0]) for x in firsts)
        if "%" in (pattern := self.reading.time_format or "") and not self.plan.config.time_format:
            log(INFO, "columns", f"reading its times as {pattern}; --time-format says otherwise")
        named = (key for name, key in columns.single.items() if name in self.plan.config.fields)
        for wanted in (*columns.shared, *named):
            if len(first) and first.column(wanted) is None:
                log(WARNING, "columns", f"none of the first {len(first):,} records has {wanted!r}")
        decoder.follow(self.reading)


def _place(prefix: str, rows: Rows, row: int) -> str:
    return f"{prefix} {rows.places[row]}"


def _is_score(value: Any) -> bool:
    return isinstance(value, list) or (not isinstance(value, dict) and number(value) is not None)


def _shared_out(options: Mapping[str, Any], labels: Input, first: Input) -> dict[str, Any]:
    """Give each --field to the labels' file if that has the column, and to records that do."""

    def keys_of(source: Input) -> set[str]:
        with source.open() as contents:
            return {folded(key.partition(".")[0]) for key in contents.keys}

    labels.keep()
    given = dict(options["fields"])
    theirs = keys_of(labels)
    ours = None if first.is_pipe else keys_of(first)
    for_labels = {
        field: key
        for field, key in given.items()
        if field in LABEL_FIELDS and folded(str(key).partition(".")[0]) in theirs
    }
    for field, key in for_labels.items():
        if (field != "id") if ours is None else folded(key.partition(".")[0]) not in ours:
            del given[field]
    audit = options["audit"] if isinstance(options["audit"], Mapping) else {}
    return {"fields": given, "audit": {"fields": for_labels, **audit}}
