"""Tells the log of a running stream's alerts and incidents."""

from logging import INFO, WARNING

from monitor._base.logs import log
from monitor._outputs import wording
from monitor._outputs.documents import alert_document, incident_document
from monitor._plan.plan import Plan
from monitor._stream.step import Step


def announce(plan: Plan, step: Step) -> None:
    for event in step.events:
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
