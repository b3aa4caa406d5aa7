"""Plays the script, and prints the truth beside what the daemon says."""

import signal
import sys
import tempfile
import time
from collections import deque
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any

from msgspec.json import encode
from rich.console import Console

from monitor._base.caller import Caller
from monitor._base.shares import share_text, span_text
from monitor._cli.demonstration import child, reviewing
from monitor._cli.demonstration.scenario import CLASSES, SCRIPT, STEP, WINDOW, Scenario
from monitor._model.methods import TEXTBOOK

_SECONDS_PER_STEP = 1.0
_CONFIG = """\
listen: 127.0.0.1:{port}
streams:
  pages:
    model: pages.model
    window: {{size: {size}, step: {step}}}
"""


def show(port: int | None, fast: bool, keep: bool, review: bool) -> None:
    out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # unwinds, and so stops the daemon
    chosen = child.choose_port() if port is None else port
    if review:
        with tempfile.TemporaryDirectory() as name, suppress(KeyboardInterrupt):
            reviewing.review(Path(name), chosen, out)
        return
    out.print("Training a phishing detector on 625 real web pages (UCI Website Phishing) ...")
    with tempfile.TemporaryDirectory() as name, suppress(KeyboardInterrupt):
        folder = Path(name)
        scenario = Scenario()
        scenario.write_model(folder / "pages.model")
        config = folder / "monitor.yml"
        config.write_text(_CONFIG.format(port=chosen, size=WINDOW, step=STEP))
        with child.daemon(config) as url:
            out.print(
                f"The daemon is up. Watch it at {url}/ (metrics: {url}/metrics)", style="bold"
            )
            out.print(f"Streaming pages that it was not trained on; a window is {WINDOW:,} pages.")
            _play(scenario, Caller(url, "pages"), out, 0 if fast else _SECONDS_PER_STEP, keep)
    out.print("\nThe daemon has stopped. --keep leaves it running, with its page and its metrics.")
    out.print("With --review, you label some records yourself, and see an interval narrow.")


def _play(scenario: Scenario, caller: Caller, out: Console, pause: float, keep: bool) -> None:
    truth: deque[int] = deque(maxlen=WINDOW // STEP)
    firing: dict[str, Any] = {}
    for act in cycle(SCRIPT) if keep else SCRIPT:
        out.print(f"\n{act.title}", style="bold")
        out.print(
            "    pages    truth   naive count   textbook    blend   95% interval, evidence",
            style="dim",
        )
        for proba, features, phishing in scenario.batches(act):
            pairs = zip(proba.tolist(), features.tolist(), strict=True)
            caller.call("records", encode([{"proba": p, "features": x} for p, x in pairs]))
            truth.append(phishing)
            state = caller.call()
            if state["windows"]:
                out.print(_row(state["windows"][0], sum(truth) / WINDOW))
            firing = _announce(state["alerts"], firing, out)
            time.sleep(pause)


def _row(window: dict[str, Any], truth: float) -> str:
    estimates = (window["estimates"][key][CLASSES[1]] for key in ("cc", TEXTBOOK[0], "blend"))
    true, naive, textbook, blend = map(share_text, (truth, *estimates))
    interval = span_text(*window["intervals"]["blend"][CLASSES[1]])
    shares = f"{true:>9}{naive:>14}{textbook:>11}{blend:>9}   {interval}"
    return f"{window['end']:>9,}{shares}, {window['evidence']}"


def _announce(alerts: list[dict[str, Any]], before: dict[str, Any], out: Console) -> dict[str, Any]:
    # With two classes, each alert about one is mirrored by an alert about the other.
    now = {a["kind"]: a for a in alerts if a.get("class", CLASSES[1]) == CLASSES[1]}
    for kind in (kind for kind in now if kind not in before):
        out.print(f"  ALERT {kind}: {now[kind]['message']}", style="bold red")
    for kind in (kind for kind in before if kind not in now):
        out.print(f"  cleared: {kind}", style="green")
    return now
