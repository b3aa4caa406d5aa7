"""Gives a stream's baselines to a replica, and takes a replica's."""

from collections.abc import Mapping

from monitor._alerts.alerts import Alerts
from monitor._alerts.shared import BaselinesCopy, SegmentBaseline
from monitor._data.batch import SegmentKey
from monitor._plan.plan import Plan


class Replicating:
    def __init__(
        self, plan: Plan, alerts: Alerts, keys: Mapping[int, SegmentKey], records: int
    ) -> None:
        """``keys`` are the slots' segments, and ``records`` all that the stream has counted."""
        self._plan = plan
        self._alerts = alerts
        self._shared = alerts.shared
        self._keys = keys
        self._records = records

    def copy(self, latest: int | None) -> BaselinesCopy:
        versions = self._alerts.unknown_versions.state
        return BaselinesCopy(
            settings=self._shared.settings,
            records=self._records,
            accepted_at=self._shared.state.accepted_at,
            latest=latest,
            model=versions.model,
            versions=sorted(versions.known),
            segments=self._shared.segments(self._keys),
        )

    def wanted(self, copy: BaselinesCopy) -> list[SegmentBaseline]:
        return self._shared.wanted(copy, self._is_younger(copy))

    def _is_younger(self, copy: BaselinesCopy) -> bool:
        return 2 * self._records < copy.records

    def take(self, copy: BaselinesCopy, now: int) -> None:
        """What the peer has accepted or undone ends the same alerts here."""
        shared = self._shared
        slots = {key: slot for slot, key in self._keys.items()}
        wanted = self.wanted(copy)
        newer = {x.segment: x.stamp for x in wanted if x.stamp > shared.stamp_of(x.segment)}
        present = {slots[key]: stamp for key, stamp in newer.items() if key in slots}
        undone = sorted(slot for slot, stamp in present.items() if stamp.is_undone)
        of_scores = sorted(slot for slot, stamp in present.items() if stamp.is_of_scores)
        accepted = sorted(present.keys() - {*undone, *of_scores})
        self._alerts.scores_accepted_elsewhere(self._plan.index.rows_of(of_scores))
        self._alerts.accepted_elsewhere(self._plan.index.rows_of(accepted))
        self._alerts.reset(self._plan.index.rows_of(undone))
        if newer:
            shared.note_stamps(newer)
        for baseline in wanted:
            shared.put(baseline, slots.get(baseline.segment))
        if any(not baseline.segment for baseline in wanted):
            self._alerts.unknown_versions.take(copy.model, copy.versions)
        self._alerts.baselines.resume()
        state = shared.state
        state.accepted_at = _latest(state.accepted_at, copy.accepted_at)
        judged = copy.latest if self._is_younger(copy) else copy.accepted_at
        state.judged_from = _latest(state.judged_from, judged and min(judged, now))


def _latest(*times: int | None) -> int | None:
    return max((time for time in times if time is not None), default=None)
