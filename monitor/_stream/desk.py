"""Hands reviewers one record at a time, and takes their answers."""

import json
from hmac import compare_digest
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from monitor._base.clock import DAY, MINUTE, SECOND, Clock, parse_duration, rfc3339
from monitor._base.errors import InputError, Refusal, quoted
from monitor._base.state import State, States
from monitor._config.stream import AuditConfig
from monitor._data.answers import NO, RETRACTED, SKIPS, YES, Answer, Given, Label, ReviewEntry
from monitor._labels.links import Links
from monitor._plan.plan import Plan
from monitor._stream.engine import Engine

_HELD_FOR = 5 * MINUTE
"""An open page renews its hold more often than this."""
_MOST_SEATS = 50
"""So one link cannot keep a whole list from the others."""
_LONGEST_NAME = 100
_USUAL_LIFETIME = 7 * DAY
_LONGEST_LIFETIME = 365 * DAY


class Handed(msgspec.Struct):
    """A record as a page is given it, and as the page gives it back with the answer."""

    id: str
    ts: str
    """As text, since JavaScript would round it."""
    fields: list[tuple[str, str]]
    signature: str = ""


class Reply(msgspec.Struct, forbid_unknown_fields=True):
    record: Handed
    classes: list[str] | None = None
    """One, or in a multi-label stream all that apply."""
    action: Literal["unsure", "gone", "undo"] | None = None


class Turn(msgspec.Struct, forbid_unknown_fields=True):
    """What a page says."""

    seat: Annotated[str, msgspec.Meta(min_length=1, max_length=64)]
    """It tells one open page from another."""
    reply: Reply | None = None
    showing: str | None = None
    """The id of the record that it has open, and wants to keep."""
    is_leaving: bool = False


class Served(NamedTuple):
    """What a page is told."""

    reviewer: str
    is_gold: bool
    record: Handed | None
    answers: list[tuple[str, Answer]]
    """For the lead alone: what the others have said of the record."""
    times: list[int]
    """Those of all the records in the list."""
    refusal: str | None
    """Why the answer that came with the turn does not count."""


class _Hold(NamedTuple):
    """Its fields are the file format."""

    reviewer: str
    id: str
    until: int


class DeskState(State):
    holds: dict[str, _Hold] = {}
    """By seat, the longest unheard first. A restart must hand no record out twice."""


class Desk:
    def __init__(self, plan: Plan, engine: Engine, states: States, clock: Clock) -> None:
        self._plan = plan
        self._audit = plan.config.audit or AuditConfig()
        self._engine = engine
        self._lists = engine.labels.lists
        self._panel = engine.labels.panel
        self._clock = clock
        self.links = Links(states)
        self.state = states.keep("review_holds", DeskState())

    def issue(self, reviewer: str, expires: str | None) -> dict[str, str]:
        """A new link. Its secret is in the fragment, which browsers send to no server's log."""
        self._check(reviewer)
        lifetime = parse_duration(expires) if expires else _USUAL_LIFETIME
        if not lifetime or lifetime > _LONGEST_LIFETIME:
            raise InputError("a link expires after a duration such as 8h, of up to 365d")
        now = self._clock.now()
        end = (now + lifetime) // SECOND * SECOND
        secret = self.links.issue(reviewer, end, now)
        return {"path": f"/review/{self._plan.name}#{secret}", "expires": rfc3339(end)}

    def withdraw(self, reviewer: str) -> dict[str, int]:
        return {"withdrawn": self.links.withdraw(reviewer, self._clock.now())}

    def admit(self, secret: str) -> str:
        """The reviewer whose link this is."""
        reviewer = self.links.reviewer_of(secret, self._clock.now())
        try:
            self._check(reviewer)
        except InputError:
            problem = f"the stream no longer has a list for {quoted(reviewer)}; ask for a new link"
            raise Refusal(409, problem) from None
        return reviewer

    def _check(self, reviewer: str) -> None:
        if not self._audit.has_lists:
            raise InputError("this stream chooses no records to label; set its `audit.review`")
        is_plain = reviewer.isprintable() and reviewer == reviewer.strip(" /")
        if not (is_plain and 0 < len(reviewer) <= _LONGEST_NAME):
            raise InputError(f"{quoted(reviewer)} is no reviewer's name, such as expert/ann")
        self._panel.queues_of(reviewer)

    def serve(self, reviewer: str, turn: Turn) -> Served:
        """Take the answer, if there is one, and hold the first record that nobody else has open."""
        now = self._clock.now()
        refusal = self._take(reviewer, turn.reply, now) if turn.reply else None
        holds = {seat: x for seat, x in self.state.holds.items() if x.until > now}
        seat = f"{turn.seat} {reviewer}"
        holds.pop(seat, None)
        for oldest in [seat for seat, x in holds.items() if x.reviewer == reviewer][:-_MOST_SEATS]:
            del holds[oldest]
        wanted = (
            turn.reply.record.id if turn.reply and turn.reply.action == "undo" else turn.showing
        )
        entry = None
        if not turn.is_leaving:
            entry = self._lists.next_for(reviewer, wanted, [x.id for x in holds.values()], now)
        if entry:
            holds[seat] = _Hold(reviewer, entry.id, now + _HELD_FOR)
        self.state.holds = holds
        is_lead = self._panel.is_lead(reviewer)
        return Served(
            reviewer=reviewer,
            is_gold=self._panel.is_gold(reviewer),
            record=entry and self._handed(reviewer, entry),
            answers=self._lists.answers_on(entry.id) if entry and is_lead else [],
            times=self._lists.times_for(reviewer, now),
            refusal=refusal,
        )

    def _handed(self, reviewer: str, entry: ReviewEntry) -> Handed:
        carried = ((name, entry.carried.get(name)) for name in self._audit.carry)
        fields = [(name, _text(value)) for name, value in carried if value is not None]
        record = Handed(entry.id, str(entry.ts), fields)
        record.signature = self.links.signature(reviewer, record)
        return record

    def _take(self, reviewer: str, reply: Reply, now: int) -> str | None:
        record = reply.record
        unsigned = msgspec.structs.replace(record, signature="")
        expected = self.links.signature(reviewer, unsigned)
        if not compare_digest(expected.encode(), record.signature.encode()):
            raise Refusal(403, "that record was not given to this reviewer")
        label = Label(
            id=record.id,
            answer=self._answer(reply),
            given=Given(now),
            reviewer=reviewer,
            is_gold=self._panel.is_gold(reviewer),
            ts=int(record.ts),
            is_in_turn=True,
        )
        unmatched = self._engine.label([label], is_posted=True).unmatched
        if unmatched:  # nobody can answer it any more
            self._lists.queue.drop([record.id])
        elif reply.action == "undo":
            self._lists.queue.carry_again(record.id, dict(record.fields))
        return unmatched[0][1] if unmatched else None

    def _answer(self, reply: Reply) -> Answer:
        if reply.action:
            return SKIPS.get(reply.action, RETRACTED)
        names = self._plan.model.schema.scored
        chosen = reply.classes
        is_multi_label = self._plan.index.is_multi_label
        if chosen is None or set(chosen) - set(names) or not (is_multi_label or len(chosen) == 1):
            raise Refusal(422, "that is not among this stream's classes")
        if is_multi_label:
            return "".join(YES if name in chosen else NO for name in names)
        return names.index(chosen[0])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
