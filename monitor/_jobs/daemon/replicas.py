"""Keeps the baselines alike among daemons that get the same records.

An ``accept`` is sent to each at once. Each also asks the others, before it starts a stream and
then every few seconds, so one that was away catches up.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from logging import INFO, WARNING
from urllib.parse import urlencode
from uuid import uuid4

import msgspec

from monitor._alerts.accepting import ReplicaOutcome
from monitor._alerts.shared import BaselinesCopy
from monitor._base.caller import Caller
from monitor._base.errors import Refusal
from monitor._base.logs import log
from monitor._config.fleet import Fleet
from monitor._config.root import replica_context
from monitor._jobs.daemon.inbox import Inbox
from monitor._jobs.stored.session import Session
from monitor._stream.pipeline import Pipeline

ROUTE = "replica"
_POLL_SECONDS = 3
_TIMEOUT_SECONDS = 4


class Message(msgspec.Struct):
    """What replicas tell each other of a stream."""

    daemon: str
    """It is new at each start. By this, a daemon knows itself among its config's replicas."""
    edition: str = ""
    baselines: BaselinesCopy | None = None
    """They are left out if the asker has that edition."""
    incidents: list[str] = []


def parsed(body: bytes | str) -> Message:
    try:
        return msgspec.json.decode(body, type=Message)
    except (ValueError, RecursionError) as error:
        raise Refusal(422, f"this is not a replica's message: {str(error)[:200]}") from None


def _take(session: Session, copy: BaselinesCopy) -> Refusal | None:
    """Nothing is stored unless the copy has news."""
    reply = session.read(partial(Pipeline.lacks_any_of, copy=copy))
    if reply is True:
        reply = session.change(partial(Pipeline.take_baselines, copy=copy))
        log(INFO, "baselines_taken", "it has taken a replica's baselines", stream=session.plan.name)
    return reply if isinstance(reply, Refusal) else None


def take_all(session: Session, copies: Sequence[BaselinesCopy]) -> None:
    """One that does not suit is passed over, and told of when the replica is next asked."""
    for copy in copies:
        _take(session, copy)


class Replicas:
    def __init__(self, fleet: Fleet) -> None:
        self._name = uuid4().hex
        self._problems: dict[tuple[str, str], str] = {}
        """The last that was logged, by replica and stream."""
        self.configure(fleet)

    def configure(self, fleet: Fleet) -> None:
        daemon = fleet.daemon
        context = replica_context(daemon.tls) if daemon.replicas else None
        self._callers = {
            url: {
                name: Caller(url, name, fleet.token_for(name, "write"), context, _TIMEOUT_SECONDS)
                for name in fleet.streams
            }
            for url in daemon.replicas
        }
        self._editions: dict[tuple[str, str], str] = {}
        """The last that was taken, by replica and stream."""

    async def give(self, inbox: Inbox, unless: str | None = None) -> Message:
        edition = f"{self._name}-{inbox.snapshot().baselines_edition}"
        if edition == unless:
            return Message(self._name, edition)
        copy = await inbox.ask(partial(Session.read, task=Pipeline.baselines))
        return Message(self._name, edition, copy)

    async def take(self, inbox: Inbox, message: Message) -> Message:
        if message.baselines and message.daemon != self._name:
            await inbox.ask(partial(_take, copy=message.baselines))
        incidents = inbox.snapshot().results.incidents
        return Message(self._name, incidents=[incident.kind for incident in incidents])

    async def tell(self, inbox: Inbox) -> list[ReplicaOutcome]:
        """Send a stream's baselines to the other replicas."""
        callers = [each.get(inbox.worker.plan.name) for each in self._callers.values()]
        if not callers:
            return []
        body = msgspec.json.encode(await self.give(inbox))
        outcomes = await asyncio.gather(*(self._tell(x, body) for x in callers if x))
        return [outcome for outcome in outcomes if outcome]

    async def _tell(self, caller: Caller, body: bytes) -> ReplicaOutcome | None:
        try:
            reply = parsed(await asyncio.to_thread(caller.text, ROUTE, body, "PUT"))
        except Refusal as refusal:
            return ReplicaOutcome(caller.url, f"it refused: {refusal}")
        except OSError as error:
            return ReplicaOutcome(caller.url, f"it could not be reached: {error}")
        return (
            None
            if reply.daemon == self._name
            else ReplicaOutcome(caller.url, None, reply.incidents)
        )

    async def copies_of(self, streams: Iterable[str]) -> dict[str, list[BaselinesCopy]]:
        """The others' baselines for streams that are about to start."""
        copies: dict[str, list[BaselinesCopy]] = {name: [] for name in streams}
        # The daemon's own address does not answer yet, which is not worth a warning.
        asked = (self._ask(url, copies, warns=False) for url in self._callers if copies)
        for messages in await asyncio.gather(*asked):
            for name, message in messages.items():
                copies[name] += filter(None, [message.baselines])
        return {name: of_stream for name, of_stream in copies.items() if of_stream}

    async def follow(self, inboxes: Callable[[], Mapping[str, Inbox]]) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.gather(*(self._catch_up(url, inboxes()) for url in self._callers))

    async def _catch_up(self, url: str, inboxes: Mapping[str, Inbox]) -> None:
        editions = self._editions
        for name, message in (await self._ask(url, inboxes)).items():
            try:
                await self.take(inboxes[name], message)
            except Refusal as refusal:
                self._note(url, name, str(refusal))
                if refusal.status == 503:  # our own stream will take it once it has recovered
                    continue
            editions[url, name] = message.edition

    async def _ask(
        self, url: str, streams: Iterable[str], warns: bool = True
    ) -> dict[str, Message]:
        """What a replica has to say. One that does not answer is asked only once."""
        callers = self._callers.get(url, {})
        messages = {}
        for name in filter(callers.__contains__, streams):
            route = f"{ROUTE}?{urlencode({'unless': self._editions.get((url, name), '')})}"
            try:
                message = parsed(await asyncio.to_thread(callers[name].text, route))
            except Refusal as refusal:
                self._note(url, name, str(refusal))
                continue
            except OSError as error:
                if warns:
                    self._note(url, "", str(error))
                break
            self._problems.pop((url, ""), None)
            self._problems.pop((url, name), None)
            if message.daemon == self._name:
                break
            messages[name] = message
        return messages

    def _note(self, url: str, stream: str, problem: str) -> None:
        if self._problems.get((url, stream)) != problem:
            self._problems[url, stream] = problem
            message = f"no baselines could be taken from {url}: {problem}"
            log(WARNING, "replica", message, stream=stream, replica=url)
