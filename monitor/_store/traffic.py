"""What a stream's state says of its traffic. It only reads, so the daemon may run."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from monitor._engine.alerts.base import BudgetState
from monitor._engine.alerts.sensitivity import Traffic
from monitor._engine.history import HistoryState
from monitor._engine.multilabel import framing_of
from monitor._engine.plan import Plan
from monitor._store import database
from monitor._store.identity import Identity, identities
from monitor._store.state import Store


def stored_traffic(path: Path, plan: Plan) -> Traffic | None:
    with suppress(OSError, sqlite3.Error), closing(database.current(path)) as db:
        parts = {"identity": (first := identities(framing_of(plan))[0]), "history": HistoryState()}
        parts["engine.alerts.budget"] = BudgetState()
        identity, history, budget = (
            Store(db, f"daemon.stream.{name}", part).stored(part) for name, part in parts.items()
        )
        is_alike = identity and first.has_classes_of(Identity(**identity))
        if is_alike and history["trend"] and budget["records"]:
            mix = np.nan_to_num(np.array(history["trend"])[:, 0]).clip(1e-6, 1 - 1e-6)
            return Traffic(
                mix if first.siblings else mix / mix.sum(),
                budget["elapsed"] / budget["records"] or None,
            )
    return None
