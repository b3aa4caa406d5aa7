"""Made-up traffic at times that a test chooses, and a stream whose clock follows it."""

from contextlib import contextmanager
from itertools import count
from unittest import mock

import numpy as np

from harness.data import draw
from harness.sessions import Stored
from monitor._base.clock import SYSTEM

HOUR = 3600
DAY = 24 * HOUR
MONDAY = 1_736_121_600
"""2025-01-06."""


class Traffic:
    """It knows the truth of every record that it has made."""

    def __init__(self):
        self.truth = {}
        self._seeds = count()

    def records(self, day, n=300, days=1, spam=0.2, **columns):
        data = draw(n, (1 - spam, spam), next(self._seeds))
        ids = [f"r{len(self.truth) + i}" for i in range(n)]
        self.truth |= {id_: data.classes[c] for id_, c in zip(ids, data.labels, strict=True)}
        times = (MONDAY + DAY * (day + days * np.arange(n) / n)).tolist()
        columns = {
            name: [values[i % len(values)] for i in range(n)] for name, values in columns.items()
        }
        scores = [dict(zip(data.classes, row, strict=True)) for row in data.proba.tolist()]
        return data.records("pred", id=ids, ts=times, proba=scores, **columns)

    def answers(self, listed, **more):
        return [{"id": x["id"], "label": self.truth[x["id"]], **more} for x in listed]

    def share(self, records):
        return np.mean([self.truth[x["id"]] == "spam" for x in records])


class Live(Stored):
    """A stream with days and weeks, a review queue, and a clock that starts on a Monday."""

    def __init__(self, model, path=None, **settings):
        usual = {"window": {"size": "6h"}, "periods": ["day", "week"]}
        usual["audit"] = {"review": {"budget": 60}}
        super().__init__(model, path, start=MONDAY * 1_000_000, **usual | settings)
        self.traffic = Traffic()

    def wait_until(self, day):
        self.clock.wait(max(MONDAY + day * DAY - self.clock.time / 1e6, 0))

    def play(self, day, n=300, days=1, **options):
        """Send the records of some days, as they end."""
        self.wait_until(day + days)
        records = self.traffic.records(day, n, days, **options)
        self.receipt = self.send(records)
        return records

    def answer(self, listed=None, **more):
        listed = self.review() if listed is None else listed
        return self.send(self.traffic.answers(listed, **more), kind="labels").outcomes

    def period(self, kind="week", number=0):
        return [x for x in self.periods() if x["period"] == kind and not x["segment"]][number]


def spam_in(period):
    """Its share, and the bounds."""
    primary = period["primary"]
    return period["estimates"][primary]["spam"], *period["intervals"][primary]["spam"]


@contextmanager
def on_day(day):
    """The machine's clock stands at half past two on that day."""
    with mock.patch.object(SYSTEM, "now", return_value=round((MONDAY + day * DAY + 9000) * 1e6)):
        yield
