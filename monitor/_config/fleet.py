"""A config with all its files: the streams that can run, and those that are broken."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from monitor._base.errors import InputError, listed
from monitor._config.layers import WrittenStream
from monitor._config.root import Config
from monitor._config.stream import StreamConfig
from monitor._config.tokens import Tokens


@dataclass(frozen=True)
class Broken:
    """An included stream that cannot be used, or a file whose streams are not known."""

    file: Path
    problem: str
    stream: str = ""
    metric_labels: Mapping[str, str] = field(default_factory=dict)
    tokens: Tokens | None = None
    """These and the labels are the stream's, as far as they can be read."""


@dataclass(frozen=True, eq=False)
class Fleet:
    daemon: Config
    streams: Mapping[str, StreamConfig]
    written: Mapping[str, WrittenStream]
    broken: tuple[Broken, ...] = ()

    @property
    def names(self) -> list[str]:
        """Of all the streams that are known, broken or not."""
        broken = (each.stream for each in self.broken if each.stream)
        return list(dict.fromkeys([*self.streams, *broken]))

    @property
    def state_dir(self) -> Path | None:
        return self.daemon.state_dir

    def name_of(self, name: str | None) -> str:
        """The stream that a command means, even if it is broken."""
        unread = [each.problem for each in self.broken if not each.stream]
        if name is None and len(self.names) == 1 and not unread:
            return self.names[0]
        if name not in self.names:
            choice = f"the config has {listed(self.names)}; choose one with --stream"
            raise InputError("\n".join([choice, *unread] if self.names else unread))
        return str(name)

    def choose(self, name: str | None) -> str:
        """The same for a command that needs the stream's settings."""
        name = self.name_of(name)
        if name not in self.streams:
            raise InputError("\n".join(x.problem for x in self.broken if x.stream == name))
        return name

    def tokens_of(self, name: str) -> Tokens | None:
        """The stream's own."""
        if name in self.streams:
            return self.streams[name].tokens
        return next((each.tokens for each in self.broken if each.stream == name), None)

    def token_for(self, name: str, verb: Literal["read", "write"]) -> str | None:
        """A secret that lets one do that to the stream, if it needs one."""
        tokens = (getattr(x, verb, None) for x in (self.daemon.tokens, self.tokens_of(name)))
        return next((token.secret for token in tokens if token), None)

    def without(self, problems: Mapping[str, str]) -> Self:
        """Set some streams aside as broken. One of the main file's refuses the whole config."""
        if fatal := [text for name, text in problems.items() if not self.written[name].is_included]:
            raise InputError("\n".join(fatal))
        streams = {name: stream for name, stream in self.streams.items() if name not in problems}
        broken = [self._as_broken(name, problem) for name, problem in problems.items()]
        return replace(self, streams=streams, broken=(*self.broken, *broken))

    def keeping(self, running: "Fleet") -> Self:
        """Give the running streams that are now broken their last good settings."""
        named = {each.stream for each in self.broken}
        unread = {each.file: each.problem for each in self.broken if not each.stream}
        streams = dict(self.streams)
        written = dict(self.written)
        broken = list(self.broken)
        for name in [name for name in running.streams if name not in streams]:
            file = running.written[name].file.path
            if name not in named and file not in unread:
                continue
            streams[name] = running.streams[name]
            written[name] = running.written[name]
            if name not in named:
                broken.append(running._as_broken(name, unread[file]))
        return replace(self, streams=streams, written=written, broken=tuple(broken))

    def _as_broken(self, name: str, problem: str) -> Broken:
        stream = self.streams[name]
        file = self.written[name].file.path
        return Broken(file, problem, name, stream.metric_labels, stream.tokens)
