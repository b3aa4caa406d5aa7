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
    """The PEM certificate chain's file."""
    key: Location
    """The private key's file, without a password."""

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
    """The daemon's address. Port 0 takes any free port."""
    state_dir: Annotated[Location | None, BeforeValidator(_unless_false)] = None
    """The state's folder: by default `NAME.state`, beside `NAME.yml`. `false` keeps nothing."""
    tls: Tls | None = None
    """A certificate, to serve HTTPS."""
    tokens: OptionalTokens = None
    """Bearer tokens that requests must carry."""
    allowed_hosts: Names | None = None
    """Host names to answer to, besides `localhost` and IP addresses. `*` is a wildcard."""
    public_url: Annotated[str, AfterValidator(_daemon_url)] | None = None
    """The address in reviewers' links, if that is not `listen`."""
    reload_route: bool = False
    """Turns on `POST /-/reload`."""
    log_format: Literal["auto", "json", "text"] = "auto"
    """`json`, `text`, or `auto` for text on a terminal and JSON elsewhere."""
    sink: Sink = None
    """The sink of every stream that has none of its own."""
    replicas: Annotated[
        tuple[Annotated[str, AfterValidator(_daemon_url)], ...], BeforeValidator(as_list)
    ] = ()
    """The URLs of the daemons that get the same records, with or without this one."""
    include: Names = ()
    """Paths or globs of more files, each with `streams` and perhaps `defaults`."""
    defaults: dict[str, Any] = Field(default={})
    """Keys that every stream starts from."""
    streams: dict[Name, Any] = Field(default={})
    """Each stream, under a name of letters, digits, `_`, `-` and `.`."""

    @field_validator("state_dir")
    @classmethod
    def _folder(cls, path: Path | None) -> Path | None:
        if path and path.is_file():
            raise ValueError(f"{path} is a file; name a folder")
        return path
