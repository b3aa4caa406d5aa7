"""An alert of version 3, which was stored as a sentence with some details, as facts."""

import re
from ast import literal_eval
from datetime import UTC, datetime, timedelta
from math import isnan, nan

from monitor._store.migrations.plain import Plain

_SHARE = r"([\d.]+)%"
_VERSION = re.compile(rf"""Version ('.*?'|".*?"), with {_SHARE} of the records""")
_TOLERANCE = re.compile(r"tolerance of (.+?)\.(?: |$)|towards the (.+?) to catch")


def alert(old: Plain, is_time: bool) -> Plain:
    details = old.get("details", {})
    kind = old["subject"][1]
    facts = None
    if kind == "shift":
        facts = _shift(details, old["message"])
    elif kind == "change":
        facts = _change(details, old["message"])
    elif kind == "anomaly":
        facts = {"sign": details.get("sign", ""), "version": details.get("version", "")}
    began = old.get("began", 0)
    return {
        "subject": old["subject"],
        "segment": old["segment"],
        "method": old["method"],
        "facts": facts and facts | {"type": kind},
        "fired": (_position(details.get("since") or (began if is_time else 0)), began),
        "is_time": is_time,
        "ending": old.get("ending"),
    }


def _shift(details: Plain, message: str) -> Plain:
    estimate = details.get("estimate", _share(f"about {_SHARE}", message))
    baseline = details.get("baseline", _share(f"from {_SHARE}", message))
    size = _TOLERANCE.search(message)
    return {
        "share": (estimate, *details.get("interval", (nan, nan)), baseline),
        "tolerance": size[1] or size[2] if size else "",
        "is_catch": bool(size and size[2]),
        "causes": details.get("segments", []),
    }


def _change(details: Plain, message: str) -> Plain:
    before = _share(f"points from {_SHARE}", message)
    return {
        "onset": _position(details["onset"]),
        "size": details["size"],
        "before": None if isnan(before) else before,
        "moves": details.get("versions", {}),
        "traffic": {literal_eval(name): float(x) / 100 for name, x in _VERSION.findall(message)},
    }


def _share(pattern: str, message: str) -> float:
    match = re.search(pattern, message)
    return float(match[1]) / 100 if match else nan


def _position(shown: int | str) -> int:
    if isinstance(shown, int):
        return shown
    since_epoch = datetime.fromisoformat(shown) - datetime(1970, 1, 1, tzinfo=UTC)
    return since_epoch // timedelta(microseconds=1)
