"""What every format takes and gives, and which outputs are the posteriors and the prediction."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from monitor._base.errors import listed
from monitor._data.schema import Schema
from monitor._read.fields.columns import ALIASES

Outputs = dict[str, Any]
"""What a model said about one record, by the output's name."""


class Unreadable(Exception):
    """The message is not in the format. The text says why."""


@dataclass
class Message:
    body: Any
    about: dict[str, Any] = field(default_factory=dict)
    """What holds for all its records, such as ``ts`` and ``id``. A reader may add to it."""
    scored: Container[str] = ()
    """The outputs that are known to hold one score for each record."""
    warnings: dict[str, str] = field(default_factory=dict)
    """By event. A reader may add to it."""


Reader = Callable[[Message, Schema], list[Outputs]]
"""An empty list means that the message is fine, but holds no predictions."""


_POSTERIORS = {"proba", "predict_proba", "output_probability", "scores", *ALIASES["proba"]}
_POSTERIORS |= {"score", *ALIASES["score"]}
_CLASSES = {"pred", "label", "output_label", "class", "class_ids"}
_CLASSES |= {"predicted_label", "predicted_class"}
"""An output of these names holds classes, whatever its values look like."""
_PREDICTIONS = {*_CLASSES, "predict", "predictions", *ALIASES["pred"]}

# Forests and saturated sigmoids give scores of exactly 0.0 and 1.0, but not this many in a row.
_SURELY_LABELS = 1000


class LoneOutputs:
    """Decides whether an output of one number holds scores or classes, as no one value shows."""

    def __init__(self, schema: Schema) -> None:
        self._may_be_scores = schema.uses_proba and len(schema.classes) == 2
        self.scored: set[str] = set()
        self._whole = 0

    def are_scores(self, records: list[Outputs]) -> bool:
        if not records or len(records[0]) != 1 or (name := next(iter(records[0]))) in _CLASSES:
            return False
        values = [_unwrapped(outputs.get(name)) for outputs in records]
        if not (numbers := [x for x in values if type(x) in (int, float)]):
            return False
        if any(x % 1 > 0 for x in numbers) and len(self.scored) < _SURELY_LABELS:
            self.scored.add(name)
        if name in self.scored:
            return True
        self._whole += len(numbers)
        is_unsure = self._whole < _SURELY_LABELS and len(numbers) < _SURELY_LABELS / 50
        return self._may_be_scores and is_unsure and all(type(x) is float for x in numbers)


def interpret(outputs: Outputs, schema: Schema, is_score: bool) -> dict[str, Any]:
    is_series = outputs.keys() == {"0"}  # pandas calls a column without a name 0
    if all(schema.index[name] >= 0 for name in outputs) and outputs and not is_series:
        return {"proba": outputs}
    if list(outputs) == [str(c) for c in range(len(schema.scored))]:
        return {"proba": list(outputs.values())}
    values = {name.lower(): _unwrapped(value) for name, value in outputs.items()}
    if len(values) == 1 and not values.keys() & _POSTERIORS:
        (value,) = values.values()
        return {"pred" if _is_class(value, schema) and not is_score else "proba": value}
    named = [v for name, v in values.items() if name in _PREDICTIONS and _is_class(v, schema)]
    record = {"pred": named[-1]} if named else {}
    scored = [name for name in values if name in _POSTERIORS]
    vectors = [name for name, value in values.items() if _is_vector(value, schema)]
    if len(scored) != 1 and vectors:
        scored = [name for name in vectors if name in scored] or vectors
    if len(scored) > 1 or not (scored or record):
        raise Unreadable(
            f"it is not clear which of the outputs {listed(outputs)} to read; choose with "
            "`fields`, as in {proba: NAME}"
        )
    if not scored:
        return record
    proba = values[scored[0]]
    names = values.get("classes") or values.get("labels")
    if isinstance(proba, list) and isinstance(names, list) and len(names) == len(proba):
        proba = dict(zip(map(str, names), proba, strict=True))
    if record and schema.scores == "confidence" and not isinstance(proba, list | dict):
        return record | {"score": proba}
    # Beside a class, a lone number may be that class's confidence or the positive one's score.
    return record if record and not isinstance(proba, list | dict) else record | {"proba": proba}


def _unwrapped(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _is_class(value: Any, schema: Schema) -> bool:
    """Whether a value may be a class. Some servers write the classes 0 and 1 as 0.0 and 1.0."""
    if isinstance(value, float):
        return value.is_integer() and schema.index[value] >= 0
    return isinstance(value, str | int)


def _is_vector(value: Any, schema: Schema) -> bool:
    if isinstance(value, dict):
        return all(schema.index[name] >= 0 for name in value)
    return isinstance(value, list) and any(isinstance(item, float) for item in value)
