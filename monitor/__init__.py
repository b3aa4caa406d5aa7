"""Estimates the true share of each class in a classifier's prediction stream.

The names in ``__all__`` are public. Modules that start with an underscore are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monitor._base.errors import InputError

if TYPE_CHECKING:
    from monitor._client.client import Client
    from monitor._jobs.fit import fit, fit_model
    from monitor._jobs.replay_result import replay
    from monitor._jobs.stream import Stream
    from monitor._jobs.update import update

__version__ = "0.3.0"
__all__ = ["Client", "InputError", "Stream", "fit", "fit_model", "replay", "update"]

# Imported on first use, so that the command line starts without the numeric stack.
_LAZY = {"Client": "_client.client", "Stream": "_jobs.stream", "replay": "_jobs.replay_result"}
_LAZY |= {"fit": "_jobs.fit", "fit_model": "_jobs.fit", "update": "_jobs.update"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(f"monitor.{_LAZY[name]}"), name)
