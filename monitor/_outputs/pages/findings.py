"""All that the page, the report and Grafana may say about a stream, worst first.

Green means that we know it is fine, now, for everything beneath it.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from monitor._outputs.documents import Document


class Tone(IntEnum):
    """The values are those of a metric."""

    GOOD = 0
    UNKNOWN = 1
    WARN = 2
    BAD = 3


# Each finding's question and title. Those under "state" concern the stream's flow.
_TABLE = {
    Tone.BAD: {
        "failed": ("state", "Taking no records"),
        "broken": ("state", "Its config is broken"),
        "disconnected": ("state", "The source cannot be read"),
        "rejecting": ("state", "Records are being rejected"),
        "anomaly": ("trusted", "The scores have left their range"),
        "shift": ("moved", "The mix has shifted"),
        "doubted": ("trusted", "The method no longer suits the scores"),
        "missed": ("trusted", "The intervals missed the truth"),
    },
    Tone.WARN: {
        "silent": ("state", "The stream is silent"),
        "refused": ("state", "Its posts are refused"),
        "stalled": ("state", "No window closes"),
        "sink": ("state", "The sink cannot be written"),
        "no_labels": ("state", "The labels cannot be read"),
        "old": ("state", "The estimate is old"),
        "stopped": ("state", "This segment has stopped sending"),
        "too_few_records": ("state", "Too little to go on"),
        "some_rejected": ("state", "Some records are rejected"),
        "question": ("state", "The scores may be misread"),
        "rule_differs": ("state", "Another decision rule"),
        "confounded": ("moved", "A move may be the scores' doing"),
        "moving": ("moved", "A class has moved, without an alert"),
        "change": ("moved", "Early warning"),
        "wrong_labels": ("trusted", "The labels do not count"),
        "biased": ("trusted", "The labels look biased"),
        "skipped": ("trusted", "Skipped records could change it"),
        "labels_stopped": ("trusted", "Too few recent labels"),
        "versions_disagree": ("trusted", "The model versions disagree"),
        "wide": ("trusted", "The interval is very wide"),
        "rejections_matter": ("trusted", "Rejected records could change it"),
        "misfit": ("trusted", "The scores have drifted"),
        "labels_disagree": ("trusted", "The labels disagree"),
        "uncorrected": ("trusted", "A plain count"),
        "narrow": ("trusted", "The intervals were too narrow"),
    },
    Tone.UNKNOWN: {
        "empty": ("state", "No records yet"),
        "warming_up": ("state", "Warming up"),
        "paused": ("state", "Records have paused"),
        "segments_stopped": ("state", "Segments have stopped sending"),
        "partial": ("state", "The window is incomplete"),
        "no_model": ("state", "No model yet"),
        "move_unknown": ("moved", "No current estimate"),
        "trust_unknown": ("trusted", "No current estimate"),
        "unwatched": ("moved", "Not watched"),
        "learning": ("moved", "Learning the baseline"),
        "unsure": ("moved", "A move cannot be ruled out"),
        "unsure_segments": ("moved", "Steady, as far as is known"),
        "partly_labelled": ("trusted", "Labels reach only a part"),
        "drifted": ("trusted", "Drifted, and allowed for"),
        "unchecked": ("trusted", "Drift cannot be tested"),
    },
    Tone.GOOD: {
        "steady": ("moved", "Steady"),
        "labels": ("trusted", "It rests on true labels"),
        "scores": ("trusted", "No drift seen"),
    },
}


# The section of the runbook for each finding that has one.
_RUNBOOK = {
    "failed": "prevalencestateunwritable",
    "broken": "prevalencestreambroken",
    "rejecting": "prevalencerecordsrejected",
    "some_rejected": "prevalencerecordsrejected",
    "anomaly": "prevalenceanomaly",
    "shift": "prevalenceshift",
    "disconnected": "prevalencestreamsilent",
    "silent": "prevalencestreamsilent",
    "refused": "prevalencestreamsilent",
    "stalled": "prevalencestreamstalled",
    "sink": "prevalencesinkunwritable",
    "change": "prevalencechange",
    "wrong_labels": "prevalenceauditbiased",
    "biased": "prevalenceauditbiased",
    "misfit": "prevalencemisfit",
}


class Entry(NamedTuple):
    rank: int
    tone: Tone
    question: str
    title: str


_ROWS = [(name, tone, *rest) for tone, of_tone in _TABLE.items() for name, rest in of_tone.items()]
FINDINGS = {
    name: Entry(i, tone, question, title) for i, (name, tone, question, title) in enumerate(_ROWS)
}


class Finding(NamedTuple):
    name: str
    text: str
    headline: str = ""
    """In place of its usual title."""
    paragraphs: Sequence[str] = ()
    """Its text in parts, where that is long."""

    @property
    def entry(self) -> Entry:
        return FINDINGS[self.name]

    def document(self) -> Document:
        title = self.headline or self.entry.title
        return {
            "name": self.name,
            "tone": self.entry.tone.name.lower(),
            "title": title,
            "text": self.text,
            "paragraphs": self.paragraphs or [self.text],
            "runbook": _RUNBOOK.get(self.name),
        }


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.entry.rank)


def worst_by_question(findings: Iterable[Finding]) -> dict[str, Finding]:
    """The worst finding for each question. The state is the worst of all."""
    ranked = worst_first(findings)
    return {finding.entry.question: finding for finding in ranked[::-1]} | {"state": ranked[0]}
