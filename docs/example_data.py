"""Writes made-up output of a spam filter, for the tutorials: python example_data.py FOLDER"""

import csv
import json
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

USUAL = {"eu": 0.1, "us": 0.1, "asia": 0.1}
MONDAY = datetime(2025, 3, 3, tzinfo=UTC)
PER_DAY = 3000
TABLES = """
create table predictions (n integer primary key, id text, ts text, score real, region text);
create table reference (score real, region text, label text);
create table answers (n integer primary key, id text, label text);
create table truth (id text primary key, label text);
"""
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
    """In the second week, spam doubles in eu."""
    messages = [*mail(7 * PER_DAY, USUAL), *mail(7 * PER_DAY, USUAL | {"eu": 0.2})]
    for n, (label, record) in enumerate(messages):
        time = MONDAY + timedelta(seconds=n * 86_400 // PER_DAY)
        yield record | {"n": n, "id": f"m{n}", "ts": time.isoformat(), "label": label}


def write_records(path, messages):
    path.write_text("".join(json.dumps(record) + "\n" for _, record in messages))


def write_table(path, rows):
    with path.open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def write_database(path, predictions, reference):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(TABLES)
        db.executemany("insert into reference values (:proba_spam, :region, :label)", reference)
        db.executemany("insert into truth values (:id, :label)", predictions)
        db.executemany(
            "insert into predictions values (:n, :id, :ts, :proba_spam, :region)", predictions
        )


def write_files(folder):
    folder.mkdir(exist_ok=True)
    predictions = list(fortnight())
    write_records(folder / "usual.jsonl", mail(20_000, USUAL))
    write_records(folder / "campaign.jsonl", mail(10_000, USUAL | {"eu": 0.4}))
    reference = [{"label": label, **record} for label, record in mail(9000, USUAL)]
    write_table(folder / "reference.csv", reference)
    write_database(folder / "mail.db", predictions, reference)


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
