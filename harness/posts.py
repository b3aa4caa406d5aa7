"""Posts with ids, times and text, for streams that have reviewers."""

import numpy as np
import pandas as pd

from harness.data import START, draw

MONDAY = START + 5 * 86_400
OTHER = {"ham": "spam", "spam": "ham"}
REVIEWERS = {"judge": {}, "expert": {"gold": True, "budget": 40}}


def posts(days, per_day=1000, share=0.1, seed=0, errs=0.1):
    """`truth` and the judge's `verdict` are for the test alone."""
    n = days * per_day
    data = draw(n, (1 - share, share), seed, separation=1.5)
    frame = pd.DataFrame(data.table()).rename(columns={"label": "truth"})
    is_wrong = np.random.default_rng(seed + 1).random(n) < errs
    return frame.assign(
        id=[f"p{i}" for i in range(n)],
        ts=MONDAY + np.arange(n) * 86_400 / per_day,
        day=np.arange(n) // per_day,
        text=[f"words of post {i}." for i in range(n)],
        verdict=frame.truth.mask(is_wrong, frame.truth.map(OTHER)),
    ).set_index("id", drop=False)


def public(frame):
    return frame.drop(columns=["truth", "verdict", "day"]).to_dict("records")


def answers(frame, column, reviewer=None, ids=None):
    chosen = frame if ids is None else frame.loc[[entry["id"] for entry in ids]]
    return [{"id": id_, "label": x, "reviewer": reviewer} for id_, x in chosen[column].items()]


def share_of(frame):
    return float((frame.truth == "spam").mean())


def holds(bounds, frame):
    return bounds["spam"][0] <= share_of(frame) <= bounds["spam"][1]
