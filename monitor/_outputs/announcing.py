"""Tells the log of a running stream's alerts and incidents."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from logging import INFO, WARNING

from monitor._alerts.describing import without_mirrors
from monitor._base.logs import log
from monitor._data.alerts import Event
from monitor._outputs import wording
from monitor._outputs.documents import alert_document, incident_document
from monitor._plan.plan import Plan
from monitor._stream.step import Step


def announce(plan: Plan, step: Step) -> None:
    for event in _told_once(plan, step.events):
        alert = event.alert
        fields = alert_document(alert, plan) | {"stream": plan.name}
        del fields["message"]
        if event.state == "cleared":
            log(INFO, "alert_cleared", wording.how_it_ended(alert), **fields)
        else:
            log(WARNING, "alert_firing", wording.message(alert), **fields)
    for incident in step.incidents:
        fields = incident_document(incident) | {"stream": plan.name}
        del fields["summary"]
        level = INFO if incident.ending else WARNING
        name = "incident_ended" if incident.ending else "incident_opened"
        log(level, name, wording.summary(incident), **fields)


def _told_once(plan: Plan, events: Sequence[Event]) -> Iterator[Event]:
    """Leave out the mirror image of a move between two classes."""
    for _, group in groupby(events, lambda event: event.at):
        alike = list(group)
        told = set(map(id, without_mirrors(plan, [event.alert for event in alike])))
        yield from (event for event in alike if id(event.alert) in told)
