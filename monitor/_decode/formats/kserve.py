"""KServe's logger: CloudEvents around a V1 or an Open Inference Protocol (V2) body."""

from base64 import b64decode
from math import prod
from typing import Any

from monitor._decode.formats import predictions
from monitor._decode.formats.outputs import Message, Outputs, Unreadable
from monitor._decode.json_rows import parse
from monitor._errors import quoted
from monitor._records import Schema

EVENT_TYPES = "org.kubeflow.serving.inference."
REQUEST = EVENT_TYPES + "request"


def read(message: Message, schema: Schema) -> list[Outputs]:
    if isinstance(event := message.body, dict) and "specversion" in event:
        message.about |= {key: value for key, value in event.items() if not key.startswith("data")}
        if message.about.get("type") == REQUEST:
            return []
        packed = event.get("data_base64")
        message.body = parse(b64decode(packed)) if isinstance(packed, str) else event.get("data")
    if "time" in message.about:
        message.about["ts"] = message.about["time"]
    if not has_tensors(message.body):
        return predictions.read(message, schema)
    return predictions.by_record(dict(map(_tensor, message.body["outputs"])))


def has_tensors(body: Any) -> bool:
    match body:
        case {"outputs": [{"datatype": _, "shape": _}, *_]}:
            return True
    return False


def _tensor(tensor: Any) -> tuple[str, list[Any]]:
    """Its name, and a value for each record. The first dimension is the batch."""
    match tensor:
        case {"name": str(name), "shape": [*shape], "data": [*data]}:
            while data and all(isinstance(item, list) for item in data):
                data = [value for item in data for value in item]
            if not all(isinstance(n, int) for n in shape) or prod(shape) != len(data):
                raise Unreadable(f"{quoted(name)} has {len(data)} values, but the shape {shape}")
            width = prod(shape[1:]) if data else 1
            if width < 2:
                return name, data
            return name, [data[at : at + width] for at in range(0, len(data), width)]
    raise Unreadable("each output needs a name, a shape and JSON data; binary tensors are not read")
