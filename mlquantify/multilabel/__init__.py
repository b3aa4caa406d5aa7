"""Records that may have several labels each, or none."""

from typing import TYPE_CHECKING

from mlquantify._lazy import lazily
from mlquantify.multilabel._any import ANY, any_score, bounded_any

if TYPE_CHECKING:
    from mlquantify.multilabel._each import MultiLabel
else:
    __getattr__, __dir__ = lazily(__name__, {"_each": "MultiLabel"})

__all__ = ["ANY", "MultiLabel", "any_score", "bounded_any"]
