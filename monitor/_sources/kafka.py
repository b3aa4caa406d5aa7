"""Kafka topics, through confluent-kafka. Offsets are committed only once they are stored."""

import json
import logging
from collections.abc import Collection, Iterable, Mapping
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from monitor._base.clock import SECOND, Clock
from monitor._base.errors import InputError
from monitor._base.logs import log
from monitor._base.runtime import in_background
from monitor._config.sources import KafkaSource
from monitor._read.formats.deliveries import Delivery, event_key
from monitor._sources.base import Source

# A partition that was taken away often comes straight back, with a backlog.
_REBALANCE_SECONDS = 60
_UNASSIGNED = "unassigned"


class Idleness:
    """Tracks which partitions are idle: at their end, and long without a usable record."""

    def __init__(self, seconds: float, clock: Clock) -> None:
        self._clock = clock
        self._seconds = seconds
        self._deadlines: dict[str, float] = {}
        """When each of our partitions becomes idle."""
        self._lost: dict[str, float] = {}
        self._at_end: set[str] = set()

    def assign(self, name: str) -> None:
        self._deadlines[name] = self._clock.elapsed() + self._seconds
        self._lost.pop(name, None)

    def lose(self, name: str) -> None:
        self._deadlines.pop(name, None)
        self._at_end.discard(name)
        self._lost[name] = self._clock.elapsed() + _REBALANCE_SECONDS

    def set_at_end(self, name: str, at_end: bool) -> None:
        if at_end:
            self._at_end.add(name)
        else:
            self._at_end.discard(name)

    def renew(self, names: Iterable[str] | None = None) -> None:
        """Starts the wait again for these partitions, or for all."""
        chosen = self._deadlines.keys() & (self._deadlines if names is None else names)
        self._deadlines |= dict.fromkeys(chosen, self._clock.elapsed() + self._seconds)

    @property
    def is_caught_up(self) -> bool:
        return bool(self._deadlines) and self._deadlines.keys() <= self._at_end

    def active(self) -> Collection[str]:
        now = self._clock.elapsed()
        ours = [n for n, due in self._deadlines.items() if due >= now or n not in self._at_end]
        lost = [name for name, due in self._lost.items() if due >= now]
        return [*ours, *lost] if self._deadlines else [_UNASSIGNED]


_MESSAGES_PER_POLL = 5000
_CLOSING_SECONDS = 2
_REFUSALS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)
_BINARY = "it is Avro or Protobuf in Schema Registry's framing, and only JSON is read"


def _name_of(partition: TopicPartition) -> str:
    return f"{partition.topic}/{partition.partition}"


