"""The settings of the daemon as a whole."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitor._config.databases import Sink
from monitor._config.tokens import OptionalTokens
from monitor._config.values import Location, Name, Names, Section, as_list, is_offline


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


def replica_context(tls: Tls | None) -> ssl.SSLContext:
    """It trusts what the system does, and our own certificate, which replicas may share."""
    context = ssl.create_default_context()
    if tls:
        context.load_verify_locations(tls.cert)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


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


def _daemon_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s@?#]*)?", url):
        raise ValueError("it must be a monitor's URL, such as http://monitor-b:9931")
    return url.rstrip("/")


class TeamFile(Section):
    """A file that a config includes. Each stream is checked apart, with its defaults."""

    defaults: dict[str, Any] = Field(default={})
    streams: dict[Name, Any]


class Config(Section):
    """The main file. Its streams are checked as those of an included file are."""

    listen: Annotated[ListenAddress, PlainValidator(_address)] = ListenAddress("127.0.0.1", 9931)
    state_dir: Annotated[Location | None, BeforeValidator(_unless_false)] = None
    """By default, the loader names one after the config."""
    tls: Tls | None = None
    tokens: OptionalTokens = None
    allowed_hosts: Names | None = None
    public_url: Annotated[str, AfterValidator(_daemon_url)] | None = None
    reload_route: bool = False
    log_format: Literal["auto", "json", "text"] = "auto"
    sink: Sink = None
    replicas: Annotated[
        tuple[Annotated[str, AfterValidator(_daemon_url)], ...], BeforeValidator(as_list)
    ] = ()
    include: Names = ()
    defaults: dict[str, Any] = Field(default={})
    streams: dict[Name, Any] = Field(default={})

    @field_validator("state_dir")
    @classmethod
    def _folder(cls, path: Path | None) -> Path | None:
        if path and path.is_file():
            raise ValueError(f"{path} is a file; name a folder")
        return path
