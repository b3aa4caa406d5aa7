"""Decides which of a user's columns or keys holds each field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

from monitor._base.errors import InputError, listed, suggestion
from monitor._data.names import folded
from monitor._data.schema import FIELDS, FieldMap, Schema
from monitor._read import questions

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

    def guesses_time(self, given: FieldMap) -> bool:
        """Whether a column is taken for the time only for having a name such as "time"."""
        return self.single.get("ts", "ts") != "ts" and "ts" not in given

    def unusual(self) -> dict[str, str | list[str] | dict[str, str]]:
        """The choices that a reader of our own field names would not make."""
        found: dict[str, str | list[str] | dict[str, str]] = {
            field: key for field, key in self.single.items() if key != field
        }
        if any(key != f"proba_{name}" for name, key in self.proba.items()):
            found["proba"] = dict(self.proba)
        if any(key != f"x_{name}" for name, key in self.features.items()):
            found["features"] = dict(self.features)
        return found


def is_among(key: str | None, keys: Sequence[str]) -> bool:
    """Whether a key is one of these, or a path into one."""
    return bool(key and (key in keys or key.partition(".")[0] in keys))


def named_by_class(keys: Sequence[str], classes: Iterable[str]) -> dict[str, str]:
    """The columns that have just the classes' names, if there is one for each."""
    names = set(map(folded, classes))
    found = {key: key for key in keys if folded(key) in names}
    return found if len(found) == len(names) > 1 else {}


def spelt_out(choice: Any, keys: Sequence[str]) -> Any:
    """On a command line, several columns are written ``a,b`` or ``ham=p0,spam=p1``."""
    if not isinstance(choice, str) or choice in keys or not re.search("[,=]", choice):
        return choice
    parts = [part.strip() for part in choice.split(",")]
    return dict(part.split("=", 1) for part in parts) if all("=" in x for x in parts) else parts


def _bare(key: str) -> str:
    return re.sub(r"[\s_\ufeff-]+", "", key).casefold()


_NOT_SCORES = set(
    map(
        _bare,
        (
            "label",
            "pred",
            "id",
            "ts",
            *ALIASES["label"],
            *ALIASES["pred"],
            *ALIASES["ts"],
            *_LAST_RESORT["label"],
            *_LAST_RESORT["pred"],
        ),
    )
)
"""A pattern never takes these."""


_KNOWN = frozenset(map(_bare, chain(FIELDS, *ALIASES.values(), ["labels"])))


def fitting(pattern: str, keys: Sequence[str]) -> dict[str, str]:
    """The keys that fit a pattern, by what stands for its ``*``."""
    fits = _compiled(pattern).fullmatch
    return {found[1]: key for key in keys if (found := fits(key))}


@lru_cache
def _compiled(pattern: str) -> re.Pattern[str]:
    before, _, after = (re.escape(part) for part in pattern.partition("*"))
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
            patterns += [key] if "*" in key else []
            known.add(_bare(key))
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
        if field not in FIELDS:
            raise InputError(f"there is no field {field!r}. {suggestion(field, FIELDS)}")
    finder = Finder(keys, complete)
    segments = tuple(finder.named(key, "segment_by") for key in segment_by)
    weight = finder.named(weight_by, "weight_by") if weight_by else None
    carried = tuple(Finder(keys, complete=False).named(key, "carry") for key in carry)
    single: dict[str, str] = {}
    several: dict[str, dict[str, str]] = {"proba": {}, "features": {}}
    expected = {"proba": schema.classes, "features": schema.features} if schema else {}
    chosen = {
        f: spelt_out(c, keys) if f in several else c
        for f, c in given.items()
        if c and f not in unread
    }
    for field, choice in list(chosen.items()):
        if isinstance(choice, str) and "*" not in choice:
            single[field] = finder.named(str(chosen.pop(field)), field)
        elif field not in several:
            raise InputError(f"the field {field!r} takes one column, not {choice!r}")
    others = {
        *single.values(),
        *segments,
        weight,
        *(key for key in keys if _bare(key) in _NOT_SCORES),
    }
    for field, choice in chosen.items():
        free = [key for key in keys if key not in others] if isinstance(choice, str) else keys
        several[field] = Finder(free, complete).group(choice, field, expected.get(field, ()))
    taken = {*single.values(), *(key for group in several.values() for key in group.values())}
    finder = Finder([key for key in keys if key not in taken], complete, scores)
    for field in (field for field in FIELDS if field not in given and field not in unread):
        if (key := finder.usual(field)) and key not in taken:
            single[field] = key
        if field in several:
            several[field] = finder.usual_group(field, expected.get(field, ()))
    has_other_score = "proba" not in given and single.get("score") in keys
    if schema and has_other_score and all(schema.index[x] < 0 for x in several["proba"]):
        several["proba"] = {}  # they are the chances of something else
    if (
        schema
        and schema.uses_proba
        and complete
        and "proba" not in given
        and not (several["proba"] or single.keys() & {"proba", "score"})
    ):
        several["proba"] = named_by_class(finder.keys, schema.classes)
    return Columns(single, several["proba"], several["features"], segments, weight, carried)


