"""Tells the operator about rejected records: in the log, and in a dead-letter file."""

import json
from collections.abc import Callable, Mapping
from logging import WARNING

from monitor._base.clock import MINUTE, Clock, rfc3339
from monitor._base.logs import log
from monitor._config.stream import DeadLetterConfig
from monitor._data.faults import Faults

_LOG_INTERVAL = MINUTE


class RejectionLog:
    def __init__(self, stream: str, dead_letter: DeadLetterConfig | None, clock: Clock) -> None:
        self._clock = clock
        self._stream = stream
        self._file = dead_letter
        self._logged: dict[str, int] = {}

    def add(
        self, what: str, faults: Faults, text: Callable[[int], str], totals: Mapping[str, int]
    ) -> None:
        """``what`` is "record" or "label"."""
        now = self._clock.now()
        for reason, row in {fault.reason: row for row, fault in reversed(faults.items())}.items():
            if self._is_due(f"{what} {reason}", now):
                so_far = f" ({totals[reason]:,} so far for this reason)" if totals else ""
                message = f"rejected a {what}: {faults[row].message}{so_far}"
                fields = {"stream": self._stream, "reason": reason, "example": text(row)[:300]}
                log(WARNING, f"{what}_rejected", message, **fields)
        if self._file and faults:
            time = rfc3339(now)
            entries = (
                {"time": time, "reason": fault.reason, "message": fault.message, what: text(row)}
                for row, fault in sorted(faults.items())
            )
            try:
                _append(self._file, [json.dumps(entry).encode() + b"\n" for entry in entries])
            except OSError as error:
                if self._is_due("dead letter", now):
                    message = f"{self._file.path} cannot be written: {error.strerror}"
                    log(WARNING, "dead_letter", message, stream=self._stream)

    def _is_due(self, subject: str, now: int) -> bool:
        if now - self._logged.get(subject, 0) < _LOG_INTERVAL:
            return False
        self._logged[subject] = now
        return True


def _append(config: DeadLetterConfig, lines: list[bytes]) -> None:
    """The file and its one predecessor each hold up to half of ``max_bytes``."""
    half = config.max_bytes // 2
    path = config.path
    lines = [line for line in reversed(lines) if len(line) <= half]
    path.parent.mkdir(parents=True, exist_ok=True)
    while lines:
        with path.open("ab") as file:
            size = file.tell()
            while lines and size + len(lines[-1]) <= half:
                size += file.write(lines.pop())
        if lines:
            path.replace(f"{path}.1")
