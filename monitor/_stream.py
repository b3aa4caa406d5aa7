"""Takes parsed rows through checking and the engine. ``run`` and ``replay`` both drive it."""

from collections import Counter, deque
from dataclasses import dataclass
from logging import WARNING

from monitor._decode.assemble import Assembler
from monitor._decode.rows import Rows
from monitor._engine.engine import Engine, Window
from monitor._logs import log
from monitor._plan import Plan
from monitor._records.batch import Batch, Faults

RECENT_REJECTIONS = 20
_EXAMPLE_CHARACTERS = 300
# A few departures from the decision rule may be rounding; this many, at this rate, are not.
_LEAST_DEPARTURES = 20
_LEAST_DEPARTURE_RATE = 0.005


@dataclass(frozen=True)
class Rejection:
    time: int
    reason: str
    message: str
    record: str


@dataclass(frozen=True)
class Outcome:
    windows: list[Window]
    faults: Faults


class Stream:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.engine = Engine(plan)
        self.accepted = 0
        self.rejected: Counter[str] = Counter()
        self.recent: deque[Rejection] = deque(maxlen=RECENT_REJECTIONS)
        self.rule_differs = False
        self._decided = self._departures = 0

    def ingest(self, rows: Rows, assembler: Assembler, arrival: int) -> Outcome:
        batch, faults = assembler.batch(rows, arrival)
        windows, left_out = self.engine.feed(batch, arrival)
        faults |= left_out
        self.accepted += len(rows) - len(faults)
        if faults:
            self.rejected.update(fault.reason.value for fault in faults.values())
            for row in sorted(faults)[-RECENT_REJECTIONS:]:
                text = rows.text(row)[:_EXAMPLE_CHARACTERS]
                self.recent.append(Rejection(arrival, *faults[row], text))
        self._watch_decisions(batch)
        return Outcome(windows, faults)

    def _watch_decisions(self, batch: Batch) -> None:
        model = self.plan.model
        if model.rule is None or batch.proba is None or self.rule_differs:
            return
        self._departures += model.rule.count_departures(batch.proba, batch.pred)
        self._decided += len(batch)
        expected = model.rule.departures * self._decided
        least = max(_LEAST_DEPARTURES, _LEAST_DEPARTURE_RATE * self._decided)
        too_many = self._departures > 3 * expected + least
        if too_many or expected > 10 * self._departures + least:
            self.rule_differs = True
            message = (
                "this stream's pred follows another decision rule than the reference's, which "
                f"chose {model.rule.describe(model.classes)}. CC and GACC will be biased: send "
                "pred made by the same rule, or refit with the new one."
            )
            log(WARNING, "decision_rule", message, stream=self.plan.name)
        elif self._decided > 100_000:  # forget slowly, so that a later change still shows
            self._decided, self._departures = self._decided // 2, self._departures // 2
