import json

import pytest

from harness.data import START
from harness.sessions import Stored
from monitor._base.errors import Refusal
from monitor._model.model import load_model

WINDOW = {"size": "20s", "step": "10s"}


@pytest.fixture
def message(model):
    def make(*seconds, sender="a", seq=1, pane=None, **changes):
        base = {"records": 10, "tallies": {"cc": [10, 7, 3]}} | (pane or {})
        panes = [{"start": 1000 * (START + second)} | base for second in seconds]
        head = {"version": 1, "model": fingerprint, "sender": sender, "seq": seq, "step": 5000}
        return json.dumps(head | {"panes": panes} | changes)

    fingerprint = load_model(model).fingerprint
    return make


def send(stream, body):
    return stream.send(body, kind="tallies")


def test_tallies_and_records_add_up_and_a_retry_counts_once(tmp_path, model, message):
    stream = Stored(model, tmp_path / "s", window=WINDOW)
    stream.send([{"pred": "spam", "ts": START}] * 20)
    assert send(stream, message(0, 5, seq=5, rejected={"dropped": 4})).accepted == 20
    stream.restart()
    assert send(stream, message(0, 5, seq=5, rejected={"dropped": 4})).duplicate
    assert not send(stream, message(10, seq=4)).duplicate
    assert stream.window()["estimates"]["cc"] == {"ham": 14 / 40, "spam": 26 / 40}
    assert (stream.state()["accepted"], stream.state()["rejected"]) == (50, {"dropped": 4})


def test_a_senders_rejections_are_shared_among_its_panes(tmp_path, model, message):
    stream = Stored(model, tmp_path / "s", window=WINDOW)
    send(stream, message(rejected={"bad_proba": 6}))
    stream.restart()
    send(stream, message(*range(0, 100, 10), seq=2, rejected={"bad_proba": 14}))
    assert (stream.window()["records"], stream.window()["rejected"]) == (20, 4)


def test_a_slower_sender_is_waited_for_even_across_a_restart(tmp_path, model, message):
    stream = Stored(model, tmp_path / "s", window=WINDOW, source={"type": "http", "senders": 2})
    send(stream, message(*range(0, 100, 10)))
    stream.restart()
    assert stream.state()["windows"] == []
    send(stream, message(seq=0))
    assert send(stream, message(0, 10, 20, sender="b")).rejected == 0
    stream.restart()
    send(stream, message(100, seq=2))
    assert (stream.window()["end"], stream.window()["records"]) == ("2025-01-01T00:00:20Z", 40)
    assert send(stream, message(30, sender="b", seq=2, final=True)).rejected == 0
    assert stream.window()["end"] == "2025-01-01T00:01:40Z"
    assert send(stream, message(30, sender="c")).errors[0]["reason"] == "late"


def test_a_dead_sender_times_out_but_an_outage_times_nobody_out(model, message):
    stream = Stored(model, window=WINDOW)
    send(stream, message(0, sender="b"))
    for seq, waited in enumerate((0, 3600, 3630, 3670)):
        stream.clock.seconds = 1000 + waited
        send(stream, message(10 * seq, seq=seq))
        assert bool(stream.state()["windows"]) == (waited == 3670)


def test_a_pane_from_the_future_moves_nothing(model, message):
    stream = Stored(model, window=WINDOW)
    ahead = stream.clock.now() // 10**7 * 10 - START + 10**8
    assert send(stream, message(0, ahead)).errors[0]["reason"] == "future_timestamp"
    assert send(stream, message(5, seq=2)).rejected == 0


@pytest.mark.parametrize(
    ("changes", "settings", "status", "words"),
    [
        ({"model": "0123"}, {}, 424, "give both the same model file"),
        ({"version": 4, "more": 1}, {}, 422, "format version 4"),
        ({}, {"weight_by": "amount"}, 409, "weight_by must be"),
        ({"step": 3000}, {}, 409, "must divide"),
        ({}, {"window": {"size": 100}}, 409, "need time windows"),
        ({}, {"segment_by": ["region"]}, 409, "'region'"),
        ({"seq": -1}, {}, 422, "$.seq"),
        ({"pane": {"start": 1}}, {}, 422, "multiple of step"),
        ({"pane": {"segment": ["eu"]}}, {}, 422, "one value for each field"),
        ({"pane": {"tallies": {"emq": [1]}}}, {}, 422, "no tally 'emq'"),
        ({"pane": {"tallies": {"cc": [10, 10]}}}, {}, 422, "2 sums"),
        *(
            ({"pane": {"tallies": {"cc": tally}}}, {}, 422, "no records could give")
            for tally in ([10, 11, -1], [10, 3, 3], [20, 10, 10], [1e308, 1e308, 1e308])
        ),
        ({"pane": {"tallies": {"cc": [10, float("nan"), 3]}}}, {}, 422, "not a tally message"),
    ],
)
def test_a_bad_message_is_refused_whole(model, message, changes, settings, status, words):
    stream = Stored(model, **{"window": WINDOW} | settings)
    answer = send(stream, message(0, **changes))
    assert isinstance(answer, Refusal)
    assert (answer.status, words in str(answer), stream.state()["accepted"]) == (status, True, 0)
