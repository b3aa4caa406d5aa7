"""The files that ship with the package, and the runbook among them as a page."""

from collections.abc import Iterable
from html import escape
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlencode

from markdown_it import MarkdownIt
from markdown_it.token import Token

from monitor._outputs import wording
from monitor._outputs.pages.steps import NextStep
from monitor._plan.plan import Plan

_PACKAGE = Path(__file__).parents[2]
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Runbook</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<style>body { max-width: 46em; margin: 2em auto; padding: 0 1em; font: 16px/1.5 system-ui }
:target { text-decoration: underline }
aside { margin: 1em 0; padding: 0 1em; border: 2px solid #c62838; border-radius: 10px }
pre { white-space: pre-wrap; overflow-wrap: anywhere; user-select: all }
td, th { padding: 4px 16px 4px 0; text-align: left; vertical-align: top }</style>
"""


def shipped(name: str) -> Path:
    """A wheel holds them inside the package, and a clone beside it."""
    return next(p / name for p in (_PACKAGE / "_shipped", _PACKAGE.parent) if (p / name).exists())


def runbook_page(steps: Iterable[tuple[Plan, NextStep]] = ()) -> str:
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
    return _HEAD + markdown.renderer.render(tokens, markdown.options, {})


def _box(plan: Plan, step: NextStep) -> str:
    address = escape(f"./#{urlencode({'stream': plan.name})}")
    return (
        f'<aside><p><b>Open now in <a href="{address}">{escape(plan.name)}</a>.</b> '
        f"{escape(wording.summary(step.incident))}</p><p>{escape(step.advice)}</p>"
        f"<pre>{escape(step.command)}</pre></aside>"
    )
