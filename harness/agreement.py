"""Reads a stream's incidents off the cards, the JSON and the metrics, and compares them."""

import re
from datetime import datetime

from prometheus_client.parser import text_string_to_metric_families

from monitor._outputs.metrics.instruments import Instruments
from monitor._outputs.metrics.scraper import Scraper

CARDS = {"shift": 1, "anomaly": 2}


class Screens:
    def __init__(self, stream):
        self._stream = stream
        self._scraper = Scraper(Instruments().registry)
        self._starts = {}
        self.incidents = 0
        """How many were open, summed over the looks."""

    def disagreements(self):
        state = self._stream.state()
        view = self._stream.view()
        text = b"".join(self._scraper.page([self._stream.snapshot()], "")[0]).decode()
        wanted = ("prevalence_incident", "prevalence_estimate_ratio")
        text = "".join(line for line in text.splitlines(True) if line.startswith(wanted))
        samples = [x for family in text_string_to_metric_families(text) for x in family.samples]
        opened = {found["kind"]: found for found in state["incidents"]}
        starts = [x for x in samples if x.name == "prevalence_incident_start_timestamp_seconds"]
        checks = {
            "which are open": opened.keys()
            == {x.labels["kind"] for x in starts}
            == {x["kind"] for x in state["alerts"]} & CARDS.keys()
            == {card.get("name") for card in view["cards"]} & CARDS.keys()
        }
        checks |= _of_the_share_card(view, state, samples)
        for start in starts if checks["which are open"] else ():
            found = opened[start.labels["kind"]]
            card = view["cards"][CARDS[found["kind"]]]
            checks |= self._of_start(found, card, start, state)
            if found["kind"] == "shift":
                checks |= _of_direction(found, view, start, state)
                checks |= _of_share(found, card, samples, state)
        self._starts = {kind: found["start"] for kind, found in opened.items()}
        self.incidents += len(opened)
        return [name for name, holds in checks.items() if not holds]

    def _of_start(self, found, card, metric, state):
        kind = found["kind"]
        start = datetime.fromisoformat(found["start"])
        own = [x for x in self._stream.snapshot().results.firing if x.subject.kind == kind]
        is_oldest = abs(min(alert.fired.time for alert in own) / 1e6 - start.timestamp()) < 1e-3
        return {
            f"{kind}: start": f"began at {start:%Y-%m-%d %H:%M:%S} UTC" in card["text"]
            and abs(metric.value - start.timestamp()) < 1e-3
            and (is_oldest or self._starts.get(kind) == found["start"])
        }


def _shows(text, share):
    """Whether a percentage is that share, rounded to the digits that it has."""
    number = text.removesuffix("%")
    return abs(float(number) - 100 * share) <= 0.501 * 10 ** -len(number.partition(".")[2])


def _primary(state, segment, name):
    """The estimate and the baseline, by the JSON's windows, which know nothing of incidents."""
    for window in state["windows"]:
        if window["segment"] == segment and window["primary"]:
            baseline = (window["baseline"] or {}).get(name)
            return window["estimates"][window["primary"]].get(name), baseline
    return None, None


def _of_the_share_card(view, state, samples):
    if not (shown := re.search(r"([\d.]+%) “(.*)”", view["cards"][0]["title"])):
        return {}
    labels = {"stream": state["name"], "method": state["primary"], "class": shown[2]}
    (scraped,) = [x.value for x in samples if x.labels == labels]
    share, _ = _primary(state, {}, shown[2])
    return {"the share card": _shows(shown[1], share) and scraped == share}


def _of_direction(found, view, metric, state):
    name = found["class"]
    direction = found["direction"]
    share_card, card, _ = view["cards"]
    firing = [
        x["segment"]
        for x in state["alerts"]
        if (x["kind"], x.get("class"), x.get("direction")) == ("shift", name, direction)
    ]

    def goes_that_way(segment):
        share, baseline = _primary(state, segment, name)
        if share is None or baseline is None:
            return segment in firing
        return (share > baseline) == (direction == "up")

    is_named = f"“{name}”" in share_card["title"] or name == "__any__"
    return {
        "shift: class": metric.labels["class"] == name
        and (is_named or share_card["title"] == "No estimate"),
        "shift: direction": card["title"].startswith(f"“{name}” is {direction}")
        and metric.labels["direction"] == direction
        and found["segment"] in firing,
        "shift: direction of the figures": all(
            map(goes_that_way, [found["segment"], *found["segments"]])
        ),
    }


def _of_share(found, card, samples, state):
    share, baseline = _primary(state, found["segment"], found["class"])
    scraped = {
        x.labels["figure"]: x.value
        for x in samples
        if x.name == "prevalence_incident_ratio" and x.labels["kind"] == "shift"
    }
    shown = re.search(r"estimate of its share is ([\d.]+%).*? baseline of ([\d.]+%)", card["text"])
    if share is None:
        return {"shift: no share": not (shown or found["now"] or "estimate" in scraped)}
    return {
        "shift: share": shown
        and _shows(shown[1], share)
        and found["now"]["estimate"] == scraped["estimate"] == share,
        "shift: baseline": shown
        and _shows(shown[2], baseline)
        and found["now"]["baseline"] == scraped["baseline"] == baseline,
    }
