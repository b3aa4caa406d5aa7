"""Makes a period final for an auditor, unless the sink has another figure for it as final."""

from contextlib import closing

from monitor._base.clock import SYSTEM
from monitor._base.errors import InputError, Refusal
from monitor._config.sources import FileSource, SqlSource
from monitor._config.stream import Period
from monitor._data.figures import Figures
from monitor._jobs.stored.session import Session
from monitor._plan.plan import Plan
from monitor._sources import Sources
from monitor._stream.pipeline import Publication


def publish(
    session: Session, kind: Period, day: int, reads_answers: bool = False
) -> Publication | Refusal:
    """All is done in one transaction, or nothing is. A daemon reads its answers by itself."""
    try:
        with session.transaction():
            if reads_answers:
                _read_answers(session)
            publication = session.pipeline.publish(kind, day)
            _check_sink(session.plan, publication.figures)
            return publication
    except InputError as error:
        session.undo()
        return Refusal(409, str(error))


def _read_answers(session: Session) -> None:
    audit = session.plan.config.audit
    if not (audit and isinstance(audit.source, FileSource | SqlSource)):
        return
    with closing(Sources(session.plan, SYSTEM, is_backlog=True, only="labels")) as sources:
        sources.resume(session.positions)
        for deliveries in sources.drain("labels"):
            session.receiver.take(deliveries)
        session.note(sources.positions())


def _check_sink(plan: Plan, figures: Figures) -> None:
    if not plan.config.sink:
        return
    from monitor._outputs.sink.tables import has_other_final  # it needs an extra

    if has_other_final(plan, figures):
        raise InputError(
            f"{plan.config.sink.address.name} has another figure for this period as final, from a "
            "state that has since been lost, and that figure stands. To publish this state's "
            "beside it, give the sink another `prefix`."
        )