class Topic(Source):
    connected = False

    def __init__(self, stream: str, config: KafkaSource, clock: Clock) -> None:
        self._clock = clock
        self._stream = stream
        self._config = config
        self._offsets: dict[str, int] = {}
        """Each partition's offset of the next message."""
        self._safe: dict[str, int] = {}
        self._committed: dict[str, int] = {}
        self._assigned: dict[str, TopicPartition] = {}
        self._idleness = Idleness(config.partition_idle / SECOND, clock)
        self._paused: set[str] = set()
        self._quiet_until = 0.0
        self._last_commit = 0.0
        settings = config.client_settings(stream)
        self._secrets = [settings[name] for name in config.secrets]
        self._cooperative = "cooperative" in str(settings.get("partition.assignment.strategy"))
        self._cooperative |= settings.get("group.protocol") == "consumer"
        callbacks = {"error_cb": self._on_error, "stats_cb": self._on_statistics, "logger": self}
        try:
            self._consumer: Any = Consumer(settings | callbacks)
        except KafkaException as error:
            raise InputError(f"the Kafka settings: {self._scrubbed(error.args[0].str())}") from None
        self._subscribed = False
        self._is_refused = False
        self._awaiting_start: dict[str, TopicPartition] = {}
        """With `start: end`, the partitions whose committed offsets are being looked up."""
        self._ends: dict[str, int] = {}
        self._lookup: Future[list[TopicPartition]] | None = None

    def position(self) -> Any:
        return dict(self._offsets)

    def resume(self, position: Any, blocks: Mapping[int, Any]) -> None:
        self._offsets = dict(position or {})

    def poll(self) -> list[Delivery]:
        if not self._subscribed:
            self._subscribed = True
            self._consumer.subscribe(
                list(self._config.topic), self._on_assign, self._on_revoke, self._on_lost
            )
        self._look_up_offsets()
        by_partition = dict[str, list[Delivery]]()
        was_silent = not self.active()
        for message in self._consumer.consume(_MESSAGES_PER_POLL, 0):
            name = f"{message.topic()}/{message.partition()}"
            error = message.error()
            is_at_end = error is not None and error.code() == KafkaError._PARTITION_EOF
            if name in self._awaiting_start and (not error or is_at_end):
                self._ends.setdefault(name, message.offset())
            elif error is None:
                self._take(message, name, by_partition.setdefault(name, []))
            elif is_at_end:
                self._idleness.set_at_end(name, True)
                # The end is past any transaction's marker.
                self._offsets[name] = max(self._offsets.get(name, 0), message.offset())
            else:
                self._on_error(error)
        # After a silence of all, the others' backlog may be just behind this one's. And an outage
        # is not idleness.
        if (by_partition and was_silent) or not self.connected:
            self._idleness.renew()
        return [delivery for deliveries in by_partition.values() for delivery in deliveries]

    def _take(self, message: Any, name: str, deliveries: list[Delivery]) -> None:
        self._offsets[name] = message.offset() + 1
        self._idleness.set_at_end(name, False)
        event = None
        if headers := message.headers():
            pairs = ((key, value or b"") for key, value in headers if key.startswith("ce_"))
            event = {key[3:]: value.decode(errors="replace") for key, value in pairs} or None
        if body := message.value():
            # JSON in UTF-16 may start with a zero too.
            is_framed = body.startswith(b"\0") and len(body) > 5 and body[1] not in b"{["
            body = body[5:] if is_framed else body
            event_id = event_key(event, body)
            delivery = Delivery(body, False, event=event, key=event_id, partition=name)
            if is_framed and not body.lstrip().startswith((b"{", b"[")):
                delivery.problem = _BINARY
            deliveries.append(delivery)

    def _look_up_offsets(self) -> None:
        """Finds where new partitions start. They wait at their ends while another thread asks the
        group's coordinator, which may be slow, whether it has offsets for them."""
        if self._lookup and self._lookup.done():
            lookup = self._lookup
            self._lookup = None
            if not lookup.exception():
                for committed in lookup.result():
                    self._seek_start(committed)
        if self._awaiting_start and not self._lookup:
            asked = [TopicPartition(p.topic, p.partition) for p in self._awaiting_start.values()]
            self._lookup = in_background(partial(self._consumer.committed, asked, 60))

    def _seek_start(self, committed: TopicPartition) -> None:
        name = _name_of(committed)
        offset = committed.offset if committed.offset >= 0 else self._ends.get(name)
        if name in self._awaiting_start and not committed.error and offset is not None:
            with suppress(KafkaException):
                self._consumer.seek(TopicPartition(committed.topic, committed.partition, offset))
                del self._awaiting_start[name]

    def stored(self) -> None:
        self._safe = dict(self._offsets)
        if self._clock.elapsed() > self._last_commit + 1:
            self._commit()

    def _commit(self) -> None:
        """Commits the stored offsets. It never waits, which takes 45 seconds if a broker died."""
        ahead = [
            TopicPartition(partition.topic, partition.partition, self._safe[name])
            for name, partition in self._assigned.items()
            if name in self._safe and self._safe[name] != self._committed.get(name)
        ]
        if ahead and self.connected:
            self._committed = self._safe
            self._last_commit = self._clock.elapsed()
            with suppress(KafkaException):  # our own store has the offsets too
                self._consumer.commit(offsets=ahead, asynchronous=True)

    def wait(self) -> list[Delivery]:
        """Polls with all partitions paused, since a consumer that stops polling loses its group."""
        self.hold_back(self._assigned)
        return self.poll()

    @property
    def is_caught_up(self) -> bool:
        return self.connected and self._idleness.is_caught_up

    def counted(self, partitions: Collection[str]) -> None:
        self._idleness.renew(partitions)

    def active(self) -> Collection[str]:
        return self._idleness.active()

    def hold_back(self, partitions: Collection[str]) -> None:
        wanted = self._assigned.keys() & set(partitions)
        if wanted != self._paused:
            self._consumer.pause([self._assigned[name] for name in wanted - self._paused])
            self._consumer.resume([self._assigned[name] for name in self._paused - wanted])
            self._paused = wanted

    def close(self) -> None:
        futures.wait([in_background(self._consumer.close)], _CLOSING_SECONDS)  # it revokes them

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            name = _name_of(partition)
            partition.offset = self._offsets.get(name, partition.offset)
            self._assigned[name] = partition
            self._idleness.assign(name)
            if self._config.start == "end" and name not in self._offsets:
                self._awaiting_start[name] = partition
                partition.offset = OFFSET_END
        assign = consumer.incremental_assign if self._cooperative else consumer.assign
        assign(partitions)
        consumer.resume(partitions)
        if {p.topic for p in self._assigned.values()} >= set(self._config.topic):
            self._is_refused = False
        names = sorted(self._assigned)
        message = f"reading {len(names)} partitions"
        log(logging.INFO, "partitions", message, stream=self._stream, partitions=names)

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._committed = {}
        self._commit()  # so that the next owner starts where we stopped
        self._on_lost(consumer, partitions)

    def _on_lost(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        for name in map(_name_of, partitions):
            self._assigned.pop(name, None)
            self._awaiting_start.pop(name, None)
            self._paused.discard(name)
            self._idleness.lose(name)

    def _on_statistics(self, text: str) -> None:
        statistics = json.loads(text)
        brokers = statistics["brokers"].values()
        connected = any(broker["state"] == "UP" and broker["nodeid"] >= 0 for broker in brokers)
        connected &= not self._is_refused
        if connected and not self.connected:
            log(logging.INFO, "source_up", "connected to Kafka", stream=self._stream)
        self.connected = connected
        self.lag = 0
        for topic in statistics["topics"].values():
            for number, partition in topic["partitions"].items():
                if (name := f"{topic['topic']}/{number}") in self._assigned:
                    fetching_at = max(partition["query_offset"], partition["next_offset"])
                    at = self._offsets.get(name, fetching_at)
                    self.lag += max(partition["hi_offset"] - max(at, 0), 0)

    def _on_error(self, error: KafkaError) -> None:
        if error.code() in _REFUSALS:
            self._is_refused = True
            self.connected = False
        self.log(logging.WARNING, "%s", error.str())

    def log(self, level: int, template: str, *arguments: Any) -> None:
        """Passes on librdkafka's warnings, such as of an offset that was out of range."""
        text = self._scrubbed(template % arguments)
        is_due = "OFFSET" in text or self._clock.elapsed() > self._quiet_until
        if level >= logging.WARNING and is_due:
            self._quiet_until = self._clock.elapsed() + 30
            log(logging.WARNING, "kafka", f"Kafka: {text}", stream=self._stream)

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text
