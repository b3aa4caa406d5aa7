"""Decides which of a user's columns or keys holds each field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

from monitor._base.errors import InputError, listed, suggestion
from monitor._data.names import folded
from monitor._data.schema import FIELDS, NAMEABLE, FieldMap, Schema
from monitor._read import questions

NO_KEY = "\0"
"""Stands for the key of a field that has none. It cannot be "", which heads a DataFrame's index."""
INPUT_FIELDS = ("proba", "score", "pred", "features")
"""What an estimate is made from. A record needs one of them."""
ALIASES: dict[str, tuple[str, ...]] = {
    "label": ("y_true", "target", "true_label", "actual", "truth", "ground_truth"),
    "pred": ("y_pred", "prediction", "predicted", "predicted_label", "predicted_class"),
    "proba": ("probabilities", "probas", "probs", "posteriors", "predicted_label_probs"),
    "score": ("y_score", "y_pred_proba", "y_proba", "y_prob", "probability"),
    "ts": ("timestamp", "event_time", "time", "datetime"),
    "reviewer": ("rater",),
}
_LAST_RESORT = {"label": ("obs",), "pred": ("predict", ".pred_class")}
"""Those of caret, H2O and tidymodels. They count only where no other name does."""
_BY_SCORES = {
    ("logits", "proba"): ("logits",),
    ("logits", "score"): ("logit",),
    ("raw", "score"): ("margin", "decision_function", "anomaly_score"),
    ("confidence", "score"): ("confidence", "prediction_score"),
    ("confidence", "pred"): ("prediction_label",),
}
"""Names that are recognised once the kind of score is known."""
_PATTERNS = {
    "proba": ("proba_*", "y_pred_proba_*", "y_proba_*", "probability_*", "prob_*", ".pred_*"),
    "features": ("x_*",),
}
_GAP = r"[\s_-]*"


@dataclass(frozen=True)
class Columns:
    single: Mapping[str, str]
    """The key of each field that has one."""
    proba: Mapping[str, str]
    """The key of each class's posterior, by the class as the key spells it."""
    features: Mapping[str, str]
    segments: tuple[str, ...] = ()
    weight: str | None = None
    carried: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    """Further keys that a multi-label reader takes predictions from."""

    @property
    def shared(self) -> list[str]:
        """The keys that the user named for their own sake."""
        return [*self.segments, *([self.weight] if self.weight else [])]

    @property
    def quantities(self) -> list[str]:
        """The keys of the amount and the count. Such numbers may have thousands, and no scale
        shows how they are meant."""
        return list(filter(None, [self.weight, self.single.get("count")]))

    def guesses_time(self, given: FieldMap) -> bool:
        """Whether a column is taken for the time only for having a name such as "time"."""
        return self.single.get("ts", "ts") != "ts" and "ts" not in given

    def unusual(self) -> dict[str, str | dict[str, str]]:
        """The choices that a reader of our own field names would not make."""
        choices: dict[str, str | dict[str, str]] = {
            field: key for field, key in self.single.items() if key != field or field not in FIELDS
        }
        if any(key != f"proba_{name}" for name, key in self.proba.items()):
            choices["proba"] = dict(self.proba)
        if any(key != f"x_{name}" for name, key in self.features.items()):
            choices["features"] = dict(self.features)
        return choices


def is_among(key: str | None, keys: Sequence[str]) -> bool:
    """Whether a key is one of these, or a path into one."""
    return bool(key and (key in keys or key.partition(".")[0] in keys))


def named_by_class(keys: Sequence[str], classes: Iterable[str]) -> dict[str, str]:
    """The columns that have just the classes' names, if there is one for each."""
    names = set(map(folded, classes))
    by_class = {key: key for key in keys if folded(key) in names}
    return by_class if len(by_class) == len(names) > 1 else {}