@dataclass(frozen=True)
class Finder:
    keys: Sequence[str]
    complete: bool
    scores: str = "probability"

    def named(self, wanted: str, purpose: str) -> str:
        found = self._only([wanted], purpose)
        if found is None and self.complete:
            raise InputError(
                f"there is no column {wanted!r} for {purpose}. {suggestion(wanted, self.keys)}"
            )
        return found or wanted

    def usual(self, field: str) -> str | None:
        aliases = (*ALIASES.get(field, ()), *_BY_SCORES.get((self.scores, field), ()))
        found = self._only([field], field) or self._only(aliases, field)
        found = found or self._only(_LAST_RESORT.get(field, ()), field)
        return found or (None if self.complete else field)

    def group(
        self, choice: str | Sequence[str] | Mapping[str, str], field: str, names: Sequence[str]
    ) -> dict[str, str]:
        if isinstance(choice, Mapping):
            return {name: self.named(key, field) for name, key in choice.items()}
        if not isinstance(choice, str):
            return {key: self.named(key, field) for key in choice}
        found = self._fitting(choice)
        if not found and self.complete:
            raise InputError(f"no column fits {choice!r}; the columns are {listed(self.keys)}")
        return found or {name: choice.replace("*", name) for name in names}

    def usual_group(self, field: str, names: Sequence[str]) -> dict[str, str]:
        own, *others = (
            *_PATTERNS[field],
            *["logit_*"] * ((self.scores, field) == ("logits", "proba")),
        )
        found = {pattern: fits for pattern in others if (fits := self._fitting(pattern))}
        if fits := self._fitting(own):
            return fits
        if len(found) > 1:
            raise questions.which_column(field, list(found))
        if found or self.complete:
            return next(iter(found.values()), {})
        return {name: own.replace("*", name) for name in names}

    def _fitting(self, pattern: str) -> dict[str, str]:
        found = {
            n: key for n, key in fitting(pattern, self.keys).items() if _bare(key) != ".predclass"
        }
        if found.keys() == {"type", "size", "indices", "values"}:  # the insides of Spark's vector
            return {}
        for key in found.values():
            self._only([key], pattern)
        return found

    @cached_property
    def _by_bare(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for key in self.keys:
            found.setdefault(_bare(key), []).append(key)
        return found

    def _only(self, names: Sequence[str], field: str) -> str | None:
        found = [
            key for bare in dict.fromkeys(map(_bare, names)) for key in self._by_bare.get(bare, ())
        ]
        if len(names) == 1 and names[0] in found:
            found = [key for key in found if key == names[0]]
        if len(found) > 1 and len(set(found)) == 1:
            raise InputError(f"the column {found[0]!r} appears {len(found)} times; rename one")
        if len(found) > 1:
            raise questions.which_column(field, found)
        return found[0] if found else None
