"""After a restore, saves what cannot be had again from the state that it replaced."""

from monitor._labels.rescue import rescue_labels
from monitor._stream.pipeline import Pipeline


def rescue(restored: Pipeline, replaced: Pipeline | None) -> None:
    """Take over labels and final periods, and let the other periods know what they now lack."""
    # The backup may have links that have been withdrawn since.
    restored.desk.links.state.links = replaced.desk.links.state.links if replaced else {}
    restored.desk.links.state.key = (replaced or restored).desk.links.state.key
    engine = restored.engine
    periods = engine.periods
    stopped = engine.timeline.state.highest or periods.ledger.state.newest
    if replaced is None:
        periods.gaps.suspect(stopped)
        return
    theirs = replaced.engine
    if (reached := theirs.timeline.latest) > stopped:
        periods.gaps.suspect(stopped, reached)
    store = engine.labels.kept.store
    for period in periods.adopt(theirs.periods, reached):
        times = theirs.periods.times_of(period.span)
        store.drop_final(*times)
        store.copy_final(*times, theirs.labels.kept.store.of_period(*times))
    rescue_labels(engine.labels, theirs.labels, restored.clock.now())
    engine.note_finals()
