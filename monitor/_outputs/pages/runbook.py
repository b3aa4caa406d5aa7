"""The files that ship with the package, and the runbook among them as a page."""

from collections.abc import Iterable
from html import escape
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlencode

from markdown_it import MarkdownIt
from markdown_it.token import Token

from monitor._outputs import wording
from monitor._outputs.pages.page import text_page
from monitor._outputs.pages.steps import NextStep
from monitor._plan.plan import Plan

_PACKAGE = Path(__file__).parents[2]
_BACK = '<a href="./">Status page</a>'
_TOKEN_FORM = """<form hidden><label>Read token <input type="password" autocomplete="off" required
pattern="[ -~]+"></label> <button>Show the open incidents</button> <output></output></form>"""


def shipped(name: str) -> Path:
    """A wheel holds them inside the package, and a clone beside it."""
    return next(p / name for p in (_PACKAGE / "_shipped", _PACKAGE.parent) if (p / name).exists())


def runbook_page() -> str:
    """For any web server. It knows of no daemon."""
    return text_page("Runbook", _text(()), "runbook.css")


def live_runbook(steps: Iterable[tuple[Plan, NextStep]], streams: int, is_locked: bool) -> str:
    """As a daemon serves it to a reader of that many streams. If it ``is_locked``, its script asks
    again with the read token."""
    bar = f'<nav data-streams="{streams}">{_BACK}{_TOKEN_FORM if is_locked else ""}</nav>'
    return text_page(
        "Runbook", bar + _text(steps), "runbook.css", "runbook.js" if is_locked else ""
    )


def _text(steps: Iterable[tuple[Plan, NextStep]]) -> str:
    """Each open incident stands at the top of its section."""
    boxes: dict[str, str] = {}
    for plan, step in steps:
        section = f"prevalence{step.incident.kind}"
        boxes[section] = boxes.get(section, "") + _box(plan, step)
    markdown = MarkdownIt().enable("table")
    parsed = markdown.parse(shipped("docs/runbook.md").read_text(encoding="utf-8"))
    for token, text in pairwise(parsed):
        if token.type == "heading_open":
            token.attrSet("id", text.content.lower())
    tokens = parsed[:1]
    for before, token in pairwise(parsed):
        tokens.append(token)
        if token.type == "heading_close" and (box := boxes.get(before.content.lower())):
            tokens.append(Token("html_block", "", 0, content=box))
    return f"<main>{markdown.renderer.render(tokens, markdown.options, {})}</main>"


def _box(plan: Plan, step: NextStep) -> str:
    effect = MarkdownIt().render(step.effect)  # it has none of the user's text
    address = escape(f"./#{urlencode({'stream': plan.name})}")
    return (
        f'<aside><p><b>Open now in <a href="{address}">{escape(plan.name)}</a>.</b> '
        f"{escape(wording.summary(step.incident))}</p><p>{escape(step.advice)}</p>"
        f"<pre>{escape(step.command)}</pre>{effect}</aside>"
    )
