"""The metrics as a file, for node_exporter's textfile collector."""

from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge

from monitor._base.clock import SECOND, SYSTEM
from monitor._base.errors import InputError
from monitor._outputs.metrics.catalogue import OF_UPDATE
from monitor._outputs.metrics.scraper import Scraper
from monitor._stream.snapshot import Snapshot


def write_textfile(path: Path, snapshots: list[Snapshot]) -> None:
    """It appears whole. It has no metric of the process, since the collector has its own."""
    registry = CollectorRegistry()
    success, through = (
        Gauge(f"prevalence_{name}", family.help, family.labels, registry=registry)
        for name, family in OF_UPDATE.items()
    )
    for snapshot in snapshots:
        success.labels(snapshot.plan.name).set(SYSTEM.now() / SECOND)
        if snapshot.sealed is not None:
            through.labels(snapshot.plan.name).set(snapshot.sealed / SECOND)
    parts, _ = Scraper(registry).page(snapshots, "text/plain")
    draft = path.with_name(f".{path.name}.tmp")
    try:
        draft.write_bytes(b"".join(parts))
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
