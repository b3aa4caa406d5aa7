"""Copies of the models that have tallies in the state."""

import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from monitor._model.model import Model, load_model


def stored_model(db: sqlite3.Connection, fingerprint: str) -> Model | None:
    row = db.execute("select content from models where fingerprint = ?", [fingerprint]).fetchone()
    return row and replace(load_model(Path(fingerprint), row[0]), fingerprint=fingerprint)


def keep_models(db: sqlite3.Connection, models: Mapping[str, Model], others: Iterable[str]) -> None:
    """Store these models, and delete all but those and the ``others``. Both go by fingerprint."""
    stored = {name for (name,) in db.execute("select fingerprint from models")}
    db.executemany("delete from models where fingerprint = ?", zip(stored - {*models, *others}))
    for name in models.keys() - stored:
        db.execute("insert into models values (?, ?)", (name, models[name].as_bytes()))
