"""Whether the cards, the JSON and the metrics tell one story, after every step of the real streams.

python -m benchmarks.agreement --data DIR
"""

import logging
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import pandas as pd

import monitor
from benchmarks.tables import parser, print_table
from harness.agreement import Screens
from harness.sessions import Stored

STEP = 500
SETTINGS = {
    "the defaults": {},
    "wmm": {"alerts": {"method": "wmm"}},
    "5% labelled": {"audit": True},
}


def trial(model: Path, frame: pd.DataFrame, segment_by: list[str], settings: dict) -> Counter:
    stream = Stored(
        model, window={"size": 2 * STEP, "step": STEP}, segment_by=segment_by, **settings
    )
    is_labelled = (frame.index % 20 == 0) & ("audit" in settings)
    records = frame.assign(label=frame.label.where(is_labelled))
    screens = Screens(stream)
    counts = Counter[str]()
    for at in range(0, len(records) - STEP + 1, STEP):
        times = pd.Timestamp(stream.clock.now(), unit="us", tz="UTC").isoformat()
        stream.send(records[at : at + STEP].assign(ts=times).to_json(orient="records", lines=True))
        stream.clock.wait(1)
        found = screens.disagreements()
        counts.update(found)
        counts["windows"] += 1
        counts["disagreeing"] += bool(found)
    counts["incidents"] = screens.incidents
    return counts


def main() -> None:
    folders = sorted(parser(__doc__).parse_args().data.glob("*-in-time"))
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", UserWarning)
    totals = {name: Counter[str]() for name in SETTINGS}
    with tempfile.TemporaryDirectory() as scratch:
        for folder in folders:
            model = Path(scratch, folder.name)
            monitor.fit(folder / "reference.csv.gz", model)
            frame = pd.read_csv(folder / "stream.csv.gz", dtype={"label": str})
            frame = frame.drop(columns=["id", "ts"], errors="ignore")
            fields = [key for key in frame if key != "label" and not key.startswith("proba_")]
            for name, settings in SETTINGS.items():
                totals[name].update(counts := trial(model, frame, fields[:1], settings))
                if counts["disagreeing"]:
                    print(folder.name, name, dict(counts), flush=True)
    headings = ["settings", "windows", "incidents open in them", "windows that disagree"]
    keys = ("windows", "incidents", "disagreeing")
    rows = [[name, *(own[key] for key in keys)] for name, own in totals.items()]
    print_table(f"{len(folders)} streams", headings, rows)
    sys.exit(any(own["disagreeing"] for own in totals.values()))


if __name__ == "__main__":
    main()
