"""Records of a ``model_version`` for which a stream with one model has none.

They are counted, since a new name need not mean other scores. But a move that they could have
made is put down to them, and not to the true share.
"""

from collections import Counter
from logging import WARNING
from typing import Any

import numpy as np

from mlquantify.typing import Bools, Ints
from monitor._base.errors import quoted
from monitor._base.logs import log
from monitor._base.state import State, States
from monitor._config.stream import MAX_VERSIONS
from monitor._data.batch import OTHER, Batch
from monitor._data.rows import WHOLE
from monitor._estimate.window import SolvedWindow
from monitor._plan.plan import Plan

_OF_MOVE = 0.5
"""Records can move a share by about their part of the traffic. From this much of that, they are
taken for the cause."""
_LONGEST_NAME = 100
_LONG_AGO = -(1 << 62)


class VersionsState(State):
    model: str = ""
    known: set[str] = set()
    """The model's: that of its reference, or else those of its first window."""
    first_pane: int | None = None
    unknown: set[str] = set()
    records: dict[int, dict[str, int]] = {}
    """Of the unknown ones, by pane."""
    calm_windows: int = 0
    """Those in a row that had mostly such records, and in which nothing moved."""
    blamed: set[int] = set()
    """The rows in which they explain what would else be a shift."""


class UnknownVersions:
    def __init__(self, plan: Plan, states: States) -> None:
        self._plan = plan
        self._panes = plan.config.window.panes
        self.state = states.keep("unknown_versions", VersionsState())

    def note(self, batch: Batch, panes: Ints) -> None:
        """Take the versions that some records name."""
        state = self.state
        if state.model != self._plan.model.fingerprint:
            self._start_model()
        if state.first_pane is None and not state.known:
            state.first_pane = int(panes[0])
        names = batch.version_names
        if names is None or not (new := set(names.tolist()) - state.known - {None}):
            return
        is_new = np.fromiter(map(new.__contains__, names.tolist()), bool, len(names))
        pairs = zip(panes[is_new].tolist(), names[is_new].tolist(), strict=True)
        totals = Counter[tuple[int, str]]()
        for pair, count in zip(pairs, batch.counts[is_new].tolist(), strict=True):
            totals[pair] += count
        for (pane, name), records in totals.items():
            self._note(pane, name, records)

    def _start_model(self) -> None:
        model = self._plan.model
        self.state.model = model.fingerprint
        self.state.known = set(filter(None, [model.schema.version]))
        self.state.unknown = set()
        self.state.first_pane = None

    def _note(self, pane: int, name: str, records: int) -> None:
        state = self.state
        is_early = state.first_pane is not None and pane < state.first_pane + self._panes
        if is_early and len(state.known) < MAX_VERSIONS:
            state.known.add(name)
        if name in state.known:
            return
        name = name[:_LONGEST_NAME]
        if name not in state.unknown and len(state.unknown) < MAX_VERSIONS:
            state.unknown.add(name)
            message = (
                f"records of the model_version {quoted(name)} have come, and the model is not for "
                "that version. If its scores differ, so will the estimates: fit a model for it."
            )
            log(WARNING, "model_version", message, stream=self._plan.name)
        name = name if name in state.unknown else OTHER
        of_pane = state.records.setdefault(pane, {})
        of_pane[name] = of_pane.get(name, 0) + records

    def drop_before(self, window: SolvedWindow) -> None:
        first = window.pane.number - self._panes + 1
        self.state.records = {pane: x for pane, x in self.state.records.items() if pane >= first}

    def _in(self, window: SolvedWindow) -> Counter[str]:
        last = window.pane.number
        inside = (x for pane, x in self.state.records.items() if last - self._panes < pane <= last)
        return sum(map(Counter, inside), Counter())

    def commonest(self, window: SolvedWindow) -> str:
        """It is empty if the window has none."""
        return next((name for name, _ in self._in(window).most_common(1)), "")

    def explain(self, window: SolvedWindow, moves: Any) -> Bools:
        """Whether the window has enough of their records for moves of these sizes."""
        part = self._in(window).total() / max(window.records[WHOLE], 1)
        return (part > 0) & (part >= _OF_MOVE * np.abs(moves))

    def note_calm(self, window: SolvedWindow) -> None:
        """Versions under which nothing has moved for some windows evidently suit the model."""
        if (window.pane.number + 1) % self._panes:
            return
        is_mostly = 2 * self._in(window).total() > window.records[WHOLE]
        self.state.calm_windows = self.state.calm_windows + 1 if is_mostly else 0
        if self.state.calm_windows >= self._plan.config.alerts.learn_windows:
            self.accept()

    def start_afresh(self) -> None:
        """Forget the panes, which are numbered anew. The versions stay known or unknown."""
        state = self.state
        state.records = {}
        state.blamed = set()
        if state.first_pane is not None:
            state.first_pane = _LONG_AGO

    def take(self, model: str, names: list[str]) -> None:
        """Know the versions that a replica with the same model knows."""
        state = self.state
        if not names or model != self._plan.model.fingerprint:
            return
        if state.model != model:
            self._start_model()
        state.known |= set(names[: 2 * MAX_VERSIONS])
        state.unknown -= state.known

    def accept(self) -> None:
        """Take them for the model's."""
        state = self.state
        state.known = set(sorted(state.known - state.unknown)[-MAX_VERSIONS:]) | state.unknown
        state.calm_windows = 0
        state.unknown = set()
        state.records = {}
        state.blamed = set()
