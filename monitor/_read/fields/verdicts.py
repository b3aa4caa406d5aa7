"""Finds the verdict in what a language model wrote."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from monitor._base.errors import Question
from monitor._data.schema import Schema
from monitor._read import questions
from monitor._read.fields.named_values import (
    WORD,
    NamedValue,
    after_thinking,
    named_values_in,
    plain_words,
)

_FOR_VERDICTS = re.compile(
    r"(?!.*\b(initial|first|draft|preliminary|previous|original|expected|gold|true|wrong)\b)"
    r"(.* )?(answer|verdict|label|class|classification|category|decision|result|prediction|grade"
    r"|rating|score|sentiment|judge?ment|conclusion)"
)
_FOR_GRADES = re.compile(r"(.* )?(verdict|grade|result|decision|judge?ment)")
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
    """The class that a language model's reply names."""

    position: int
    start: int | None
    """Where its words begin in the text."""
    spellings: Mapping[str, int]
    """The words that could have stood there, each with its class."""


class VerdictReader:
    def __init__(self, schema: Schema, option: str | None) -> None:
        """``option`` is the value of ``--answer``."""
        self._schema = schema
        self._pattern = re.compile(option, re.I | re.S) if option and "(" in option else None
        self._path = option.removeprefix("$.") if option else None
        # 1 and -1, or A+ and A-, cannot do without their signs.
        named = [(plain_words(x), c) for x, c in schema.index.spellings.items() if c >= 0]
        self._spellings = {x: c for x, c in named if all(c == d for y, d in named if x == y)}
        words = "|".join(map(re.escape, sorted(self._spellings, key=len, reverse=True)))
        self._mention = re.compile(rf"(?<![^\W_])({words or '$^'})(?![^\W_])", re.I)

    def read(self, text: str, is_reply: bool = True) -> Verdict | None:
        """Finds the verdict. Unless the text ``is_reply``, a class at its start needs a line."""
        start = after_thinking(text)
        values = list(named_values_in(text, start))
        if self._pattern:
            matches = list(self._pattern.finditer(text, start))
            if not (matches and (group := matches[-1].lastindex)):
                return None
            last = NamedValue("", matches[-1][group], matches[-1].start(group), "")
            return self._verdict_at(last, values)
        if self._path is not None:
            at_path = [x for x in values if x.option == self._path]
            return self._verdict_at(at_path[0], values) if at_path else None
        if whole := self._class_named(text[start:], start):
            return whole
        if verdict := self._one_of(values):
            is_named = any(_FOR_VERDICTS.fullmatch(x.key) or self._flagged(x) for x in values)
            is_sure = is_named or values[0].is_json
            if not is_sure and self._mentions_another(text[start:], verdict):
                return None
        elif is_reply or self._class_named(text[start:].strip().partition("\n")[0]):
            verdict = self._opening(text, start, values)
        return None if verdict and self._is_denied(verdict, text, values) else verdict

    def _verdict_at(self, named: NamedValue, values: list[NamedValue]) -> Verdict | None:
        """Reads one value. A yes or a no may be said of the one class that the reply names."""
        if verdict := self._flagged(named) or self._class_named(named.value, named.start):
            return verdict
        classes = [plain_words(x.value) for x in values if self._class_named(x.value)]
        return self._flagged(named._replace(key=classes[0])) if len(classes) == 1 else None

    def _is_denied(self, verdict: Verdict, text: str, values: list[NamedValue]) -> bool:
        """Whether a short value beside it or the words after it deny it. Reasons do not count."""
        others = [x for x in values if not _FOR_REASONS.fullmatch(x.key)]
        said = [f"{x.key} {x.value}" for x in others if x.is_json and len(x.value.split()) < 3]
        if verdict.start is not None and not any(x.is_json for x in values):
            reasons = (x.start or 0 for x in values if x not in others)
            end = min((at for at in reasons if at > verdict.start), default=len(text))
            said.append(text[verdict.start : end])
        return any(_DENIAL.search(self._mention.sub("", plain_words(words))) for words in said)

    def _mentions_another(self, text: str, verdict: Verdict) -> bool:
        mentions = map(plain_words, self._mention.findall(text))
        return any(self._spellings.get(words) != verdict.position for words in mentions)

    def _class_named(self, words: str, start: int | None = None) -> Verdict | None:
        position = self._schema.index.find(words.strip().strip("*_\"'`.!"))
        if position < 0 and _HARMLESS.fullmatch(words) and not re.search(r"-\d|-\s*$", words):
            position = self._spellings.get(plain_words(words), -1)
        if position < 0:
            return None
        first = WORD.search(words)
        start = None if start is None or not first else start + first.start()
        return Verdict(position, start, self._spellings)

    def _flagged(self, named: NamedValue) -> Verdict | None:
        """Reads a value such as "spam: no", whose key is a class and whose verdict is yes or no."""
        c = self._class_of_key(named)
        if c is None or (is_so := _YES_OR_NO.get(plain_words(named.value))) is None:
            return None
        if len(self._schema.classes) > 2:
            return Verdict(c, None, {}) if is_so else None
        spellings = {word: c if means else 1 - c for word, means in _YES_OR_NO.items()}
        return Verdict(spellings[plain_words(named.value)], named.start, spellings)

    def _class_of_key(self, named: NamedValue) -> int | None:
        return self._spellings.get(named.key, self._spellings.get(named.key.removeprefix("is ")))

    def _one_of(self, values: list[NamedValue]) -> Verdict | None:
        """The verdict, where only one of the values can be it."""
        values = [x for x in values if not _FOR_REASONS.fullmatch(x.key)]
        meant = [x for x in values if _FOR_VERDICTS.fullmatch(x.key)]
        verdicts = [verdict for x in meant if (verdict := self._class_named(x.value, x.start))]
        flags = list(filter(None, map(self._flagged, values)))
        if len(verdicts) > 1 or len({x.position for x in (*verdicts, *flags)}) > 1:
            return None
        worded = [x for x in values if not _is_number(x.value)]
        has_rival = len([x for x in meant if x in worded and x.value]) > 1
        # A grade's score tells how well the thing did, and is no confidence in the grade.
        is_graded = any(_FOR_GRADES.fullmatch(x.key) for x in meant)
        others = [x for x in values if not (is_graded and x.key == "score")]
        if verdicts and (has_rival or any(map(self._may_gainsay, others))):
            return None
        if verdicts or (flags and not set(meant) & set(worded)):
            return (verdicts or flags)[0]
        if meant:
            return None
        if len(only := worded or values) == 1 and self._class_of_key(only[0]) is None:
            return self._class_named(only[0].value, only[0].start)
        return None if worded else self._likeliest(values)

    def _may_gainsay(self, named: NamedValue) -> bool:
        """Whether a value may deny the class, as in ``{"label": "spam", "detected": false}``."""
        if _FOR_CHANCES.fullmatch(named.key) and _is_number(named.value):
            return float(named.value) < 1 / len(self._schema.classes)
        if named.key in ("score", "confidence", "severity"):
            may_deny = named.value == "0"
        else:
            is_finding = _FOR_FINDINGS.fullmatch(named.key) or _FOR_VERDICTS.fullmatch(named.key)
            may_deny = bool(is_finding) and plain_words(named.value) in _YES_OR_NO
        return may_deny and not self._class_named(named.value)

    def _likeliest(self, values: list[NamedValue]) -> Verdict | None:
        """The likeliest class, where the reply states a chance for each."""
        chances = {self._class_of_key(x): float(x.value) for x in values}
        ranked = sorted(chances, key=chances.__getitem__, reverse=True)
        is_whole = None not in chances and len(chances) == len(self._schema.classes)
        if is_whole and chances[ranked[0]] > chances[ranked[1]]:
            return Verdict(ranked[0] or 0, None, {})
        return None

    def _opening(self, text: str, start: int, values: list[NamedValue]) -> Verdict | None:
        """A class that is a sentence of its own, where nothing after it says otherwise."""
        opening = _OPENING.match(text, start)
        verdict = self._class_named(opening[1], opening.start(1)) if opening else None
        if not (opening and verdict) or "{" in text[start : opening.start(1)]:
            return None
        rest = text[opening.end() :]
        following = plain_words(rest).partition(" ")[0]
        is_gainsaid = following in _NEGATIONS or self._mentions_another(rest, verdict)
        has_its_place = any(_FOR_VERDICTS.fullmatch(x.key) for x in values)
        return None if is_gainsaid or has_its_place else verdict

    def question(self, text: str) -> Question | None:
        """Asks where the verdict of an unreadable reply is. None if no option would read it."""
        start = after_thinking(text)
        said = text[start:].strip()
        values = [x for x in named_values_in(text, start) if not _FOR_REASONS.fullmatch(x.key)]
        candidates = list(filter(self._may_gainsay, values))
        if not candidates:
            candidates = [x for x in values if self._class_named(x.value) or self._flagged(x)]
        options = {self._option_for(x): f"{x.key}: {x.value}" for x in reversed(candidates)}
        if (opening := _OPENING.match(said)) and self._class_named(opening[1]):
            options = {self._after(r"(?:^|</think>)\W*()"): opening[1]} | options
        working = {
            option: words
            for option, words in (options or self._in_a_sentence(said)).items()
            if VerdictReader(self._schema, option).read(text)
        }
        return questions.where_is_the_verdict(said, working) if working else None

    def _option_for(self, named: NamedValue) -> str:
        if named.is_json:
            return named.option
        if self._class_named(named.value):
            return self._after(named.option)
        return named.option.replace("()", r"(yes|no|true|false)\b")

    def _in_a_sentence(self, text: str) -> dict[str, str]:
        """The last class, by the word before it, unless it is denied or asked about."""
        mentions = [] if text.startswith(("{", "```")) else [*self._mention.finditer(text)]
        if not mentions or not _ENDS_CLAUSE.match(text, (last := mentions[-1]).end()):
            return {}
        sentence = re.split(r"[.!?]\s", text[: last.start()])[-1]
        before = re.search(r"([^\W_]+)\W+$", text[: last.start()][-80:])
        if not before or not _NEGATIONS.isdisjoint(plain_words(sentence).split()[-3:]):
            return {}
        return {self._after(rf"\b{before[1]}\W+()"): before[0] + last[0]}

    def _after(self, pattern: str) -> str:
        """Puts the classes into a pattern's empty group."""
        names = sorted(self._schema.index.spellings, key=len, reverse=True)
        choices = "|".join(re.escape(name).replace(r"\ ", r"[\W_]") for name in names)
        return pattern.removesuffix("()") + (rf"({choices})\b" if len(names) <= 12 else r"(\w+)")


@lru_cache(64)
def verdict_reader(schema: Schema) -> VerdictReader:
    return VerdictReader(schema, schema.answer)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?(e-?\d+)?", text))
