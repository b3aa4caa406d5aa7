"""The client for model servers."""

import atexit
import os
import re
import ssl
import threading
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from monitor._base.caller import Caller
from monitor._base.errors import InputError
from monitor._client.observed import columns_of
from monitor._client.sender import Sender
from monitor._client.tallier import Tallier
from monitor._data.faults import Reason
from monitor._model.model import load_model

_TIMEOUT_SECONDS = 5


class Client:
    """Tallies predictions in this process, and ships the tallies in the background.

    It may be made before a server forks its workers. Each process then has its own thread, its
    own counts and its own name as a sender.

    Parameters
    ----------
    url : str or list of str
        The monitor, such as ``http://127.0.0.1:9931``, or all its replicas. Each gets every record,
        and the counts are those of the one that has taken most.
    stream : str
        One of its streams. It must have time windows.
    model : path
        The model file that the stream uses.
    step : str, default "1s"
        The length of the client's panes. It must divide the stream's ``step``.
    segment_by, methods, weight_by : as in the stream's config
    token : str, optional
        The monitor's write token.
    ssl_context : ssl.SSLContext, optional
        For a monitor whose certificate the system does not trust.
    interval : float, default 1
        Seconds between messages.
    """

    def __init__(
        self,
        url: str | Sequence[str],
        stream: str,
        model: str | os.PathLike[str],
        *,
        step: str = "1s",
        segment_by: Sequence[str] = (),
        methods: Sequence[str] | None = None,
        token: str | None = None,
        ssl_context: ssl.SSLContext | None = None,
        interval: float = 1.0,
        weight_by: str | None = None,
    ) -> None:
        if not interval > 0:
            raise InputError(f"interval must be a number of seconds above 0, not {interval!r}")
        tallier = Tallier(
            load_model(Path(model)),
            step,
            segment_by=segment_by,
            methods=methods,
            weight_by=weight_by,
        )
        self._weight_by = weight_by
        schema = tallier.plan.model.schema
        self._schema = schema
        self._fields = tallier.plan.config.segment_by
        self._widths = {"proba": len(schema.scored), "features": len(schema.features)}
        urls = dict.fromkeys([url] if isinstance(url, str) else url)
        if not urls:
            raise InputError("url must name at least one monitor")
        self._callers = [Caller(x, stream, token, ssl_context, _TIMEOUT_SECONDS) for x in urls]
        self._tallier = tallier
        self._interval = interval
        self._start()
        _clients.add(self)

    def _start(self) -> None:
        """Each replica has a sender of its own, so that one which hangs holds up no other."""
        self._senders = [self._new_sender(caller, Counter()) for caller in self._callers]
        self._reopening = threading.Lock()

    def _new_sender(self, caller: Caller, counts: Counter[str]) -> Sender:
        return Sender(self._tallier, caller, self._interval, counts)

    def _reopen(self) -> None:
        with self._reopening:
            pairs = zip(self._callers, self._senders, strict=True)
            self._senders = [self._new_sender(c, x.counts) if x.closed else x for c, x in pairs]

    def observe(
        self,
        proba: Any = None,
        *,
        score: Any = None,
        pred: Any = None,
        features: Any = None,
        segment: Mapping[str, Any] | None = None,
        ts: Any = None,
        weight: Any = None,
    ) -> None:
        """Count one record, or a batch with a row for each. It never waits and never raises.

        The arguments are a record's fields. ``ts``, ``weight`` and each value of ``segment`` may be
        one for the whole batch. Without ``ts`` the time is now.
        """
        try:
            if any(sender.closed for sender in self._senders):
                self._reopen()
            if not isinstance(segment, Mapping | None):
                raise ValueError("segment must be a dict, as in {'region': 'eu'}")
            if all(value is None for value in (proba, score, pred, features)):
                raise ValueError("observe needs proba, score, pred or features")
            given = {
                "proba": self._by_name(proba),
                "score": score,
                "pred": pred,
                "features": features,
                "ts": ts,
            }
            given |= {field: (segment or {}).get(field) for field in self._fields}
            if self._weight_by:
                given[self._weight_by] = weight
            columns = columns_of({k: v for k, v in given.items() if v is not None}, self._widths)
            if n := len(next(iter(columns.values()), ())):
                numbers = n * sum(self._widths.get(key, 1) for key in columns)
                for sender in self._senders:
                    sender.put(n, numbers, columns)
        except Exception as error:
            for sender in self._senders:
                sender.lose(Reason.MALFORMED, 1, error)

    def _by_name(self, proba: Any) -> Any:
        """A DataFrame's columns in the model's order, where they are named for its classes."""
        keys = list(getattr(proba, "columns", ()))
        names = (re.sub(r"^(proba|prob|score)_|_(proba|score)$", "", str(key)) for key in keys)
        positions = [self._schema.index.find(name) for name in names]
        is_named = any(isinstance(key, str) for key in keys) and min(positions) >= 0
        return proba[[keys[i] for i in np.argsort(positions)]] if is_named else proba

    @property
    def _counts(self) -> Counter[str]:
        return max((x.counts for x in self._senders), key=lambda n: (n["sent"], -n["dropped"]))

    def _working_first(self) -> list[Sender]:
        return sorted(self._senders, key=lambda sender: sender.is_failing)

    @property
    def sent(self) -> int:
        """Records that the monitor has counted."""
        return self._counts["sent"]

    @property
    def rejected(self) -> int:
        """Records that were bad or late. A call whose arguments make no sense counts as one."""
        return self._counts["rejected"]

    @property
    def dropped(self) -> int:
        """Records that there was no room for, or that the monitor refused."""
        return self._counts["dropped"]

    def flush(self, timeout: float = _TIMEOUT_SECONDS) -> bool:
        """Ship what has been observed, and say whether nothing is left for any replica."""
        done = [sender.flush(timeout) for sender in self._working_first()]
        return all(done)

    def close(self, timeout: float = _TIMEOUT_SECONDS) -> None:
        """Ship what is left, and tell the monitor not to wait for this process.

        It runs at exit. A later ``observe`` opens the client again.
        """
        for sender in self._working_first():
            sender.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        for sender in getattr(self, "_senders", ()):
            sender.abandon()


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


def _after_fork() -> None:
    """Gives each client new senders in a child process. The parent ships what it had queued."""
    for client in _clients:
        client._start()


@atexit.register
def _close_all() -> None:
    for client in list(_clients):
        client.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
