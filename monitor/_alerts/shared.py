"""The baselines as replicas share them.

Each ``accept`` stamps its segments, and of two copies the later stamp wins, segment by segment.
Where the stamps are equal, a replica that has seen under half the other's records takes the
other's numbers, so one that starts empty also gets what was learnt and never accepted.
"""

from collections.abc import Iterable, Mapping
from itertools import starmap
from typing import Annotated

import msgspec
import numpy as np

from mlquantify.typing import Array, Floats, Ints
from monitor._alerts.baselines import Baselines
from monitor._alerts.season import Season
from monitor._base.errors import Refusal
from monitor._base.state import State, States
from monitor._data.batch import SegmentKey
from monitor._estimate.window import SolvedWindow
from monitor._plan.plan import Plan

_FORMAT = 1
_NUMBER = np.dtype("<f8")
_ACCEPTED = "accepted"
_ADOPTED = "adopted"
Whole = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
ByRow = dict[str, Array | Season]


class Stamp(msgspec.Struct, frozen=True, order=True):
    time: Whole = 0
    """It is 0 for a segment that was never accepted."""
    is_undone: bool = False
    is_of_scores: bool = False
    """Whether only the scores were accepted, and not the shares."""


class SegmentBaseline(msgspec.Struct, frozen=True):
    """All that is normal for one segment: its mix, its past, its season and its scores' range."""

    segment: SegmentKey
    stamp: Stamp
    measure: str
    """The models that measured it."""
    values: dict[str, bytes]


class BaselinesCopy(msgspec.Struct, frozen=True):
    settings: str
    records: Whole
    accepted_at: int | None
    """The end of the last window that was accepted."""
    latest: int | None
    """The end of the latest window."""
    model: str
    versions: list[str]
    """Those that are taken for the model's."""
    segments: list[SegmentBaseline]


class SharedState(State):
    stepwise = True

    settings: str = ""
    edition: int = 0
    """It rises whenever a peer may have something new to take."""
    stamps: dict[SegmentKey, Stamp] = {}
    waiting: dict[SegmentKey, SegmentBaseline] = {}
    """A peer's, until the segment comes here."""
    accepted_at: int | None = None
    judged_from: int | None = None
    """A peer has judged the windows that end earlier, by the baselines of their own time."""


def by_row_of(key: str, state: State, season: Season | None = None) -> ByRow:
    """A state's arrays, and its season if it has one, under names that replicas agree on."""
    fields = msgspec.structs.asdict(state).items()
    arrays = {f"{key}.{name}": x for name, x in fields if isinstance(x, np.ndarray)}
    return arrays | ({f"{key}.season": season} if season else {})


