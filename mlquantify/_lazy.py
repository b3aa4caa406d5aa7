"""Imports a package's quantifiers on first use.

They need scikit-learn, which takes a second and over 100 MB to load. A process that only tallies
and solves can do without.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazily(package: str, modules: Mapping[str, str]) -> tuple[Callable[[str], Any], Any]:
    """A package's ``__getattr__`` and ``__dir__``, from each module and the names that it has."""
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find, lambda: sorted({*vars(import_module(package)), *homes})
