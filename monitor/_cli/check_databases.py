"""What ``check`` says about a stream's databases and its Prometheus. It only reads them."""

from collections.abc import Iterator
from contextlib import contextmanager
from logging import WARNING
from typing import Any

from monitor._base.clock import SYSTEM
from monitor._base.errors import InputError, Unreachable
from monitor._base.logs import log
from monitor._config.prometheus import PrometheusSource
from monitor._config.sources import SqlSource
from monitor._plan.plan import Plan
from monitor._sources import SourceKind, identity_of

_WITHOUT_IDS = (
    "its query has no id column. A load that is run twice then counts twice, and so does a row "
    "whose scores are changed while it is in the overlap. Select an id."
)
_NULLS = "some rows have no cursor. Each is counted once, but all are read again in every pass."


def check_databases(plan: Plan) -> None:
    config = plan.config
    sources: dict[SourceKind, object] = {
        "records": config.source,
        "labels": config.audit and config.audit.source,
    }
    for kind, source in sources.items():
        if isinstance(source, SqlSource):
            with _tolerating_an_outage(plan, kind):
                _check_source(plan, kind, source)
    if isinstance(config.source, PrometheusSource):
        with _tolerating_an_outage(plan, "records"):
            _check_metric(plan)
    if config.sink:
        from monitor._outputs.sink.tables import check  # it needs an extra

        with _tolerating_an_outage(plan, "sink"):
            check(plan)


@contextmanager
def _tolerating_an_outage(plan: Plan, what: str) -> Iterator[None]:
    try:
        yield
    except Unreachable as error:
        log(WARNING, "database", f"{plan.name}: its {what} could not be checked: {error}")
    except InputError as error:
        raise InputError(f"{plan.name}, {what}: {error}") from None


def _check_source(plan: Plan, kind: SourceKind, source: SqlSource) -> None:
    from monitor._read.sql.connection import transaction
    from monitor._read.sql.cursor import CursorColumn
    from monitor._read.sql.query import Query
    from monitor._sources.columns import id_column

    with transaction(source.address) as connection:
        query = Query(connection, source.query)
        cursor = CursorColumn(query, source.cursor)
        identity_of(plan, kind)(query.schema)
        if kind == "records" and not id_column(plan, query.schema):
            log(WARNING, "database", f"{plan.name}: {_WITHOUT_IDS}")
        if kind == "records" and plan.config.needs_times:
            _check_times(plan, query.schema)
        if next(query.null_pages(cursor.name), None) is not None:
            log(WARNING, "database", f"{plan.name}, {kind}: {_NULLS}")


def _check_metric(plan: Plan) -> None:
    """Reads the latest scrapes as the daemon would."""
    from monitor._read.prometheus.scrapes import Place, recent_counts
    from monitor._sources.prometheus import scrapes_of

    scrapes = scrapes_of(plan)
    scrapes.take(recent_counts(scrapes.source, SYSTEM.now()), Place.at(0))


def _check_times(plan: Plan, schema: Any) -> None:
    """A daemon would go by the time of reading, but ``update`` refuses."""
    from monitor._sources.columns import identity_of_records

    try:
        identity_of_records(plan, schema, is_backlog=True)
    except InputError as error:
        log(WARNING, "database", f"{plan.name}: for `update`, {error}")
