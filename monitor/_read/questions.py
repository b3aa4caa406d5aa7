"""The questions that a reader may ask, each with the options that answer it.

Following a proposal as it is printed must give the right result. The tests do so for each one.
"""

from collections.abc import Iterable, Mapping, Sequence

from monitor._base.errors import Proposal, Question, SeveralLabels, listed, quoted

_MOST_PROPOSALS = 6
_TIME_NAMES = {
    "%Y": "years",
    "%Y%m": "months",
    "%y%m": "months",
    "%Y%j": "years with their days",
    "%Y%m%d%H": "dates with an hour",
    "%Y%m%d%H%M": "dates with a time",
    "%y%m%d": "dates with the year first",
    "%y%m%d%H%M": "dates and times with the year first",
    "%d%m%y": "dates with the day first",
    "%d%m%Y": "dates with the day first",
    "%m%d%y": "dates with the month first",
    "%m%d%Y": "dates with the month first",
    "%H%M%S": "clock times of one day",
    "%H%M": "clock times of one day",
}
DIGIT_PATTERNS = tuple(_TIME_NAMES)


def _field(name: str, key: str) -> tuple[str, str]:
    return "--field", f"{name}={key}"


def _classes(names: Sequence[str]) -> tuple[str, str]:
    return "--classes", ",".join(names)


def _aliases(pairs: Iterable[tuple[str, object]]) -> tuple[str, ...]:
    return tuple(x for other, name in pairs for x in ("--alias", f"{other}={name}"))


def _orders(names: Sequence[str]) -> list[Sequence[str]]:
    return [names, names[::-1]] if len(names) == 2 else [names]


def which_column(field: str, keys: Sequence[str]) -> Question:
    proposals = (Proposal(f"it is {quoted(key)}", _field(field, key)) for key in keys)
    return Question(f"any of {listed(keys)} could be the {field}.", *proposals)


def which_truth(taken: str, others: Sequence[str]) -> Question:
    keys = [*others, taken]
    return Question(
        f"{taken!r} equals the prediction on nearly every row, so is {listed(others)} the truth?",
        *(Proposal(f"it is {quoted(key)}", _field("label", key)) for key in keys),
    )


def which_scores(problem: str, keys: Sequence[str], classes: Sequence[str]) -> Question:
    """Proposes reading the scores from ``keys``, which are unused columns of fractions."""
    proposals = []
    if len(keys) == len(classes):
        for order in _orders(classes):
            pairs = ",".join(map("=".join, zip(order, keys, strict=True)))
            when = f"{listed(keys)} are the scores of {listed(order)}"
            proposals.append(Proposal(when, _field("proba", pairs)))
    if len(classes) <= 2:
        for key in keys[:_MOST_PROPOSALS]:
            when = f"{quoted(key)} is the positive class's score"
            proposals.append(Proposal(when, _field("score", key)))
    other = "Otherwise, name a column for each class as in --field proba=CLASS=COLUMN,..."
    return Question(problem, *proposals, also="" if len(keys) == 1 or len(classes) == 2 else other)


def numbered_otherwise(labels: Sequence[str], keys: Sequence[str]) -> Question:
    pairs = ",".join(map("=".join, zip(labels, keys, strict=True)))
    proposal = Proposal("they go together in that order", _field("proba", pairs))
    return Question(f"the labels are {listed(labels)}, but the scores {listed(keys)}.", proposal)


def pred_holds_a_map(problem: str, key: str) -> Question:
    proposal = Proposal(f"{quoted(key)} has each class's score", _field("proba", key))
    return Question(problem, proposal)


def pred_holds_scores(key: str) -> Question:
    return Question(
        f"the column {key!r} holds fractions, and no classes.",
        Proposal("they are the scores", _field("score", key)),
        Proposal("it is of no use", _field("pred", "")),
    )


def pred_holds_no_classes(key: str) -> Question:
    problem = f"the column {key!r} has many different values, and they are no classes."
    return Question(problem, Proposal("it is of no use", _field("pred", "")))


def whose_score(names: Sequence[str], has_pred: bool) -> Question:
    proposals = [Proposal(f"it is that of {quoted(x)}", ("--positive", x)) for x in names]
    if has_pred:
        proposals.append(Proposal("it is the predicted one's", ("--scores", "confidence")))
    problem = f"score is the probability of which class, {names[0]!r} or {names[1]!r}?"
    return Question(problem, *proposals)


def which_order(names: Sequence[str]) -> Question:
    return Question(
        "the scores are a list, and nothing says which number belongs to which class.",
        *(Proposal(f"the order is {listed(x)}", _classes(x)) for x in _orders(names)),
        also="" if len(names) == 2 else "Otherwise, list them in their order.",
    )


def order_of_sample(*orders: str) -> Question:
    return Question(
        "the sample has lists of scores, and the reference has named columns. In which order are "
        "the lists?",
        *(Proposal(f"it is {order}", ("--classes", order)) for order in orders),
    )


def is_confidence(pred: str | None) -> Question:
    """Asks whether the scores are confidences. ``pred`` is an unread column of predictions."""
    options = ("--scores", "confidence", *(_field("pred", pred) if pred else ()))
    return Question(
        "hardly a score is below 0.5 where one would be. Is it a confidence?",
        Proposal("it is that of the predicted class", options),
        Proposal("it is the positive class's probability", ("--scores", "probability")),
    )


def third_label(kept: Sequence[str], others: Sequence[str]) -> Question:
    return Question(
        f"one score describes two classes, but besides {listed(kept)} there is {listed(others)}.",
        Proposal("those records have no answer", (*_classes(kept), "--skip-bad-rows")),
        *(
            Proposal(f"they belong to {quoted(name)}", _aliases((x, name) for x in others))
            for name in (kept if len(others) <= _MOST_PROPOSALS else ())
        ),
        also="More classes need a score for each, or a pred.",
    )


