"""The bearer tokens of the daemon, or of one stream."""

import os
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PrivateAttr, ValidationInfo, model_validator

from monitor._base.text import as_text
from monitor._config.values import Location, Section, is_offline

_LEAST_CHARACTERS = 16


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
    """For every POST and DELETE but `compare`: `{file: PATH}` or `{env: NAME}`. At least 16
    characters."""
    read: Annotated[Token | None, BeforeValidator(_not_the_secret)] = None
    """For `/metrics` and the JSON API. Without it, anyone may read."""


def _not_a_secret_alone(value: Any) -> Any:
    if not isinstance(value, dict | None):
        raise ValueError("say where each token is, as in {write: {file: PATH}}")
    return value


OptionalTokens = Annotated[Tokens | None, BeforeValidator(_not_a_secret_alone)]
