"""What a stream's state says of its traffic. It only reads, so the daemon may run."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from monitor._alerts.budget import Rate
from monitor._alerts.sensitivity import Traffic
from monitor._base.state import States
from monitor._plan.plan import Plan
from monitor._store import database
from monitor._store.state import StateStore, stored_state
from monitor._stream.history import History
from monitor._stream.identity import Identity
from monitor._stream.restore import IDENTITY


def stored_traffic(path: Path, plan: Plan) -> Traffic | None:
    with suppress(OSError, sqlite3.Error), closing(database.current(path, plan)) as db:
        identity = stored_state(db, IDENTITY, Identity)
        if not (identity and identity.index == plan.index):
            return None
        states = States()
        history = History(plan, states)
        rate = Rate(states)
        StateStore(db, states).load(states)
        mix = np.array(history.state.trend.get())[:, 0]
        if rate.gap is not None and not np.isnan(mix).all():
            mix = np.nan_to_num(mix).clip(1e-6, 1 - 1e-6)
            return Traffic(mix if plan.index.is_multi_label else mix / mix.sum(), rate.gap or None)
    return None
