"""The settings of the daemon as a whole."""

import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitor._base.errors import InputError, listed
from monitor._base.text import as_text
from monitor._config.databases import Sink
from monitor._config.stream import StreamConfig
from monitor._config.values import Location, Name, Names, Section, is_offline

_LEAST_CHARACTERS = 16


class Tls(Section):
    cert: Location
    key: Location

    def load_into(self, context: ssl.SSLContext) -> None:
        context.load_cert_chain(self.cert, self.key, password="")

    @model_validator(mode="after")
    def _usable(self, info: ValidationInfo) -> Self:
        if is_offline(info):
            return self
        try:
            self.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        except OSError as error:
            raise ValueError(
                f"{self.cert} and {self.key} must be a PEM certificate and its key, without a "
                f"password ({error.strerror})"
            ) from None
        return self


class Token(Section):
    file: Location | None = None
    env: str | None = None
    _secret: str = PrivateAttr("")

    @property
    def secret(self) -> str:
        return self._secret

    @model_validator(mode="after")
    def _read(self, info: ValidationInfo) -> Self:
        if (self.file is None) == (self.env is None):
            raise ValueError("give one of `file` and `env`")
        if is_offline(info):
            return self
        try:
            text = as_text(self.file.read_bytes()) if self.file else os.environ[str(self.env)]
        except OSError as error:
            raise ValueError(f"{self.file} cannot be read: {error.strerror}") from None
        except KeyError:
            raise ValueError("`env` must name an environment variable that is set") from None
        text = text.strip()
        if len(text) < _LEAST_CHARACTERS or not (text.isascii() and text.isprintable()):
            raise ValueError(
                f"a token is one line of at least {_LEAST_CHARACTERS} ASCII characters; "
                "`openssl rand -hex 32` makes one"
            )
        self._secret = text
        return self


def _not_the_secret(value: Any) -> Any:
    """Refuses a token that is given in place, since the usual message would print it."""
    if not isinstance(value, dict):
        raise ValueError("say where the token is, as {file: PATH} or {env: NAME}")
    return value


class Tokens(Section):
    write: Annotated[Token, BeforeValidator(_not_the_secret)]
    read: Annotated[Token | None, BeforeValidator(_not_the_secret)] = None


class ListenAddress(NamedTuple):
    host: str
    port: int

    def url(self, secure: bool) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if secure else 'http'}://{host}:{self.port}"


def _address(value: Any) -> ListenAddress:
    match = re.fullmatch(r"(?:(?:\[([^\]]+)\]|([^:\s]+))?:)?(\d{1,5})", str(value))
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{value!r} is not an address; write HOST:PORT, as in 127.0.0.1:9931")
    return ListenAddress(match[1] or match[2] or "127.0.0.1", int(match[3]))


def check_stream_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", name, re.ASCII):
        raise ValueError("a stream's name is part of its URL: use letters, digits, _, - and .")
    return name


def _unless_false(value: Any) -> Any:
    if value is True:
        raise ValueError("name a folder, or write `false` to keep nothing")
    return None if value is False else value


class Config(Section):
    listen: Annotated[ListenAddress, PlainValidator(_address)] = ListenAddress("127.0.0.1", 9931)
    state_dir: Annotated[Location | None, BeforeValidator(_unless_false)] = None
    """By default, the loader names one after the config."""
    tls: Tls | None = None
    tokens: Tokens | None = None
    allowed_hosts: Names | None = None
    reload_route: bool = False
    log_format: Literal["auto", "json", "text"] = "auto"
    sink: Sink = None
    streams: dict[Annotated[Name, AfterValidator(check_stream_name)], StreamConfig] = Field(
        min_length=1
    )

    def choose(self, name: str | None) -> str:
        """The stream that a command means."""
        if name is None and len(self.streams) == 1:
            return next(iter(self.streams))
        if name not in self.streams:
            raise InputError(f"the config has {listed(self.streams)}; choose one with --stream")
        return str(name)

    @field_validator("state_dir")
    @classmethod
    def _folder(cls, path: Path | None) -> Path | None:
        if path and path.is_file():
            raise ValueError(f"{path} is a file; name a folder")
        return path

    @field_validator("streams")
    @classmethod
    def _one_reader(cls, streams: dict[str, StreamConfig]) -> dict[str, StreamConfig]:
        owners = [*streams.values(), *(stream.audit for stream in streams.values())]
        if sum(owner.source.type == "stdin" for owner in owners if owner) > 1:
            raise ValueError("only one stream can read standard input")
        return streams

    @field_validator("streams")
    @classmethod
    def _with_sink(
        cls, streams: dict[str, StreamConfig], info: ValidationInfo
    ) -> dict[str, StreamConfig]:
        shared = {"sink": info.data.get("sink")}
        return {
            name: stream if "sink" in stream.model_fields_set else stream.model_copy(update=shared)
            for name, stream in streams.items()
        }
