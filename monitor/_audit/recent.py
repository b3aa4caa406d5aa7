"""Makes a reference from the labelled records in a stream's state."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from monitor._audit import stored
from monitor._audit.join import Entry
from monitor._errors import InputError
from monitor._model.fitting import Reference
from monitor._plan import Plan
from monitor._state import database
from monitor._state.identity import Identity
from monitor._state.store import read_identity


def recent_reference(path: Path, plan: Plan, most: int, since: int) -> Reference:
    """It only reads, so the daemon may be running."""
    query = (
        "select record, segment, label, weight from labelled where time >= ? "
        "order by seq desc limit ?"
    )
    try:
        with closing(database.reading(path)) as db:
            old, rows = read_identity(db), db.execute(query, (since, most)).fetchall()
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"the state {path} cannot be read ({error}); has the stream run?"
        ) from None
    if not (rows and old and Identity.of(plan).reads_records_of(old)):
        raise InputError(f"{path} has no labelled records for this stream as it is now configured")
    fields = plan.config.segment_by
    records = stored.unpack([Entry(*row) for row in rows], plan.model.schema, len(fields))[0]
    # A stratified review is thinned to about as many plain random records as it is worth.
    weights = records.weights
    if weights.max() > weights.min():
        chance = weights * weights.sum() / (weights @ weights)
        draws = np.diff(np.floor(np.cumsum(chance)), prepend=0).astype(int)
        records = records[np.repeat(records.rows, draws)]
    assert records.label is not None
    return Reference(plan.model.schema, records, records.label, fields)