def placeholder(others: Sequence[str], marks: Sequence[str]) -> Question:
    return Question(
        f"the label {listed(marks)} is never predicted, and may stand for no label.",
        Proposal("it does", (*_classes(others), "--skip-bad-rows")),
        Proposal("it is a class", _classes([*others, *marks])),
    )


def fractions_of_raters(labels: Mapping[str, float]) -> Question:
    problem = "the labels are fractions, as of raters who agree. A class needs a threshold."
    if len(labels) > 4 * _MOST_PROPOSALS:
        return Question(problem, also="Apply one, and write the labels as 0 and 1.")

    def aliases(half: int) -> tuple[str, ...]:
        return _aliases((x, half if share == 0.5 else round(share)) for x, share in labels.items())

    if 0.5 not in labels.values():
        return Question(problem, Proposal("the majority decides", aliases(1)))
    return Question(
        problem, Proposal("half is enough", aliases(1)), Proposal("it takes more", aliases(0))
    )


def several_labels() -> Question:
    return SeveralLabels(
        "it looks multi-label: a record may have several labels.",
        Proposal("it may", ("--multi-label",)),
        also="If each set of labels is one class, write it as text, and list all with --classes.",
    )


def missing_score(labels: Sequence[str]) -> Question:
    return Question(
        f"some records have no score for {listed(labels)}.",
        Proposal("the service leaves out low scores", ("--missing-score", "low")),
        Proposal("the label was not scored", ("--missing-score", "unscored")),
        also="If it has another name here, fit the model with --alias NAME=LABEL.",
    )


def never_scored(labels: Sequence[str], unknown: Sequence[str]) -> Question:
    pairs = zip(unknown, labels, strict=False)
    aliases = " ".join(f"--alias {name}={label}" for name, label in pairs)
    return Question(
        f"{listed(labels)} is never scored, and the model does not know {listed(unknown)}.",
        Proposal("those are other labels, and its scores are low", ("--missing-score", "low")),
        also=f"If they are other names for it, fit the model with an option such as {aliases}",
    )


def missing_label() -> Question:
    return Question(
        "the labels have gaps, and no answer says that a label does not apply.",
        Proposal("what is left out does not apply", ("--missing-label", "none")),
        Proposal("nobody has looked at it", ("--missing-label", "unknown")),
    )


def unpaired(scored: Sequence[str], true: Sequence[str], pairs: Mapping[str, str]) -> Question:
    return Question(
        f"the scores of {listed(scored)} and the true labels {listed(true)} do not pair by name.",
        Proposal("these are the pairs", _aliases(pairs.items())),
        also="To leave them out, list the others with --classes.",
    )


def thousands(key: str, example: str) -> Question:
    mark = "," if "," in example else "."
    return Question(
        f"in {quoted(key)}, the {mark!r} of {quoted(example)} may mark thousands or decimals.",
        Proposal("it marks thousands", ("--thousands", mark)),
        Proposal("it marks decimals", ("--decimal", mark)),
    )


def day_or_month(example: str) -> Question:
    return Question(
        f"no row shows whether {quoted(example)} has the day or the month first.",
        Proposal("it is the day", ("--time-format", "day-first")),
        Proposal("it is the month", ("--time-format", "month-first")),
    )


def year_first(example: str) -> Question:
    parts = ("year", "day", "month")
    proposals = (Proposal(f"the {x} is first", ("--time-format", f"{x}-first")) for x in parts)
    return Question(f"dates such as {quoted(example)} may start with the year.", *proposals)


def days_or_seconds(example: str) -> Question:
    return Question(
        f"the time {example} may be a spreadsheet's day number or epoch seconds.",
        Proposal("it is a day number", ("--time-format", "excel")),
        Proposal("it counts seconds", ("--time-format", "epoch")),
    )


def digits(example: str, patterns: Sequence[str]) -> Question:
    return Question(
        f"times such as {example} may not be epoch numbers.",
        *(Proposal(f"they are {_TIME_NAMES[x]}", ("--time-format", x)) for x in patterns),
        Proposal("they do count from 1970, or from any start", ("--time-format", "epoch")),
        also="Any other strptime pattern will do too.",
    )


def durations(key: str, dated: Sequence[str]) -> Question:
    return Question(
        f"the column {key!r} holds small numbers, which may be durations.",
        *(Proposal(f"{quoted(x)} is the time", _field("ts", x)) for x in (*dated, key)),
    )


def which_list(paths: Sequence[str]) -> Question:
    return Question(
        "it is one JSON document, with lists inside.",
        *(Proposal(f"{quoted(x)} has the records", ("--records-at", x)) for x in paths),
    )


def read_on_one_side(name: str, question: Question, option: str) -> Question:
    """``option`` is the name that ``--answer`` has for these answers."""
    proposals = (x._replace(options=(option, *x.options[1:])) for x in question.proposals)
    problem = (
        f"most answers that seem to say {quoted(name)} cannot be read, so the rest would mislead. "
        f"For one, {str(question).splitlines()[0]}"
    )
    also = "" if option == "--answer" else "In a config, that is `audit.answer`."
    return Question(problem, *proposals, also=also)


def where_is_the_verdict(text: str, options: Mapping[str, str]) -> Question:
    """Proposes values of ``--answer``, each with the words that it would read."""
    proposals = (
        Proposal(f"the verdict is {quoted(words)}", ("--answer", option))
        for option, words in list(options.items())[:_MOST_PROPOSALS]
    )
    return Question(f"the answer {quoted(text)} has no one reading.", *proposals)
