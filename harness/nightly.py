"""A team's nightly job: loads into a table, and a config that reads it and writes back."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd

import monitor
from harness.commands import cli
from harness.data import draw
from harness.processes import write_config

MONDAY = pd.Timestamp("2025-03-03", tz="UTC")


def date(day):
    return str((MONDAY + pd.Timedelta(days=day)).date())


def predictions(days=7, each=600, seed=0):
    """In order of time. ``loaded`` is the day, so that a whole load has one cursor.
    ``hidden`` is the true class, under a name that is not read."""
    rng = np.random.default_rng(seed)
    n = days * each
    data = draw(n, seed=seed + 1)
    seconds = np.sort(rng.choice(days * 86_400, n, replace=False))
    return pd.DataFrame(
        {
            "id": [f"r{i}" for i in range(n)],
            "ts": MONDAY + pd.to_timedelta(seconds, unit="s"),
            "proba_ham": data.proba[:, 0],
            "proba_spam": data.proba[:, 1],
            "region": rng.choice(["eu", "o'us\"; --"], n),
            "hidden": np.take(data.classes, data.labels),
            "loaded": seconds // 86_400,
        }
    )


class Job:
    def __init__(self, folder, model, database, **settings):
        self.folder = folder
        self.database = database
        source = {
            "type": "sql",
            "uri": database.uri,
            "query": "select * from log;",
            "cursor": "loaded",
        }
        self.settings = {
            "model": model,
            "window": {"size": "1d"},
            "periods": ["day", "week"],
            "sink": {"uri": database.uri},
        } | settings
        self.settings["source"] = source | settings.get("source", {})
        self.change()

    def change(self, **settings):
        self.settings |= settings
        self.config = write_config(self.folder, {"s": self.settings}, state_dir="state")

    def load(self, frame):
        self.database.add("log", frame)

    def update(self, day, **options):
        return monitor.update(self.config, through=date(day), **options)["s"]

    def command(self, *arguments, prelude="pass"):
        start = f"{prelude}; from monitor._cli import main; main()"
        command = [sys.executable, "-c", start, "update", self.config, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def table(self, name):
        return _comparable(self.database.frame(f"select * from prevalence_{name}"))

    def replayed(self, frame, *options):
        frame.to_parquet(path := self.folder / "all.parquet")
        text = cli("replay", path, "--config", self.config, "--output", "csv", *options).out
        return _comparable(pd.read_csv(io.StringIO(text), dtype={"model": str}))


def _comparable(frame):
    """Whichever types the database or the CSV has."""
    for name in ("start", "end"):
        if frame[name].dtype.kind != "i":
            frame[name] = pd.to_datetime(frame[name], utc=True).dt.as_unit("s")
    frame["alerts"] = frame["alerts"].astype("string").fillna("").astype(str)
    keys = [x for x in ("period", "end", "region", "method", "class") if x in frame]
    frame = frame.sort_values(keys).reset_index(drop=True)
    numbers = [
        name for name in frame if frame[name].dtype.kind in "bif" or frame[name].isna().all()
    ]
    return frame.astype(dict.fromkeys(numbers, float))


def assert_same_tables(actual, expected, but=()):
    assert list(actual) == list(expected)
    pd.testing.assert_frame_equal(
        actual.drop(columns=list(but)),
        expected.drop(columns=list(but)),
        check_dtype=False,
        atol=1e-9,
        rtol=1e-9,
    )
