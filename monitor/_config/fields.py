"""The ``fields`` setting, which maps our field names to the user's."""

from typing import Annotated, Any

from pydantic import PlainValidator

from monitor._decode.columns import ALIASES, FieldMap
from monitor._errors import suggestion
from monitor._records.classes import spelling


def _field_map(value: Any) -> FieldMap:
    if not isinstance(value, dict):
        raise ValueError("it must map our field names to yours, as in {label: y}")
    chosen: dict[str, Any] = {}
    for field, choice in value.items():
        if field not in ALIASES:
            raise ValueError(f"there is no field {field!r}. {suggestion(field, ALIASES)}")
        if isinstance(choice, dict):
            chosen[field] = {spelling(name): str(key) for name, key in choice.items()}
        else:
            several = isinstance(choice, list)
            chosen[field] = choice and (list(map(str, choice)) if several else str(choice))
    return chosen


Fields = Annotated[FieldMap, PlainValidator(_field_map)]