def spelt_out(choice: Any, keys: Sequence[str]) -> Any:
    """Splits a choice of several columns, which a command line writes ``a,b`` or ``x=a,y=b``."""
    if not isinstance(choice, str) or choice in keys or not re.search("[,=]", choice):
        return choice
    parts = [part.strip() for part in choice.split(",")]
    return dict(part.split("=", 1) for part in parts) if all("=" in x for x in parts) else parts


def _bare(key: str) -> str:
    return re.sub(r"[\s_\ufeff-]+", "", key).casefold()


_NOT_SCORES = {
    _bare(name)
    for field in ("label", "pred", "id", "ts")
    for name in (field, *ALIASES.get(field, ()), *_LAST_RESORT.get(field, ()))
}
"""A pattern never takes these."""
_KNOWN = frozenset(map(_bare, chain(FIELDS, *ALIASES.values(), ["labels"])))


def fitting(pattern: str, keys: Sequence[str]) -> dict[str, str]:
    """The keys that fit a pattern, by what stands for its ``*``."""
    fits = _compiled(pattern).fullmatch
    return {match[1]: key for key in keys if (match := fits(key))}


@lru_cache
def _compiled(pattern: str) -> re.Pattern[str]:
    before, _, after = map(re.escape, pattern.partition("*"))
    if before.endswith("_"):
        before = before[:-1].replace("_", _GAP) + r"[ _.-]"
    return re.compile(rf" *{before}(.+?){after} *", re.IGNORECASE | re.DOTALL)


def recognised(keys: Sequence[str], given: FieldMap) -> int:
    """How many of some names are ones that we look for, which marks a row as the header."""
    known = set(_KNOWN)
    patterns = [pattern for group in _PATTERNS.values() for pattern in group]
    patterns += ["score_*", "*_score", "label_*", "pred_*"]  # a multi-label classifier's
    for choice in filter(None, given.values()):
        choice = spelt_out(choice, keys)
        chosen = choice.values() if isinstance(choice, Mapping) else choice
        for key in [choice] if isinstance(choice, str) else chosen:
            known.add(_bare(key))
            if "*" in key:
                patterns.append(key)
    matching = {key for pattern in patterns for key in fitting(pattern, keys).values()}
    return sum(_bare(key) in known or key in matching for key in keys)


def choose(
    keys: Sequence[str],
    given: FieldMap,
    segment_by: Sequence[str] = (),
    *,
    complete: bool,
    schema: Schema | None = None,
    unread: Sequence[str] = (),
    weight_by: str | None = None,
    scores: str = "probability",
    carry: Sequence[str] = (),
) -> Columns:
    """Match fields to ``keys``, which are a table's whole header if ``complete``.

    JSON records may hold keys that have not been seen yet, so for them our own names stand
    wherever nothing else was found. Fields in ``unread`` are of no use to the caller.
    """
    for field in given:
        if field not in NAMEABLE:
            raise InputError(f"there is no field {field!r}. {suggestion(field, NAMEABLE)}")
    finder = KeyFinder(keys, complete)
    segments = tuple(finder.named(key, "segment_by") for key in segment_by)
    weight = finder.named(weight_by, "weight_by") if weight_by else None
    carried = tuple(KeyFinder(keys, complete=False).named(key, "carry") for key in carry)
    single: dict[str, str] = {}
    several: dict[str, dict[str, str]] = {"proba": {}, "features": {}}
    expected = {"proba": schema.classes, "features": schema.features} if schema else {}
    groups: dict[str, Any] = {}
    for field, choice in given.items():
        if not choice or field in unread:
            continue
        choice = spelt_out(choice, keys) if field in several else choice
        if isinstance(choice, str) and "*" not in choice:
            single[field] = finder.named(choice, field)
        elif field in several:
            groups[field] = choice
        else:
            raise InputError(f"the field {field!r} takes one column, not {choice!r}")
    named = {*single.values(), *segments, weight}
    for_patterns = [key for key in keys if key not in named and _bare(key) not in _NOT_SCORES]
    for field, group in groups.items():
        free = for_patterns if isinstance(group, str) else keys
        several[field] = KeyFinder(free, complete).group(group, field, expected.get(field, ()))
    taken = {*single.values(), *(key for group in several.values() for key in group.values())}
    finder = KeyFinder([key for key in keys if key not in taken], complete, scores)
    for field in (field for field in FIELDS if field not in given and field not in unread):
        if (key := finder.usual(field)) and key not in taken:
            single[field] = key
        if field in several:
            several[field] = finder.usual_group(field, expected.get(field, ()))
    proba = several["proba"]
    if schema and "proba" not in given:
        if single.get("score") in keys and all(schema.index[name] < 0 for name in proba):
            proba = {}  # they are the chances of something else
        if schema.uses_proba and complete and not (proba or single.keys() & {"proba", "score"}):
            proba = named_by_class(finder.keys, schema.classes)
    return Columns(single, proba, several["features"], segments, weight, carried)


