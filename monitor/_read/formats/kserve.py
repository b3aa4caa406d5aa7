"""KServe's logger: CloudEvents around a V1 or an Open Inference Protocol (V2) body."""

import re
from base64 import b64decode
from collections.abc import Container
from math import prod
from typing import Any

from monitor._base.errors import quoted
from monitor._data.schema import Schema
from monitor._read.files.json_text import parse
from monitor._read.formats import huggingface, predictions
from monitor._read.formats.outputs import Message, Outputs, Unreadable

EVENT_TYPES = "org.kubeflow.serving.inference."
REQUEST = EVENT_TYPES + "request"
_RANKED = re.compile(r"-?\d+\.\d+(e-?\d+)?:\d{1,5}(:.*)?")


def read(message: Message, schema: Schema) -> list[Outputs]:
    if isinstance(event := message.body, dict) and "specversion" in event:
        message.about |= {key: value for key, value in event.items() if not key.startswith("data")}
        if message.about.get("type") == REQUEST:
            return []
        packed = event.get("data_base64")
        message.body = parse(b64decode(packed)) if isinstance(packed, str) else event.get("data")
    if "time" in message.about:
        message.about["ts"] = message.about["time"]
    match message.body:
        case (
            {"ready": _}
            | {"live": _}
            | {"status": "alive"}
            | {"models": [*_]}
            | {"extensions": [*_]}
        ):
            return []  # the logger also sends the answers to probes and requests for metadata
        case {"name": _, "outputs": [*outputs]}:
            if not any("data" in x for x in outputs if isinstance(x, dict)):
                return []
    if not has_tensors(message.body):
        return predictions.read(message, schema)
    columns = dict(_tensor(tensor, schema, message.scored) for tensor in message.body["outputs"])
    match list(columns.values()):
        case [[str(text), *_] as texts] if text.startswith(('{"', "[{")):  # MLServer's pipelines
            items = [parse(str(item).encode()) for item in texts]
            return huggingface.read(Message(items), schema)
    return predictions.by_record(
        {name: [_ranked(x, schema) for x in column] for name, column in columns.items()}
    )


def _ranked(value: Any, schema: Schema) -> Any:
    """Reads Triton's classification, which writes each top class as ``score:index:label``."""
    texts = value if isinstance(value, list) else [value]
    if not (texts and all(isinstance(x, str) and _RANKED.fullmatch(x) for x in texts)):
        return value
    k = len(schema.classes)
    scores = {}
    for score, index, *label in (text.split(":", 2) for text in texts):
        name = schema.classes[int(index)] if schema.ordered and int(index) < k else index
        scores[label[0] if label else name] = float(score)
    return scores if k in (2, len(scores)) else next(iter(scores))


def _is_one_record(name: str, data: list[Any], schema: Schema, scored: Container[str]) -> bool:
    """Whether a tensor of one dimension has one record's scores, from a model without batches."""
    if len(data) != len(schema.classes) or name in scored:
        return False
    if all(isinstance(x, str) and _RANKED.fullmatch(x) for x in data):
        return len({x.split(":")[1] for x in data}) == len(data)
    if not all(isinstance(x, int | float) for x in data) or all(isinstance(x, int) for x in data):
        return False
    sums_to_one = abs(sum(data) - (100 if schema.scores == "percent" else 1)) < 1e-3
    has_no_lone_scores = schema.positive is None or name == "logits"
    return sums_to_one or (has_no_lone_scores and any(x % 1 for x in data))


def has_tensors(body: Any) -> bool:
    match body:
        case {"outputs": [{"datatype": _, "shape": _}, *_]}:
            return True
    return False


def _tensor(tensor: Any, schema: Schema, scored: Container[str]) -> tuple[str, list[Any]]:
    """Its name, and a value for each record. The first dimension is the batch."""
    match tensor:
        case {"name": str(name), "shape": [*shape], "data": [*data]}:
            while data and all(isinstance(item, list) for item in data):
                data = [value for item in data for value in item]
            if not all(isinstance(n, int) for n in shape) or prod(shape) != len(data):
                raise Unreadable(f"{quoted(name)} has {len(data)} values, but the shape {shape}")
            width = prod(shape[1:]) if data else 1
            if len(shape) == 1 and _is_one_record(name, data, schema, scored):
                return name, [data]
            if width < 2:
                return name, data
            return name, [data[at : at + width] for at in range(0, len(data), width)]
    raise Unreadable("each output needs a name, a shape and JSON data; binary tensors are not read")
