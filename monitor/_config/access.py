"""The ``tls`` and ``tokens`` settings."""

import os
import ssl
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PrivateAttr, ValidationInfo, model_validator

from monitor._config.values import Location, Section, is_offline
from monitor._decode.text import as_text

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
        self._secret = text = text.strip()
        if len(text) < _LEAST_CHARACTERS or not (text.isascii() and text.isprintable()):
            raise ValueError(
                f"a token is one line of at least {_LEAST_CHARACTERS} ASCII characters; "
                "`openssl rand -hex 32` makes one"
            )
        return self


def _not_the_secret(value: Any) -> Any:
    """The usual message would print the value."""
    if not isinstance(value, dict):
        raise ValueError("say where the token is, as {file: PATH} or {env: NAME}")
    return value


class Tokens(Section):
    write: Annotated[Token, BeforeValidator(_not_the_secret)]
    read: Annotated[Token | None, BeforeValidator(_not_the_secret)] = None