@dataclass(frozen=True)
class KeyFinder:
    keys: Sequence[str]
    complete: bool
    scores: str = "probability"

    def named(self, wanted: str, purpose: str) -> str:
        key = self._only([wanted], purpose)
        if key is None and self.complete:
            raise InputError(
                f"there is no column {wanted!r} for {purpose}. {suggestion(wanted, self.keys)}"
            )
        return key or wanted

    def usual(self, field: str) -> str | None:
        aliases = (*ALIASES.get(field, ()), *_BY_SCORES.get((self.scores, field), ()))
        key = self._only([field], field) or self._only(aliases, field)
        key = key or self._only(_LAST_RESORT.get(field, ()), field)
        return key or (None if self.complete else field)

    def group(
        self, choice: str | Sequence[str] | Mapping[str, str], field: str, names: Sequence[str]
    ) -> dict[str, str]:
        if isinstance(choice, Mapping):
            return {name: self.named(key, field) for name, key in choice.items()}
        if not isinstance(choice, str):
            return {key: self.named(key, field) for key in choice}
        fits = self._fitting(choice)
        if not fits and self.complete:
            raise InputError(f"no column fits {choice!r}; the columns are {listed(self.keys)}")
        return fits or {name: choice.replace("*", name) for name in names}

    def usual_group(self, field: str, names: Sequence[str]) -> dict[str, str]:
        ours, *others = _PATTERNS[field]
        if self.scores == "logits" and field == "proba":
            others.append("logit_*")
        by_pattern = {pattern: fits for pattern in others if (fits := self._fitting(pattern))}
        if fits := self._fitting(ours):
            return fits
        if len(by_pattern) > 1:
            raise questions.which_column(field, list(by_pattern))
        if by_pattern or self.complete:
            return next(iter(by_pattern.values()), {})
        return {name: ours.replace("*", name) for name in names}

    def _fitting(self, pattern: str) -> dict[str, str]:
        fits = fitting(pattern, self.keys)
        fits = {name: key for name, key in fits.items() if _bare(key) != ".predclass"}
        if fits.keys() == {"type", "size", "indices", "values"}:  # the insides of Spark's vector
            return {}
        for key in fits.values():
            self._only([key], pattern)
        return fits

    @cached_property
    def _by_bare(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for key in self.keys:
            spellings.setdefault(_bare(key), []).append(key)
        return spellings

    def _only(self, names: Sequence[str], field: str) -> str | None:
        """The key that has one of these names, if any has. It raises where several have."""
        bare_names = dict.fromkeys(map(_bare, names))
        keys = [key for bare in bare_names for key in self._by_bare.get(bare, ())]
        if len(names) == 1 and names[0] in keys:
            keys = [key for key in keys if key == names[0]]
        if len(set(keys)) > 1:
            raise questions.which_column(field, keys)
        if len(keys) > 1:
            raise InputError(f"the column {keys[0]!r} appears {len(keys)} times; rename one")
        return keys[0] if keys else None
