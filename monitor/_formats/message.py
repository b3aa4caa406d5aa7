"""What every format takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from monitor._records.schema import Schema

Outputs = dict[str, Any]
"""What a model said about one record, by the output's name."""


class Unreadable(Exception):
    """The message is not in the format. The text says why."""


@dataclass
class Message:
    body: Any
    about: dict[str, Any] = field(default_factory=dict)
    """What holds for all its records, such as ``ts`` and ``id``. A reader may add to it."""


Reader = Callable[[Message, Schema], list[Outputs]]
"""An empty list means that the message is fine, but holds no predictions."""
