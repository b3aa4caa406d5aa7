"""A made-up week of messages for the user to review, and what their answers do to its figure."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.json import encode
from rich.console import Console
from scipy.special import expit

from monitor._base.caller import Caller
from monitor._base.errors import counted
from monitor._base.shares import share_text, span_text
from monitor._cli.demonstration import child

_PER_DAY = 1000
_SPAM_SHARE = 0.2
_POLL_SECONDS = 0.5
_CONFIG = """\
listen: 127.0.0.1:{port}
streams:
  messages:
    classes: [ham, spam]
    positive: spam
    window: {{size: 1d}}
    periods: [week]
    audit:
      min_labels: 10
      review:
        budget: 15
        carry: [text]
        instructions: These messages are made up. Spam wants your money or your password.
"""
_HAM = (
    "Running {n} minutes late, start without me.",
    "Can you pick up {n} eggs on the way home?",
    "The meeting has moved to room {n}.",
    "Thanks for the {n} photos! The one of the dog is my favourite.",
    "I left the keys with the neighbour at number {n}.",
    "Page {n} of the draft still has the old chart.",
)
_SPAM = (
    "You have WON {n},000 in cash! Send your card number to claim it.",
    "Your account closes in {n} hours. Reply with your password to keep it.",
    "Earn {n}00 a day from home! Only a small fee to start.",
    "FINAL NOTICE: pay {n} now in gift cards, or your parcel is destroyed.",
)


def review(folder: Path, port: int, out: Console) -> None:
    """Runs until it is interrupted."""
    config = folder / "monitor.yml"
    config.write_text(_CONFIG.format(port=port))
    records, truth = _last_week()
    with child.daemon(config) as url:
        caller = Caller(url, "messages")
        caller.call("records", encode(records))
        link = caller.call("links?reviewer=you", method="POST")
        out.print(f"A filter scored {7 * _PER_DAY:,} messages last week, and none has a label.")
        out.print(f"Review some at {url}{link['path']}", style="bold")
        out.print(f"Really, {share_text(truth)} are spam. Ctrl-C ends this.\n")
        shown = ""
        while True:
            if (line := _figure(caller.call("periods?period=week")["periods"][0])) != shown:
                out.print(shown := line)
            time.sleep(_POLL_SECONDS)


def _last_week() -> tuple[list[dict[str, Any]], float]:
    """Its records, with one from the next day that closes it, and its true share of spam."""
    rng = np.random.default_rng(0)
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    monday = today - timedelta(days=today.weekday() + 7)
    are_spam = rng.random(7 * _PER_DAY + 1) < _SPAM_SHARE
    scores = expit(rng.normal(np.where(are_spam, 3, -2), 2))
    records = [
        {
            "id": f"m{i}",
            "ts": monday + timedelta(days=i / _PER_DAY),
            "score": score,
            "text": str(rng.choice(_SPAM if is_spam else _HAM)).format(n=rng.integers(2, 30)),
        }
        for i, (is_spam, score) in enumerate(zip(are_spam, scores.tolist(), strict=True))
    ]
    return records, float(are_spam[:-1].mean())


def _figure(week: dict[str, Any]) -> str:
    share = share_text(week["estimates"][week["primary"]]["spam"])
    answers = f"{counted(week['labels'], 'answer'):>11}"
    if week["evidence"] == "uncorrected":
        return f"{answers}: the filter's scores say {share}. Ten answers give a first interval."
    lower, upper = week["intervals"][week["primary"]]["spam"]
    width = f"{100 * (upper - lower):.0f} points wide"
    return f"{answers}: {share} are spam ({span_text(lower, upper)}, {width})"
