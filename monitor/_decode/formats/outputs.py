"""What every format takes and gives, and which outputs are the posteriors and the prediction."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from monitor._decode.columns import ALIASES
from monitor._errors import listed
from monitor._records import Schema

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


_POSTERIORS = {"proba", "predict_proba", "output_probability", "scores", *ALIASES["proba"]}
_POSTERIORS |= {"score", *ALIASES["score"]}
_PREDICTIONS = {"pred", "predict", "predictions", "label", "output_label", "class", "class_ids"}
_PREDICTIONS |= set(ALIASES["pred"])


def interpret(outputs: Outputs, schema: Schema) -> dict[str, Any]:
    if all(schema.index[name] >= 0 for name in outputs) and outputs:
        return {"proba": outputs}
    values = {name.lower(): _unwrapped(value) for name, value in outputs.items()}
    if len(values) == 1 and not values.keys() & _POSTERIORS:
        (value,) = values.values()
        return {"pred" if _is_class(value, schema) else "proba": value}
    named = [v for name, v in values.items() if name in _PREDICTIONS and _is_class(v, schema)]
    record = {"pred": named[-1]} if named else {}
    found = [name for name in values if name in _POSTERIORS]
    vectors = [name for name, value in values.items() if _is_vector(value, schema)]
    if len(found) != 1 and vectors:
        found = [name for name in vectors if name in found] or vectors
    if len(found) > 1 or not (found or record):
        raise Unreadable(
            f"it is not clear which of the outputs {listed(outputs)} to read; choose with "
            "`fields`, as in {proba: NAME}"
        )
    if not found:
        return record
    proba, names = values[found[0]], values.get("classes") or values.get("labels")
    if isinstance(proba, list) and isinstance(names, list) and len(names) == len(proba):
        proba = dict(zip(map(str, names), proba, strict=True))
    if record and schema.scores == "confidence" and not isinstance(proba, list | dict):
        return record | {"score": proba}
    # Beside a class, a lone number may be that class's confidence or the positive one's score.
    return record if record and not isinstance(proba, list | dict) else record | {"proba": proba}


def _unwrapped(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _is_class(value: Any, schema: Schema) -> bool:
    """Some servers write the classes 0 and 1 as 0.0 and 1.0."""
    if isinstance(value, float):
        return value.is_integer() and schema.index[value] >= 0
    return isinstance(value, str | int)


def _is_vector(value: Any, schema: Schema) -> bool:
    if isinstance(value, dict):
        return all(schema.index[name] >= 0 for name in value)
    return isinstance(value, list) and any(isinstance(item, float) for item in value)
