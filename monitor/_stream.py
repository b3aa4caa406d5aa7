"""Takes parsed rows through checking and the engine. ``run`` and ``replay`` both drive it."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from logging import WARNING
from typing import Self

from monitor._audit.desk import Desk
from monitor._audit.join import JoinStore
from monitor._decode.assemble import Assembler
from monitor._decode.rows import Rows
from monitor._engine.engine import Engine, Window
from monitor._logs import log
from monitor._plan import Plan
from monitor._records.batch import Batch, Fault, Faults

RECENT_REJECTIONS = 20
_EXAMPLE_CHARACTERS = 300
# A few departures from the decision rule may be rounding; this many, at this rate, are not.
_LEAST_DEPARTURES = 20
_LEAST_DEPARTURE_RATE = 0.005
_BIASED = (
    "the labelled records' scores do not look like the stream's, so they are not a random sample "
    "and `audited` will be biased. Review a random sample, or send each audit_probability."
)


@dataclass(frozen=True)
class Rejection:
    time: int
    reason: str
    message: str
    record: str

    @classmethod
    def of(cls, time: int, fault: Fault, record: str) -> Self:
        message, record = (
            text[:limit].encode(errors="replace").decode()  # JSON can hold half a character
            for text, limit in ((fault.message, 1000), (record, _EXAMPLE_CHARACTERS))
        )
        return cls(time, fault.reason.value, message, record)


@dataclass(frozen=True)
class Outcome:
    windows: list[Window]
    faults: Faults
    newest: int | None
    """The latest time among the records that were counted."""


class Stream:
    def __init__(self, plan: Plan, joins: JoinStore | None = None, live: bool = False) -> None:
        """``joins`` is needed for labels that do not come on their records."""
        self.plan = plan
        self.engine = Engine(plan)
        self.desk = Desk(plan, self.engine, joins, remembers=live) if joins else None
        self.sample: Callable[[Batch], Batch] | None = None
        """Chooses which labels are audited, where not all are."""
        self.accepted = 0
        self.rejected: Counter[str] = Counter()
        self.recent: deque[Rejection] = deque(maxlen=RECENT_REJECTIONS)
        self.rule_differs = False
        self.decided = self.departures = 0

    def ingest(
        self, rows: Rows, assembler: Assembler, arrival: int, ceiling: int | None = None
    ) -> Outcome:
        batch, faults = assembler.batch(rows, arrival)
        batch = self.desk.attach(batch) if self.desk else batch
        auditor = self.engine.auditor
        was_biased = auditor and auditor.check.biased
        fed = self.engine.feed(self.sample(batch) if self.sample else batch, arrival, ceiling)
        faults |= fed.faults
        if self.desk:
            self.desk.remember(fed.counted, fed.panes, arrival)
        if auditor and auditor.check.biased and not was_biased:
            log(WARNING, "audit_biased", _BIASED, stream=self.plan.name)
        self.accepted += len(rows) - len(faults)
        if faults:
            self.rejected.update(fault.reason.value for fault in faults.values())
            self.note(rows, faults, arrival)
        self._watch_decisions(batch)
        return Outcome(fed.windows, faults, int(fed.counted.ts.max()) if len(fed.counted) else None)

    def note(self, rows: Rows, faults: Faults, now: int) -> None:
        for row in sorted(faults)[-RECENT_REJECTIONS:]:
            self.recent.append(Rejection.of(now, faults[row], rows.text(row)))

    def _watch_decisions(self, batch: Batch) -> None:
        model = self.plan.model
        if model.rule is None or batch.proba is None or self.rule_differs:
            return
        self.departures += model.rule.count_departures(batch.proba, batch.pred)
        self.decided += len(batch)
        expected = model.rule.departures * self.decided
        least = max(_LEAST_DEPARTURES, _LEAST_DEPARTURE_RATE * self.decided)
        too_many = self.departures > 3 * expected + least
        if too_many or expected > 10 * self.departures + least:
            self.rule_differs = True
            message = (
                "this stream's pred follows another decision rule than the reference's, which "
                f"chose {model.rule.describe(model.classes)}. CC and GACC will be biased: send "
                "pred made by the same rule, or refit with the new one."
            )
            log(WARNING, "decision_rule", message, stream=self.plan.name)
        elif self.decided > 100_000:  # forget slowly, so that a later change still shows
            self.decided, self.departures = self.decided // 2, self.departures // 2
