"""Made-up records that may have several labels, which go together."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from harness.data import START

SHARES = {"hate": 0.1, "spam": 0.25, "threat": 0.05}
DAY = 86_400
MONDAY = START + 5 * DAY


def topics(n, shares=SHARES, seed=0, days=1, first_day=0, usual=SHARES, separation=3.0):
    """The scores suit the ``usual`` shares. ``truth`` lists each record's labels."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=n)
    frame = pd.DataFrame({"id": [f"{seed}-{i}" for i in range(n)]})
    frame["ts"] = MONDAY + DAY * (first_day + days * np.sort(rng.random(n)).round(8))
    frame["region"] = rng.choice(["eu", "us"], n)
    for name, share in shares.items():
        has = 0.6 * common + 0.8 * rng.normal(size=n) < ndtri(share)
        sign = separation * (has - 0.5) + rng.normal(size=n)
        frame[f"label_{name}"] = has.astype(int)
        frame[f"score_{name}"] = expit(separation * sign + logit(usual.get(name, share))).round(5)
    marks = frame.filter(like="label_").to_numpy()
    frame["truth"] = [[x for x, has in zip(shares, row, strict=True) if has] for row in marks]
    return frame


def reference(n=4000, **options):
    return topics(n, **options).filter(regex="^(label|score)_")


def unlabelled(frame):
    return frame.drop(columns=["truth", *frame.filter(like="label_")])


def true_shares(frame, weights=None):
    marks = frame.filter(like="label_").rename(columns=lambda key: key.removeprefix("label_"))
    marks.insert(0, "__any__", marks.max(axis=1))
    return {name: float(np.average(column, weights=weights)) for name, column in marks.items()}


def answers(frame, entries, **fields):
    truth = dict(zip(frame.id, frame.truth, strict=True))
    return [{"id": entry["id"], "labels": truth[entry["id"]], **fields} for entry in entries]


def assert_holds(document, truth, slack=0.01):
    intervals = document["intervals"][document["primary"]]
    assert intervals.keys() == truth.keys()
    for name, (lower, upper) in intervals.items():
        assert lower - slack <= truth[name] <= upper + slack, (name, truth[name], lower, upper)
