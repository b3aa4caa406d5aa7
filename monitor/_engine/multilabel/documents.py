"""One period, comparison or label row from those of a stream's labels.

Each label's document has maps by its two classes. Those become one map by label. Any other value
is combined by the rule for its key, or else is the same for all.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mlquantify.multilabel import ANY, bounded_any
from monitor._data.names import without
from monitor._engine.estimate.evidence import WEAKEST_FIRST
from monitor._engine.windows import Document, in_counts
from monitor._model.methods import BEST_FIRST

ByLabel = Mapping[str, Any]
_LISTS_BY = {"parts": "segment", "day": "start", "week": "start", "month": "start"}
"""Lists of documents, each with the key by which they are paired."""
_MOST = "labels chosen revision misfit judged judged_unsure skipped_part unsure gone overlap"
_ANY = "skips_matter labels_biased rejections_matter model_changed"


def whole_model(name: str) -> str:
    """A name without the number that a label's model has after its fingerprint.

    >>> whole_model("v1.2@0123456789abcdef.3"), whole_model("v1.2")
    ('v1.2@0123456789abcdef', 'v1.2')
    """
    return re.sub(r"(?<=[0-9a-f]{16})\.\d+$", "", name)


def joint_document(parts: ByLabel) -> Any:
    if not parts:
        return None
    if any(without(name) in part for name, part in parts.items()):
        return {name: part[name] for name, part in parts.items() if name in part}
    found: Document = {}
    for key in dict.fromkeys(key for part in parts.values() for key in part):
        own = {name: part[key] for name, part in parts.items() if part.get(key) is not None}
        found[key] = _joint_value(key, own) if own else None
    if "primary" in found and "estimates" in found:
        _complete_period(found, parts)
    if "difference" in found and "a" in found:
        _follow_sides(found, parts.get(ANY))
    return found


def _joint_value(key: str, values: ByLabel) -> Any:
    first = next(iter(values.values()))
    if key in _RULES:
        return _RULES[key](values)
    if key in _LISTS_BY and isinstance(first, list):
        return _paired(values, _LISTS_BY[key])
    return joint_document(values) if isinstance(first, dict) else first


def _paired(lists: ByLabel, key: str) -> list[Document]:
    groups: dict[str, dict[str, Document]] = {}
    for name, documents in lists.items():
        for document in documents:
            groups.setdefault(repr(document[key]), {})[name] = document
    return list(map(joint_document, groups.values()))


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _has_label(values: ByLabel) -> Document:
    """From each problem's class."""
    return {name: value == name for name, value in values.items()}


def _answers(values: ByLabel) -> Document:
    """By reviewer: whether the record has each label, or how it was skipped."""
    found: Document = {}
    for name, answers in values.items():
        for reviewer, answer in answers.items():
            has = {name: True, without(name): False}.get(answer, answer)
            found.setdefault(reviewer, {})[name] = has
    return found


def _versions(values: ByLabel) -> Document:
    groups: dict[str, Document] = {}
    for name, versions in values.items():
        for version, own in versions.items():
            groups.setdefault(whole_model(version), {})[name] = own
    return {version: joint_document(own) for version, own in groups.items()}


_RULES: dict[str, Callable[[ByLabel], Any]] = {
    **dict.fromkeys(_MOST.split(), lambda values: max(values.values())),
    **dict.fromkeys(_ANY.split(), lambda values: any(values.values())),
    "evidence": lambda values: min(values.values(), key=WEAKEST_FIRST.index),
    "primary": lambda values: min(values.values(), key=BEST_FIRST.index),
    "notes": lambda values: _distinct(note for own in values.values() for note in own),
    "model": lambda values: _distinct(whole_model(x) for own in values.values() for x in own),
    "segment": lambda values: next(iter(values.values())),
    "versions": _versions,
    "labelling": dict,
    "label": _has_label,
    "pred": _has_label,
    "answers": _answers,
}


def _complete_period(found: Document, parts: ByLabel) -> None:
    """The primary method's place has each label's own best."""
    solved = {name: part for name, part in parts.items() if part["primary"]}
    if not solved:
        return
    primary = found["primary"]
    for key in ("estimates", "intervals"):
        own = ((name, part[key].get(part["primary"])) for name, part in solved.items())
        found[key][primary] = {name: values[name] for name, values in own if values}
    found["evidence_by_class"] = {name: part["evidence"] for name, part in solved.items()}
    found["evidence"] = _RULES["evidence"](found["evidence_by_class"])
    for method, shares in found["estimates"].items():
        if ANY in shares and len(parts) > 1:
            others = [shares.get(name, np.nan) for name in parts if name != ANY]
            shares[ANY] = float(bounded_any(np.array(shares[ANY]), np.array(others)))
            if bounds := found["intervals"].get(method, {}).get(ANY):
                bounds[:] = min(bounds[0], shares[ANY]), max(bounds[1], shares[ANY])
    weight = found["weight" if "weight" in found else "records"]
    found["counts"] = in_counts(found["estimates"][primary], found["intervals"][primary], weight)
    if found.get("range"):  # a label without skips has its interval for its range
        found["range"] = found["intervals"][primary] | found["range"]


def _follow_sides(found: Document, some: Document | None) -> None:
    """The difference in ``__any__`` is that of the sides as they are shown."""
    if some is None:
        return
    first, second = (found[x]["estimates"][found[x]["primary"]][ANY] for x in "ab")
    for key, shown in (("difference", second - first), ("ratio", first and second / first)):
        estimate, lower, upper = found[key][ANY]
        if None not in (estimate, lower, upper) and abs(shown - estimate) > 1e-9:
            found[key][ANY] = [shown, min(lower, shown), max(upper, shown)]


def joint_reviewers(parts: Sequence[dict[str, Document]]) -> dict[str, Document]:
    """Error rates are kept both for the records that have a label and for those that lack it."""
    found = {}
    for name in sorted({name for part in parts for name in part}):
        own = [part[name] for part in parts if name in part]
        found[name] = own[0] | {
            "answers": max(x["answers"] for x in own),
            "skipped": {kind: min(x["skipped"][kind] for x in own) for kind in own[0]["skipped"]},
            "checked": {c: n for x in own for c, n in x["checked"].items()},
            "error_rates": {c: rate for x in own for c, rate in x["error_rates"].items()},
        }
    return found
