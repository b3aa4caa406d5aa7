"""Hugging Face's classification pipelines, which sort the classes by score."""

from typing import Any

from monitor._base.errors import quoted
from monitor._data.schema import LabelSchema, Schema
from monitor._read.formats.outputs import Message, Outputs, Unreadable


def read(message: Message, schema: Schema) -> list[Outputs]:
    items = message.body if isinstance(message.body, list) else [message.body]
    is_flat = items and all(isinstance(item, dict) and "label" in item for item in items)
    if isinstance(schema, LabelSchema):
        return [{"proba": item} for item in ([items] if is_flat else items)]
    if is_flat and _is_one_record(pairs := _pairs(items), len(schema.classes)):
        return [_record(pairs, schema)]
    if is_flat:
        return [_record([pair], schema) for pair in pairs]
    return [_record(_pairs(item), schema) for item in items]


def _pairs(item: Any) -> list[tuple[str, float]]:
    match item:
        case {"labels": [*labels], "scores": [*scores]} if len(labels) == len(scores):
            item = [{"label": a, "score": b} for a, b in zip(labels, scores, strict=True)]
    pairs = []
    for entry in item if isinstance(item, list) and item else [item]:
        match entry:
            case {"label": str() | int() as label, "score": int() | float() | None as score}:
                pairs.append((str(label), float("nan") if score is None else float(score)))
            case _:
                raise Unreadable(f"expected a label and a score, not {quoted(entry)}")
    return pairs


def _is_one_record(pairs: list[tuple[str, float]], k: int) -> bool:
    """Whether a flat list is one record's classes, and not the top class of each of several."""
    scores = [score for _, score in pairs]
    distinct = len(dict(pairs)) == len(pairs)
    is_sorted = scores == sorted(scores, reverse=True)
    has_no_top_class = len(pairs) > 1 and min(scores) < 1 / k  # sigmoids need not sum to 1
    are_shares = sum(scores) < 1.001 and (len(pairs) == k or is_sorted)
    return distinct and (has_no_top_class or are_shares)


def _record(pairs: list[tuple[str, float]], schema: Schema) -> Outputs:
    if len(pairs) >= (k := len(schema.classes)) or k == 2:
        return {"proba": dict(pairs)}
    name, score = max(pairs, key=lambda pair: pair[1])
    return {"pred": name, "score": score} if schema.scores == "confidence" else {"pred": name}
