"""What a stream's state says of its traffic. It only reads, so the daemon may run."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from monitor._engine.alerts.base import BudgetState
from monitor._engine.alerts.sensitivity import Traffic
from monitor._engine.history import HistoryState
from monitor._engine.plan import Plan
from monitor._store import database
from monitor._store.identity import Identity
from monitor._store.state import Store


def stored_traffic(path: Path, plan: Plan) -> Traffic | None:
    with suppress(OSError, sqlite3.Error), closing(database.current(path)) as db:
        parts = {"identity": Identity.of(plan), "history": HistoryState()}
        parts["engine.alerts.budget"] = BudgetState()
        identity, history, budget = (
            Store(db, f"daemon.stream.{name}", part).stored(part) for name, part in parts.items()
        )
        if identity.get("classes") == plan.model.classes and history["trend"] and budget["records"]:
            mix = np.array(history["trend"])[:, 0].clip(1e-6)
            return Traffic(mix / mix.sum(), budget["elapsed"] / budget["records"] or None)
    return None