class SharedBaselines:
    def __init__(
        self,
        plan: Plan,
        states: States,
        baselines: Baselines,
        of_kinds: ByRow,
    ) -> None:
        """``of_kinds`` is what the kinds of alert take for normal, beside the baselines."""
        self._plan = plan
        self._index = plan.index
        self._baselines = baselines
        self._by_row = by_row_of("baselines", baselines.state, baselines.season)
        self._by_row |= by_row_of("past", baselines.past.state) | of_kinds
        config = plan.config
        alerts = config.alerts
        season = alerts.season and (alerts.season, config.timezone)
        shape = (_FORMAT, plan.model.classes, plan.index.is_multi_label, config.segment_by)
        meaning = (config.weight_by, alerts.baseline, alerts.method, season)
        self.settings = msgspec.json.encode([shape, meaning], order="sorted").decode()
        self.state = states.keep("shared_baselines", SharedState())

    def resume(self) -> None:
        if self.state.settings != self.settings:
            self.state.settings = self.settings
            self.state.waiting = {}
            self.state.edition += 1

    def stamp(
        self,
        segments: Iterable[SegmentKey],
        now: int,
        accepted_at: int | None,
        is_of_scores: bool = False,
    ) -> None:
        """Note an ``accept`` of the window with that end, or without one, its undoing. A stamp is
        later than all that are known, whatever the clocks say."""
        state = self.state
        newest = max(state.stamps.values(), default=Stamp())
        stamp = Stamp(max(now, newest.time + 1), accepted_at is None, is_of_scores)
        self.note_stamps(dict.fromkeys(segments, stamp))
        state.accepted_at = state.accepted_at if accepted_at is None else accepted_at

    def note_stamps(self, stamps: Mapping[SegmentKey, Stamp]) -> None:
        state = self.state
        newest_first = sorted({**state.stamps, **stamps}.items(), key=lambda x: x[1], reverse=True)
        state.stamps = dict(newest_first[: 2 * self._plan.slots])
        state.waiting = {key: x for key, x in state.waiting.items() if key not in stamps}
        state.edition += 1

    def stamp_of(self, segment: SegmentKey) -> Stamp:
        return self.state.stamps.get(segment, Stamp())

    def segments(self, keys: Mapping[int, SegmentKey]) -> list[SegmentBaseline]:
        """Each one's baseline. ``keys`` are the slots' segments."""
        stamps = self.state.stamps.items()
        undone = {key: SegmentBaseline(key, x, "", {}) for key, x in stamps if x.is_undone}
        present = {each.segment: each for each in starmap(self._of_slot, keys.items())}
        return list((undone | present | self.state.waiting).values())

    def _of_slot(self, slot: int, segment: SegmentKey) -> SegmentBaseline:
        rows = self._index.rows_of([slot])
        state = self._baselines.state
        unknown = np.full(self._index.k, np.nan)
        values = {
            name: part.copy_of(rows) if isinstance(part, Season) else part[rows]
            for name, part in self._by_row.items()
        }
        values[_ACCEPTED] = np.array([state.accepted.get(row, unknown) for row in rows.tolist()])
        values[_ADOPTED] = np.array([row in state.adopted for row in rows.tolist()])
        packed = {name: array.astype(_NUMBER).tobytes() for name, array in values.items()}
        measure = self._baselines.past.state.measure
        return SegmentBaseline(segment, self.stamp_of(segment), measure, packed)

    def wanted(self, copy: BaselinesCopy, is_younger: bool) -> list[SegmentBaseline]:
        """Those of a peer's that should replace ours. A copy that does not suit is a Refusal."""
        if copy.settings != self.settings:
            raise Refusal(
                409,
                "the replicas differ in this stream's classes, segment_by, weight_by, baseline, "
                "method or season, so they cannot share baselines",
            )
        if not all(map(self._is_well_formed, copy.segments)):
            raise Refusal(422, "these baselines do not have this stream's shape")
        return [
            each
            for each in copy.segments
            if each.stamp > self.stamp_of(each.segment)
            or (is_younger and each.values and each.stamp == self.stamp_of(each.segment))
        ]

    def _is_well_formed(self, baseline: SegmentBaseline) -> bool:
        problems = self._index.problems
        sizes = {_ACCEPTED: problems * self._index.k, _ADOPTED: problems}
        for name, packed in baseline.values.items():
            size = len(packed) / _NUMBER.itemsize
            part = self._by_row.get(name)
            if isinstance(part, Season):
                fits = size % 1 == 0 and part.is_copy(np.frombuffer(packed, _NUMBER), problems)
            else:
                fits = size == (sizes.get(name, size) if part is None else part[:problems].size)
            if not fits:
                return False
        is_whole = not baseline.values or baseline.values.keys() >= sizes.keys()
        return is_whole and len(baseline.segment) in (0, len(self._plan.config.segment_by))

    def put(self, baseline: SegmentBaseline, slot: int | None) -> None:
        """Make a peer's baseline ours, now or when its segment gets a slot."""
        if not baseline.values:
            return
        if slot is not None:
            self.state.waiting.pop(baseline.segment, None)
            self._put_in_rows(baseline, self._index.rows_of([slot]))
        elif baseline.segment in self.state.waiting or len(self.state.waiting) < self._plan.slots:
            self.state.waiting[baseline.segment] = baseline

    def _put_in_rows(self, baseline: SegmentBaseline, rows: Ints) -> None:
        def numbers(name: str) -> Floats:
            return np.frombuffer(baseline.values[name], _NUMBER).copy()

        for name in self._by_row.keys() & baseline.values.keys():
            if isinstance(part := self._by_row[name], Season):
                part.take(rows, numbers(name))
            else:
                part[rows] = numbers(name).reshape(part[rows].shape)
        accepted = numbers(_ACCEPTED).reshape(len(rows), -1)
        self._baselines.took(rows, baseline.segment, accepted, numbers(_ADOPTED) > 0)
        self._baselines.measured_by(rows, baseline.measure)

    def claim(self, window: SolvedWindow) -> None:
        """Give the segments that have come the baselines that waited for them."""
        slots = self._index.slots_of(window.rows).tolist() if self.state.waiting else ()
        for slot, segment in zip(slots, window.segments, strict=False):
            if waiting := self.state.waiting.get(segment):
                self.put(waiting, slot)

    def was_judged_elsewhere(self, window: SolvedWindow) -> bool:
        return self.state.judged_from is not None and window.end_time < self.state.judged_from

    def rewind(self, now: int) -> None:
        """Forget times that a wrong clock has put in the future."""
        state = self.state
        state.judged_from = state.judged_from and min(state.judged_from, now)
        state.accepted_at = state.accepted_at and min(state.accepted_at, now)
