"""A stream whose records wait for people, and a reviewer who answers without a browser."""

import time
from datetime import UTC, datetime

from harness.data import draw
from harness.processes import http

DAY = 86_400
MONDAY = (int(time.time()) // DAY + 3) // 7 * 7 * DAY - 10 * DAY
"""That of last week."""
WEEK = datetime.fromtimestamp(MONDAY, UTC).date().isoformat()


def stream(budget=12, **audit):
    """It has no reference."""
    review = {"budget": budget, "carry": ["text"]} | audit.pop("review", {})
    about = {"classes": ["ham", "spam"], "positive": "spam", "periods": ["week"]}
    return about | {"window": {"size": "1d"}, "audit": {"review": review, **audit}}


def last_week(per_day=300, text="{label} number {i}"):
    """Its records, and one that closes it. The text says what each really is."""
    n = 7 * per_day + 1
    data = draw(n, seed=1)
    return [
        {
            "id": f"m{i}",
            "ts": MONDAY + i * DAY // per_day,
            "score": float(data.proba[i, 1]),
            "text": text.format(label=data.classes[data.labels[i]], i=i),
        }
        for i in range(n)
    ]


def link_for(daemon, reviewer, stream="s", headers=None, **query):
    url = f"{daemon.url}/v1/streams/{stream}/links"
    response = http.post(url, params={"reviewer": reviewer, **query}, headers=headers)
    assert response.is_success, response.text
    return daemon.url + response.json()["path"]


class Seat:
    """Does what an open page does."""

    def __init__(self, link, name="seat"):
        self.url, self.secret = link.split("#")
        self._name = name
        self.view = None

    def post(self, headers=None, **turn):
        headers = {"Authorization": f"Bearer {self.secret}"} | (headers or {})
        return http.post(self.url, json={"seat": self._name, **turn}, headers=headers)

    def turn(self, **turn):
        response = self.post(**turn)
        assert response.is_success, response.text
        self.view = response.json()
        return self.view["record"]

    def answer(self, *classes, record=None, action=None):
        choice = {"action": action} if action else {"classes": classes}
        return self.turn(reply={"record": record or self.view["record"], **choice})

    @property
    def truth(self):
        return dict(self.view["record"]["fields"])["text"].split()[0]

    def work(self, most=10**6, says=lambda truth, id_: truth):
        """Answers from the top, and gives the ids."""
        done = []
        record = self.turn()
        while record and len(done) < most:
            done.append(record["id"])
            record = self.answer(says(self.truth, record["id"]))
        return done
