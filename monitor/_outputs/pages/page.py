"""Puts the pages together, each as one file that needs no other."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template

import msgspec

from monitor._outputs.documents import Document

_SHARED = (
    "uplot/uPlot.iife.min.js",
    "morphdom/morphdom-umd.min.js",
    "elements.js",
    "updating.js",
    "figures.js",
    "address.js",
    "charts.js",
    "chart-controls.js",
    "sections.js",
    "periods.js",
)


@cache
def live_page() -> str:
    return _page(("overview.js", "live.js"), None, connect="'self'")


def report_page(data: Document) -> str:
    return _page(("report.js",), data, connect="'none'")


def text_page(title: str, body: str, stylesheet: str, script_name: str = "") -> str:
    """A page around some HTML."""
    style = _read(stylesheet)
    script = _read(script_name) if script_name else ""
    policy = (
        f"default-src 'none'; style-src '{_digest(style)}'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    if script:
        policy += f"; script-src '{_digest(script)}'; connect-src 'self'"
        body += f"<script>{script}</script>"
    return Template(_read("text.html")).substitute(
        policy=policy, title=title, style=style, body=body
    )


@cache
def review_page() -> str:
    style = _read("page.css") + _read("review.css")
    return _filled("review.html", _read("review.js"), style, None, connect="'self'")


def _page(scripts: tuple[str, ...], data: Document | None, connect: str) -> str:
    script = "\n".join(map(_read, (*_SHARED, *scripts)))
    style = _read("uplot/uPlot.min.css") + _read("page.css")
    return _filled("page.html", script, style, data, connect)


def _filled(template: str, script: str, style: str, data: Document | None, connect: str) -> str:
    policy = (
        f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; "
        f"img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'"
    )
    text = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    return Template(_read(template)).substitute(
        policy=policy, style=style, script=script, data=text
    )


def _read(name: str) -> str:
    return files(__package__).joinpath("static", *name.split("/")).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
