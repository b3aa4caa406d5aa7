"""Headless Chromium, with a note of every error and every request."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.processes import program

PHONE = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}
AXE = Path(__file__).parent / "axe"
# On a busy machine a page can take long. A test that passes never waits for this.
PATIENCE_MILLISECONDS = 60_000
expect.set_options(timeout=PATIENCE_MILLISECONDS)


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


class Tab:
    def __init__(self, browser, url, **options):
        self.page = browser.new_page(**options)
        self.page.set_default_timeout(PATIENCE_MILLISECONDS)
        self.errors = []
        self.requests = []
        self.page.on("console", lambda message: self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("dialog", lambda dialog: self.errors.append(dialog.message))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(url)
        self._home = url.partition("#")[0]

    def shows(self, text, within="body"):
        self.page.locator(within).get_by_text(text).first.wait_for()

    def tones(self):
        """Those of the three cards, once they are there."""
        self.page.locator("#answers .panel").first.wait_for()
        cards = self.page.locator("#answers .panel")
        return cards.evaluate_all("cards => cards.map(card => card.classList[1])")

    def x_range(self):
        """What the charts show."""
        return self.page.evaluate(
            "() => [...charts.values()].map(c => c.plot.scales.x).map(x => [x.min, x.max])[0]"
        )

    def assert_nothing_green(self):
        assert self.page.locator(".good:visible").count() == 0

    def assert_accessible(self):
        """axe-core finds no serious fault in the page as it stands, in either theme."""
        script = AXE / "node_modules" / "axe-core" / "axe.min.js"
        if not (os.environ.get("CI") or script.exists()):
            pytest.skip(f"needs `npm install` in {AXE}")
        self.page.evaluate(script.read_text(encoding="utf-8"))
        was_dark = self.page.evaluate("() => matchMedia('(prefers-color-scheme: dark)').matches")
        for theme in ("light", "dark") if was_dark else ("dark", "light"):
            self.page.emulate_media(color_scheme=theme)
            results = self.page.evaluate("() => axe.run({ preload: false })")
            faults = [
                (theme, fault["id"], node["html"], node["failureSummary"])
                for fault in results["violations"]
                for node in fault["nodes"]
                if node["impact"] in ("serious", "critical")
            ]
            assert faults == [], faults

    def assert_clean(self):
        assert self.errors == [], self.errors
        assert [url for url in self.requests if not url.startswith(self._home)] == []
        assert self.page.locator("script").count() == 2
        assert self.page.locator("img").count() == 0
        root = "document.documentElement"
        assert self.page.evaluate(f"() => {root}.scrollWidth <= {root}.clientWidth")
        self.page.close()
