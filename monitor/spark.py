"""Feeds a monitor from Spark. It needs the ``spark`` extra, on the driver and the executors."""

import os
import ssl
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from uuid import uuid4

from monitor._base.caller import Caller
from monitor._base.errors import InputError
from monitor._client.spark_sink import Sink

__all__ = ["write"]


def write(
    frame: Any,
    url: str,
    stream: str,
    model: str | os.PathLike[str],
    *,
    step: str,
    checkpoint: str | os.PathLike[str] | None = None,
    trigger: Mapping[str, Any] | None = None,
    segment_by: Sequence[str] = (),
    fields: Mapping[str, Any] | None = None,
    methods: Sequence[str] | None = None,
    sender: str | None = None,
    token: str | None = None,
    ssl_context: ssl.SSLContext | None = None,
    weight_by: str | None = None,
) -> Any:
    """Tally a DataFrame of predictions on the executors, and post the sums to a monitor.

    For a streaming DataFrame this starts a query and returns it. For a batch DataFrame it
    returns None once everything has been posted.

    Parameters
    ----------
    frame : pyspark.sql.DataFrame
        With a record's fields as columns, ``ts`` among them. MLlib vectors are read as lists.
    url, stream : str
        The monitor, and one of its streams with time windows.
    model : path
        The stream's model file, on the driver.
    step : str
        The length of a pane. It must divide the stream's ``step``, and is best equal to it.
    checkpoint : path
        Where a streaming query keeps its progress. Started again with it, nothing counts twice.
    trigger : dict, optional
        The arguments of ``DataStreamWriter.trigger``.
    segment_by, fields, methods, weight_by : as in the stream's config
    sender : str, optional
        A name for a backfill. Run again under the same name, it counts nothing twice.
    token, ssl_context : as for :class:`monitor.Client`
    """
    settings: dict[str, Any] = {
        "segment_by": segment_by,
        "fields": dict(fields or {}),
        "methods": methods,
    }
    settings["weight_by"] = weight_by
    sink = Sink(frame, Caller(url, stream, token, ssl_context), Path(model), step, settings)
    if not frame.isStreaming:
        sink.send(frame, sender or f"spark/{uuid4()}", 0, final=True)
        return None
    if checkpoint is None or sender is not None:
        raise InputError("a streaming DataFrame needs a checkpoint, which also names its sender")
    name = Future[str]()
    writer = frame.writeStream.option("checkpointLocation", os.fspath(checkpoint))
    writer = writer.foreachBatch(lambda batch, number: sink.send(batch, name.result(), number))
    query = (writer.trigger(**trigger) if trigger else writer).start()
    name.set_result(f"spark/{query.id}")
    return query
