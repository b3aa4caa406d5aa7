"""The files that ship with the package, and the runbook among them as a page."""

from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

_PACKAGE = Path(__file__).parents[1]
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Runbook</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<style>body { max-width: 46em; margin: 2em auto; padding: 0 1em; font: 16px/1.5 system-ui }
:target { text-decoration: underline }</style>
"""


def shipped(name: str) -> Path:
    """A wheel holds them inside the package, and a clone beside it."""
    return next(p / name for p in (_PACKAGE / "_shipped", _PACKAGE.parent) if (p / name).exists())


@cache
def runbook_page() -> str:
    markdown = MarkdownIt()
    tokens = markdown.parse(shipped("docs/runbook.md").read_text(encoding="utf-8"))
    for token, text in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", text.content.lower())
    return _HEAD + markdown.renderer.render(tokens, markdown.options, {})
