"""Where a database is. Its password is kept apart from all that is shown."""

import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from monitor._base.errors import InputError, without_passwords
from monitor._config.values import Section, expanded, folder_of, is_offline

_URI = re.compile(r"([a-z]\w*)(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)
_SERVER = re.compile(r"(?:([^:@/?#]*)(?::([^@/?#]*))?@)?([^@?]*)(?:\?(.*))?", re.DOTALL)
_MODULES = {
    "postgresql": "adbc_driver_postgresql",
    "sqlite": "sqlite3",
    "duckdb": "duckdb",
}
_FORMS = "postgresql://USER@HOST/DATABASE, sqlite:///PATH or duckdb:///PATH"
_LEAST_HIDDEN = 4
"""To blank a shorter password wherever its letters occur would only point to it."""


def is_uri(value: Any) -> bool:
    return isinstance(value, str) and bool(_URI.fullmatch(value))


@dataclass(frozen=True)
class Address:
    driver: str
    name: str
    """What messages call it, without any secret."""
    uri: str = field(default="", repr=False)
    path: Path | None = None

    @classmethod
    def of(cls, uri: str, folder: Path = Path(), driver: str | None = None) -> Self:
        """Parses a URI. A file's path is relative to ``folder``, unless it has a fourth slash."""
        if not find_spec("adbc_driver_manager"):
            raise InputError("databases need an extra: pip install 'prevalence-monitor[sql]'")
        if driver:
            return cls(driver, f"the database of {driver}", uri)
        match = _URI.fullmatch(uri.strip())
        scheme = match[1].lower() if match else ""
        scheme = "postgresql" if scheme == "postgres" else scheme
        if not match or scheme not in _MODULES:
            raise InputError(f"a database's URI is {_FORMS}; for another, a config names `driver`")
        if not find_spec(_MODULES[scheme]):
            raise InputError(f"{scheme} needs an extra: pip install 'prevalence-monitor[sql]'")
        rest = match[2]
        if scheme != "postgresql":
            if not re.match(r"/.", rest):
                raise InputError(f"write {scheme}:///relative/path or {scheme}:////absolute/path")
            if re.search(r"\?\w+=", rest):
                raise InputError(f"the URI of a {scheme} file takes no settings after a ?")
            path = (folder / expanded(Path(rest[1:]))).absolute()
            return cls(scheme, str(path), path=path)
        if re.search(r";\w+=", rest.rpartition("@")[2]):
            raise InputError("a URI's settings follow a ?, with & between them; not a semicolon")
        parts = _SERVER.fullmatch(rest)
        if not parts or re.search(r"%(?![0-9a-fA-F]{2})", rest) or _is_cut_short(parts):
            raise InputError(
                "the URI is malformed. In a user's name or a password, write @ / ? # and % as "
                "%40 %2F %3F %23 and %25"
            )
        return cls(scheme, without_passwords(f"postgresql://{parts[3]}"), f"postgresql://{rest}")

    def scrubbed(self, text: str) -> str:
        """A driver's message, without the URI or its secrets."""
        secrets = re.findall(r"(?i)(?:password|pwd|token|secret)=([^&;\s]+)", self.uri)
        secrets += re.findall(r"[^:/@]*:(?!//)([^@]*)@", self.uri)
        text = text.replace(self.uri, self.name) if self.uri else text
        for secret in {*secrets, *map(unquote, secrets)}:
            if len(secret) >= _LEAST_HIDDEN:
                text = text.replace(secret, "***")
        return without_passwords(text)


def _is_cut_short(parts: re.Match[str]) -> bool:
    """Whether a ? in the password has left the password's start where the port should be."""
    hosts = re.sub(r"\[.*?\]", "", parts[3].partition("/")[0])
    has_bad_port = re.search(r":(?!\d*(,|$))", hosts)
    return bool(has_bad_port or re.search(r"(^|&)[^=&]*@", parts[4] or ""))


def _text(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError(f"it must be one text, as in {_FORMS}")
    return value


class Database(Section):
    uri: Annotated[str | None, PlainValidator(_text)] = Field(None, repr=False)
    """The database's URI. Give this or `uri_env`."""
    uri_env: str | None = None
    """An environment variable that holds the URI."""
    driver: str | None = None
    """The ADBC driver for another kind of database."""
    _address: Address | None = PrivateAttr(None)

    @property
    def address(self) -> Address:
        assert self._address, "the config was loaded offline"
        return self._address

    @model_validator(mode="after")
    def _locate(self, info: ValidationInfo) -> Self:
        if (self.uri is None) == (self.uri_env is None):
            raise ValueError("give one of `uri` and `uri_env`")
        context = info.context or {}
        if is_offline(info) or not context.get("connects", True):
            return self
        if (uri := os.environ.get(self.uri_env) if self.uri_env else self.uri) is None:
            raise ValueError("`uri_env` must name an environment variable that is set")
        self._address = Address.of(uri, folder_of(self.uri, info), self.driver)
        return self


class SinkConfig(Database):
    prefix: str = Field("prevalence_", pattern=r"^[a-z_][a-z0-9_]{0,39}$")
    """The start of each table's name."""
    in_schema: str | None = Field(None, alias="schema", min_length=1)
    """In PostgreSQL or DuckDB, an existing schema for the tables."""


def _uri_alone(value: Any) -> Any:
    return {"uri": value} if isinstance(value, str) else value


Sink = Annotated[SinkConfig | None, BeforeValidator(_uri_alone)]
