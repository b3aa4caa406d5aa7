"""Made-up output of a spam filter, for the tutorials.

python example_data.py FOLDER      writes the files
python example_data.py todo.csv    stands in for a reviewer: prints that list with its labels
"""

import csv
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

USUAL = {"eu": 0.1, "us": 0.1, "asia": 0.1}
MONDAY = datetime(2025, 3, 3, tzinfo=UTC)
PER_DAY = 3000
rng = np.random.default_rng(1)


def mail(count, spam_by_region):
    """Each message's true class, and the record that the filter logs for it."""
    for region in rng.choice(list(spam_by_region), count).tolist():
        is_spam = rng.random() < spam_by_region[region]
        log_odds = rng.normal(3.5 if is_spam else -3.5, 2.6)
        score = round(1 / (1 + np.exp(-log_odds)), 4)
        record = {"proba_ham": round(1 - score, 4), "proba_spam": score, "region": region}
        yield "spam" if is_spam else "ham", record


def fortnight():
    """Two weeks and the morning after. In the second week, spam doubles in eu."""
    messages = [*mail(7 * PER_DAY, USUAL), *mail(7 * PER_DAY + 1000, USUAL | {"eu": 0.2})]
    for i, (label, record) in enumerate(messages):
        time = MONDAY + timedelta(seconds=i * 86_400 // PER_DAY)
        yield label, {"id": f"m{i}", "ts": time.isoformat(), **record}


def write_records(path, messages):
    path.write_text("".join(json.dumps(record) + "\n" for _, record in messages))


def write_table(file, rows):
    writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


def write_files(folder):
    folder.mkdir(exist_ok=True)
    write_records(folder / "fortnight.jsonl", fortnight())
    write_records(folder / "usual.jsonl", mail(20_000, USUAL))
    write_records(folder / "campaign.jsonl", mail(10_000, USUAL | {"eu": 0.4}))
    with (folder / "reference.csv").open("w") as file:
        write_table(file, [{"label": label, **record} for label, record in mail(9000, USUAL)])


def review(path):
    truth = {record["id"]: label for label, record in fortnight()}
    with path.open(newline="") as file:
        write_table(sys.stdout, [row | {"label": truth[row["id"]]} for row in csv.DictReader(file)])


if __name__ == "__main__":
    given = Path(sys.argv[1])
    if given.suffix == ".csv":
        review(given)
    else:
        write_files(given)
