"""Finds the verdict in what a language model wrote."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from monitor._base.errors import Question
from monitor._data.schema import Schema
from monitor._read import questions
from monitor._read.fields.answer_places import WORD, Place, places_in, plain, start_of_answer

_FOR_VERDICTS = re.compile(
    r"(?!.*\b(initial|first|draft|preliminary|previous|original|expected|gold|true|wrong)\b)"
    r"(.* )?(answer|verdict|label|class|classification|category|decision|result|prediction|grade"
    r"|rating|score|sentiment|judge?ment|conclusion)"
)
_FOR_REASONS = re.compile(r"(.* )?(id|reason\w*|explanation|rationale|thoughts?|evidence|comment)")
_FOR_FINDINGS = re.compile(
    r"(.* )?(detected|violat\w+|flag(ged)?|present|found|match\w*|appli\w+|triggered"
    r"|correct|valid|value|agree\w*|confirm\w*|uph[eo]ld|status)"
)
_FOR_CHANCES = re.compile(r"(.* )?(p|prob|probability|likelihood|chance)")
_DENIAL = re.compile(
    r"\b(absent|incorrect|wrong|mistaken|false (positive|alarm)|overturn\w*|ruled out|excluded"
    r"|unlikely|disagree\w*|not (found|present|detected|applicable))\b"
)
"""Beside one of these, a class may be only what was asked about."""
_HARMLESS = re.compile(r"[\w\s*\"'`.,!:;#\[\]()/&-]*")
_YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False}
_NEGATIONS = {"none", "nothing", "unlikely", "hardly", "unclear", "absent", "false"}
_NEGATIONS |= {"not", "no", "never", "cannot", "non", "t", "neither", "nor", "or", "than"}
_OPENING = re.compile(r"[\W_]*?([^\W_].*?)[*_\"'`]*(?:[.,;!](?!\w)|\s[-\u2013\u2014(]|$)", re.M)
_ENDS_CLAUSE = re.compile(r"[*_\"'`\]}$]*(\s*$|[.,;!\n]|\s(because|since|as)\b)")


class Verdict(NamedTuple):
    position: int
    """Of its class."""
    start: int | None
    """Where its own words begin in the text."""
    spellings: Mapping[str, int]
    """The words that could have stood there, each with its class."""


class VerdictReader:
    def __init__(self, schema: Schema, answer: str | None) -> None:
        self._schema = schema
        self._answer = answer
        self._pattern = re.compile(answer, re.I | re.S) if answer and "(" in answer else None
        # 1 and -1, or A+ and A-, cannot do without their signs.
        named = [(plain(x), c) for x, c in schema.index.spellings.items() if c >= 0]
        self._spellings = {x: c for x, c in named if all(c == d for y, d in named if x == y)}
        words = "|".join(map(re.escape, sorted(self._spellings, key=len, reverse=True)))
        self._mention = re.compile(rf"(?<![^\W_])({words or '$^'})(?![^\W_])", re.I)

    def read(self, text: str, is_reply: bool = True) -> Verdict | None:
        """Unless the text ``is_reply``, a class at its start may be part of another value."""
        start = start_of_answer(text)
        places = list(places_in(text, start))
        if self._pattern:
            last = next(reversed([*self._pattern.finditer(text, start)]), None)
            group = last and last.lastindex
            if not (last and group):
                return None
            return self._at(Place("", last[group], last.start(group), ""), places)
        if self._answer:
            own = (x for x in places if x.answer == self._answer.removeprefix("$."))
            return next((self._at(place, places) for place in own), None)
        if whole := self._named(text[start:], start):
            return whole
        if verdict := self._one_of(places):
            is_named = any(_FOR_VERDICTS.fullmatch(x.key) or self._flagged(x) for x in places)
            if not (is_named or places[0].is_json) and self._others(text[start:], verdict):
                return None
        elif is_reply:
            verdict = self._opening(text, start, places)
        return None if verdict and self._is_denied(verdict, text, places) else verdict

    def _at(self, place: Place, places: list[Place]) -> Verdict | None:
        """A yes or a no may be said of the one class that the answer names."""
        if verdict := self._flagged(place) or self._named(place.value, place.start):
            return verdict
        named = [x.value for x in places if self._named(x.value, None)]
        return self._flagged(place._replace(key=plain(named[0]))) if len(named) == 1 else None

    def _is_denied(self, verdict: Verdict, text: str, places: list[Place]) -> bool:
        """By a short value beside it, or by the words after it. Its reasons may say anything."""
        others = [x for x in places if not _FOR_REASONS.fullmatch(x.key)]
        said = [f"{x.key} {x.value}" for x in others if x.is_json and len(x.value.split()) < 3]
        if verdict.start is not None and not any(x.is_json for x in places):
            reasons = (x.start or 0 for x in places if x not in others)
            end = min((at for at in reasons if at > verdict.start), default=len(text))
            said.append(text[verdict.start : end])
        return any(_DENIAL.search(self._mention.sub("", plain(words))) for words in said)

    def _others(self, text: str, verdict: Verdict) -> bool:
        """Whether it mentions another class."""
        return any(
            self._spellings.get(plain(x)) != verdict.position for x in self._mention.findall(text)
        )

    def _named(self, words: str, start: int | None) -> Verdict | None:
        position = self._schema.index.find(words.strip().strip("*_\"'`.!"))
        if position < 0 and _HARMLESS.fullmatch(words) and not re.search(r"-\d|-\s*$", words):
            position = self._spellings.get(plain(words), -1)
        if position < 0:
            return None
        first = WORD.search(words)
        start = None if start is None or not first else start + first.start()
        return Verdict(position, start, self._spellings)

    def _flagged(self, place: Place) -> Verdict | None:
        """As in "spam: no". The verdict is the yes or the no, and the key says to what."""
        own = self._class_of_key(place)
        if own is None or (is_so := _YES_OR_NO.get(plain(place.value))) is None:
            return None
        if len(self._schema.classes) > 2:
            return Verdict(own, None, {}) if is_so else None
        spellings = {word: own if means else 1 - own for word, means in _YES_OR_NO.items()}
        return Verdict(spellings[plain(place.value)], place.start, spellings)

    def _class_of_key(self, place: Place) -> int | None:
        return self._spellings.get(place.key, self._spellings.get(place.key.removeprefix("is ")))

    def _one_of(self, places: list[Place]) -> Verdict | None:
        """The verdict, where only one place can hold it."""
        places = [x for x in places if not _FOR_REASONS.fullmatch(x.key)]
        meant = [x for x in places if _FOR_VERDICTS.fullmatch(x.key)]
        found = [verdict for x in meant if (verdict := self._named(x.value, x.start))]
        flags = list(filter(None, map(self._flagged, places)))
        if len(found) > 1 or len({x.position for x in (*found, *flags)}) > 1:
            return None
        worded = [x for x in places if not _is_number(x.value)]
        has_rival = len([x for x in meant if x in worded and x.value]) > 1
        if found and (has_rival or any(map(self._may_gainsay, places))):
            return None
        if found or (flags and not set(meant) & set(worded)):
            return (found or flags)[0]
        if meant:
            return None
        if len(only := worded or places) == 1 and self._class_of_key(only[0]) is None:
            return self._named(only[0].value, only[0].start)
        return None if worded else self._likeliest(places)

    def _may_gainsay(self, place: Place) -> bool:
        """As in ``{"label": "spam", "detected": false}``, whose class is only the question."""
        if _FOR_CHANCES.fullmatch(place.key) and _is_number(place.value):
            return float(place.value) < 1 / len(self._schema.classes)
        if place.key in ("score", "confidence", "severity") and not self._named(place.value, None):
            return place.value == "0"
        is_yes_or_no = plain(place.value) in _YES_OR_NO and not self._named(place.value, None)
        is_finding = _FOR_FINDINGS.fullmatch(place.key) or _FOR_VERDICTS.fullmatch(place.key)
        return bool(is_yes_or_no and is_finding)

    def _likeliest(self, places: list[Place]) -> Verdict | None:
        """Where it states a chance for each class."""
        chances = {self._class_of_key(x): float(x.value) for x in places}
        ranked = sorted(chances, key=chances.__getitem__, reverse=True)
        is_whole = None not in chances and len(chances) == len(self._schema.classes)
        if is_whole and chances[ranked[0]] > chances[ranked[1]]:
            return Verdict(ranked[0] or 0, None, {})
        return None

    def _opening(self, text: str, start: int, places: list[Place]) -> Verdict | None:
        """A class that is a sentence of its own, where nothing after it says otherwise."""
        opening = _OPENING.match(text, start)
        verdict = self._named(opening[1], opening.start(1)) if opening else None
        if not (opening and verdict) or "{" in text[start : opening.start(1)]:
            return None
        rest = text[opening.end() :]
        following = plain(rest).partition(" ")[0]
        is_gainsaid = following in _NEGATIONS or self._others(rest, verdict)
        has_its_place = any(_FOR_VERDICTS.fullmatch(x.key) for x in places)
        return None if is_gainsaid or has_its_place else verdict

    def question(self, text: str) -> Question | None:
        """For an answer that could not be read. None if no option would read it."""
        start = start_of_answer(text)
        said = text[start:].strip()
        found = [x for x in places_in(text, start) if not _FOR_REASONS.fullmatch(x.key)][::-1]
        if findings := list(filter(self._may_gainsay, found)):
            found = findings
        else:
            found = [x for x in found if self._named(x.value, None) or self._flagged(x)]
        places = {self._option(x): f"{x.key}: {x.value}" for x in found}
        works = {
            answer: words
            for answer, words in (places or self._in_a_sentence(said)).items()
            if VerdictReader(self._schema, answer).read(text)
        }
        return questions.where_is_the_verdict(said, works) if works else None

    def _option(self, place: Place) -> str:
        if place.is_json:
            return place.answer
        if self._named(place.value, None):
            return self._after(place.answer)
        return place.answer.replace("()", r"(yes|no|true|false)\b")

    def _in_a_sentence(self, text: str) -> dict[str, str]:
        """The last class, by the word before it, unless it is denied or asked about."""
        mentions = [] if text.startswith(("{", "```")) else [*self._mention.finditer(text)]
        if not mentions or not _ENDS_CLAUSE.match(text, (last := mentions[-1]).end()):
            return {}
        sentence = re.split(r"[.!?]\s", text[: last.start()])[-1]
        before = re.search(r"([^\W_]+)\W+$", text[: last.start()][-80:])
        if not before or not _NEGATIONS.isdisjoint(plain(sentence).split()[-3:]):
            return {}
        return {self._after(rf"\b{before[1]}\W+()"): before[0] + last[0]}

    def _after(self, pattern: str) -> str:
        """With the classes in its empty group."""
        names = sorted(self._schema.index.spellings, key=len, reverse=True)
        choices = "|".join(re.escape(name).replace(r"\ ", r"[\W_]") for name in names)
        return pattern.removesuffix("()") + (rf"({choices})\b" if len(names) <= 12 else r"(\w+)")


@lru_cache(64)
def verdict_reader(schema: Schema) -> VerdictReader:
    return VerdictReader(schema, schema.answer)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?(e-?\d+)?", text))
