"""Estimates the true share of each class in a classifier's prediction stream.

The names in ``__all__`` are public. Modules that start with an underscore are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monitor._errors import InputError

if TYPE_CHECKING:
    from monitor._client.client import Client
    from monitor._fit import fit, fit_model
    from monitor._replay import replay
    from monitor._stream import Stream
    from monitor._update import update

__version__ = "0.2.0"
__all__ = ["Client", "InputError", "Stream", "fit", "fit_model", "replay", "update"]

# Imported on first use, so that the command line starts without the numeric stack.
_LAZY = {"Client": "_client.client", "Stream": "_stream", "replay": "_replay"}
_LAZY |= {"fit": "_fit", "fit_model": "_fit", "update": "_update"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(f"monitor.{_LAZY[name]}"), name)
