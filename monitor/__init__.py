"""Estimates the true share of each class in a classifier's prediction stream.

The names in ``__all__`` are public. Modules that start with an underscore are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monitor._errors import InputError

if TYPE_CHECKING:
    from monitor._model.from_classifier import fit_model
    from monitor._tallies.client import Client

__version__ = "0.1.0"
__all__ = ["Client", "InputError", "fit_model"]

# Imported on first use, so that the command line starts without the numeric stack.
_LAZY = {"Client": "monitor._tallies.client", "fit_model": "monitor._model.from_classifier"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
