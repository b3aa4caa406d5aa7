"""Where a metric is, for a stream that reads one."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from monitor._base.clock import DAY
from monitor._config.values import Duration, Name, PositiveDuration, Section

_TEXT = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"""
_MATCHER = rf"\s*(\w+|{_TEXT})\s*(?:=~|!~|!=|=)\s*{_TEXT}\s*"
_SELECTOR = re.compile(rf"\s*([\w:.]+)\s*(?:\{{((?:{_MATCHER}(?:,|(?=\}})))*)\s*\}})?\s*")
_FAMILIES = {"_bucket": "(_bucket|_created)", "_total": "(_total|_created)"}


def is_server(value: object) -> bool:
    return isinstance(value, str) and value.lower().startswith(("http://", "https://"))


def _url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_good = is_server(url) and parts.hostname and parts.port != 0
    except ValueError:
        is_good = False
    if not is_good or parts.query or parts.fragment or "@" in parts.path or " " in url:
        raise ValueError(
            "it must be a URL without a query, such as http://prometheus:9090. In a password, "
            "write @ / ? and # as %40 %2F %3F and %23"
        )
    return url


def _metric(metric: str) -> str:
    if not (parts := _SELECTOR.fullmatch(metric)):
        raise ValueError(
            f"{metric!r} is not a metric's name with optional labels, as in "
            'model_score{job="spam"}. The monitor takes the differences and the sums itself'
        )
    if {"le", "__name__"} & set(re.findall(_MATCHER, parts[2] or "")):
        raise ValueError("it must not choose by `le` or `__name__`: all the buckets are needed")
    return metric.strip()


def _header(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise ValueError("a header's name has only letters, digits and hyphens")
    return name


class PrometheusSource(Section):
    type: Literal["prometheus"]
    url: Annotated[str, AfterValidator(_url)] = Field(repr=False)
    """The server's URL, up to `/api/v1/query`. It may hold a user and a password."""
    metric: Annotated[str, AfterValidator(_metric)]
    """A histogram or a counter, with any label matchers."""
    class_label: Name | None = None
    """The label that names a counter's predicted class, or a histogram's class."""
    headers_env: dict[Annotated[str, AfterValidator(_header)], str] = Field(default={})
    """Headers to send, each with the environment variable that holds it."""
    history: Duration = 92 * DAY
    """How far back a new stream starts."""
    every: PositiveDuration | None = None
    """How often a daemon looks for scrapes: 15s, or the window's step if shorter."""

    @property
    def name(self) -> str:
        """The URL without its user and password."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    @property
    def selector(self) -> str:
        """The PromQL for all the metric's series, whichever kind it is."""
        parts = _SELECTOR.fullmatch(self.metric)
        assert parts
        name = parts[1].replace(".", "[.]")
        suffix = next((x for x in _FAMILIES if name.endswith(x)), "")
        names = name.removesuffix(suffix) + _FAMILIES.get(suffix, "(_bucket|_total|_created)?")
        matchers = filter(None, [f'__name__=~"{names}"', (parts[2] or "").strip(" ,")])
        return f"{{{','.join(matchers)}}}"
