"""Times the peers. It runs in their own environment, and prints seconds."""

import json
import sys
import time
from collections import deque

import numpy as np
from estimate import fitted


def by_hand(data: dict, file: str) -> float:
    """What a user would write: json.loads, a deque, and four methods at each step."""
    names = ("CC", "PCC", "GACC", "GPACC")
    methods = [
        fitted("mlquantify", f"counting.{n}", data["reference"], data["labels"]) for n in names
    ]
    window = deque(maxlen=10_000)
    start = time.perf_counter()
    with open(file) as lines:  # noqa: PTH123
        for number, line in enumerate(lines, 1):
            window.append(json.loads(line)["proba"])
            if number % 1000 == 0 and len(window) == 10_000:
                proba = np.array(window)
                for estimate in methods:
                    estimate(proba)
    return time.perf_counter() - start


def one_window(data: dict) -> float:
    """The faster peer's median time for GPACC on a window."""
    medians = []
    for peer, name in (("quapy", "PACC"), ("mlquantify", "counting.GPACC")):
        estimate = fitted(peer, name, data["reference"], data["labels"])
        found = []
        for at in range(0, 3000, 100):
            start = time.perf_counter()
            estimate(data["stream"][at : at + 10_000])
            found.append(time.perf_counter() - start)
        medians.append(np.median(found))
    return min(medians)


if __name__ == "__main__":
    inputs = dict(np.load(sys.argv[1]))
    print(by_hand(inputs, sys.argv[2]) if sys.argv[2:] else one_window(inputs))
