"""The metrics as a file, for node_exporter's textfile collector."""

from collections.abc import Collection, Iterable
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from monitor._base.clock import SECOND, SYSTEM
from monitor._base.errors import InputError
from monitor._config.fleet import Fleet
from monitor._outputs.metrics.catalogue import OF_UPDATE
from monitor._outputs.metrics.scraper import Families, Scraper
from monitor._stream.snapshot import Snapshot


def write_textfile(path: Path, snapshots: list[Snapshot], fleet: Fleet) -> None:
    """It appears whole. The config's other streams keep the series that the file has of them. It
    has no metric of the process, since the collector has its own."""
    registry = CollectorRegistry()
    success, through = (
        Gauge(f"prevalence_{name}", family.help, family.labels, registry=registry)
        for name, family in OF_UPDATE.items()
    )
    for snapshot in snapshots:
        success.labels(snapshot.plan.name).set(SYSTEM.now() / SECOND)
        if snapshot.sealed is not None:
            through.labels(snapshot.plan.name).set(snapshot.sealed / SECOND)
    parts, _ = Scraper(registry).page(snapshots, "text/plain", fleet.broken)
    text = b"".join(parts)
    if earlier := _of_other_streams(path, {snapshot.plan.name for snapshot in snapshots}, fleet):
        text = _joined([*text_string_to_metric_families(text.decode()), *earlier])
    draft = path.with_name(f".{path.name}.tmp")
    try:
        draft.write_bytes(text)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None


def _of_other_streams(path: Path, updated: Collection[str], fleet: Fleet) -> list[Metric]:
    """What the file has of them. While a config file cannot be read, no stream counts as gone."""
    has_unread = any(not each.stream for each in fleet.broken)
    others = set(fleet.names) - set(updated)
    if not (others or has_unread):
        return []
    try:
        families = list(text_string_to_metric_families(path.read_text(encoding="utf-8")))
    except (OSError, ValueError):  # there is nothing that the collector could read
        return []

    def is_kept(stream: str | None) -> bool:
        return stream in others or (has_unread and stream is not None and stream not in updated)

    for family in families:
        family.samples = [x for x in family.samples if is_kept(x.labels.get("stream"))]
    return [x for x in families if x.samples and x.name != "prevalence_stream_broken"]


def _joined(families: Iterable[Metric]) -> bytes:
    """The format wants each family in one piece."""
    by_name = Families()
    for family in families:
        if by_name.setdefault(family.name, family) is not family:
            by_name[family.name].samples += family.samples
    return generate_latest(by_name)
