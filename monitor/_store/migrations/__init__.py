"""Brings a state file of an earlier format up to date, one version at a time.

A migration works on plain values and names, never on the stages' classes, so that it stays right.
"""

import sqlite3
from typing import get_args

from monitor._config.stream import AuditConfig, Weekday
from monitor._plan.plan import Plan
from monitor._store.migrations import from_1, from_2, from_3, periods_of_2

STATE_VERSION = 4


def migrate(db: sqlite3.Connection, plan: Plan) -> None:
    """Migrate inside the caller's transaction, so that a failure leaves the file as it was."""
    (version,) = db.execute("pragma user_version").fetchone()
    if version < 2:
        from_1.migrate(db)
    if version < 3:
        from_2.migrate(db)
        periods_of_2.migrate(db, _period_settings(plan))
    if version < 4:
        from_3.migrate(db, plan.config.audit or AuditConfig())
    if version < STATE_VERSION:
        db.execute(f"pragma user_version = {STATE_VERSION}")


def _period_settings(plan: Plan) -> periods_of_2.PeriodSettings:
    config = plan.config
    return periods_of_2.PeriodSettings(
        timezone=config.timezone,
        first_weekday=get_args(Weekday).index(config.week_start),
        confidence=config.confidence,
        min_records=config.window.min_records,
        min_labels=(config.audit or AuditConfig()).min_labels,
        methods=plan.methods,
        primary=plan.main.ranked[0],
        primary_without_labels=plan.main.ranked_without_labels[0],
        blend_reads="wmm" if "wmm" in plan.model.methods else "gacc",
    )
