"""Streams that share their baselines, and the daemons that carry them."""

import msgspec
import numpy as np
import pytest

from harness import topics
from harness.commands import cli
from harness.data import START, draw
from harness.processes import Daemon, free_port, http, until
from harness.sessions import Stored
from monitor._alerts.shared import BaselinesCopy

SETTINGS = {"window": {"size": 4000}, "segment_by": ["region"]}


def traffic(hour, eu=0.2, us=0.2):
    shares = {"eu": eu, "us": us}
    return [
        record
        for i, (region, p) in enumerate(shares.items())
        for record in draw(2000, (1 - p, p), 2 * hour + i + 1).records(
            "proba", region=[region] * 2000, ts=[START + 3600 * hour] * 2000
        )
    ]


def share(giver, taker):
    sent = msgspec.json.encode(giver.session.pipeline.baselines())
    copy = msgspec.json.decode(sent, type=BaselinesCopy)
    return taker.session.change(lambda pipeline: pipeline.take_baselines(copy))


def baselines(stream):
    return {str(x.get("segment")): x["baseline"] for x in stream.state()["windows"]}


def paging(stream):
    return [x["kind"] for x in stream.state()["incidents"]]


@pytest.fixture
def pair(tmp_path, model):
    streams = [Stored(model, tmp_path / name, **SETTINGS) for name in "ab"]
    for stream in streams:
        stream.send(traffic(0) + traffic(1, eu=0.7, us=0.6))
        assert paging(stream) == ["shift"]
    return streams


def test_accepts_that_were_made_apart_are_merged_by_segment(pair):
    a, b = pair
    b.send(traffic(2, eu=0.8, us=0.6))
    a.accept(region="eu")
    b.accept(region="us")
    expected = baselines(a) | {key: x for key, x in baselines(b).items() if "us" in key}
    share(a, b)
    share(b, a)
    assert baselines(a) == baselines(b) == expected


def test_a_later_undo_wins_even_on_a_slow_clock(pair):
    a, b = pair
    reference = baselines(a)
    a.clock.wait(600)
    a.accept()
    share(a, b)
    assert [x["ending"] for x in b.state()["past_incidents"]] == ["accepted"]
    b.reset()
    share(a, b)
    share(b, a)
    assert baselines(a) == baselines(b) == reference


def test_an_empty_replica_that_reads_the_history_again_does_not_page(tmp_path, model, pair):
    a, _ = pair
    a.accept()
    empty = Stored(model, tmp_path / "c", **SETTINGS)
    share(a, empty)
    empty.restart()
    for records in (traffic(0), traffic(1, 0.7, 0.6), traffic(2, 0.7, 0.6)):
        empty.send(records)
        assert paging(empty) == []
    assert baselines(empty) == baselines(a)
    empty.send(traffic(3))
    assert paging(empty) == ["shift"]


@pytest.mark.parametrize("alerts", [{"baseline": "learn"}, {"season": "1d"}])
def test_an_empty_replica_takes_what_was_learnt_and_so_sees_the_same_move(model, alerts):
    old, empty = (Stored(model, alerts=alerts, **SETTINGS) for _ in "ab")
    for day in range(4):
        old.send(traffic(24 * day, 0.4, 0.4))
    share(empty, old)
    share(old, empty)
    for stream in (old, empty):
        stream.send(traffic(96, 0.8, 0.4))
        assert paging(stream) == ["shift"]
    assert baselines(empty) == baselines(old)


def test_an_accepted_anomaly_stays_accepted_on_a_replica(model):
    def faulty(hour):
        return [x | {"proba": [0.5, 0.5]} if i % 2 else x for i, x in enumerate(traffic(hour))]

    a, b, empty = (Stored(model, **SETTINGS) for _ in "abc")
    for stream in (a, b):
        stream.send(traffic(0) + faulty(1))
        assert "anomaly" in paging(stream)
    a.accept(force=True)
    for stream in (b, empty):
        share(a, stream)
        stream.send(faulty(2))
        assert paging(stream) == []


def test_accepting_only_the_anomaly_leaves_a_replica_its_shift(model):
    def faulty(hour):
        records = traffic(hour, eu=0.8, us=0.8)
        return [x if i % 3 else x | {"proba": [0.5, 0.5]} for i, x in enumerate(records)]

    a, b = (Stored(model, **SETTINGS) for _ in "ab")
    for stream in (a, b):
        stream.send(traffic(0) + faulty(1))
        assert paging(stream) == ["anomaly", "shift"]
    a.accept(only_anomaly=True)
    assert [incident.kind for incident in share(a, b).ended] == ["anomaly"]
    b.send(faulty(2))
    assert paging(b) == ["shift"]


def test_several_labels_are_shared_too(labels_model):
    records = topics.reference().to_dict("records")
    a, b = (Stored(labels_model, window={"size": len(records)}) for _ in "ab")
    a.send(records[: len(records) // 2] * 3)
    a.accept()
    share(a, b)
    assert b.state()["baseline"] == a.state()["baseline"]


def test_a_copy_that_does_not_suit_changes_nothing(model, pair):
    a, b = pair
    a.accept()
    assert share(a, Stored(model, window={"size": 4000})).status == 409
    copy = a.session.pipeline.baselines()
    copy.segments[-1].values["baselines.centre"] = np.zeros(3).tobytes()
    assert b.session.change(lambda pipeline: pipeline.take_baselines(copy)).status == 422
    assert paging(b) == ["shift"]


@pytest.mark.long
def test_accept_names_the_replica_that_is_down_which_then_catches_up(tmp_path, model):
    listens = [f"127.0.0.1:{free_port()}" for _ in "ab"]
    (tmp_path / "token").write_text("t" * 16)
    token = {"Authorization": f"Bearer {'t' * 16}"}

    def replica(i):
        (tmp_path / str(i)).mkdir(exist_ok=True)
        return Daemon(
            tmp_path / str(i),
            {"s": {"model": model, **SETTINGS}},
            listen=listens[i],
            replicas=[f"http://{listen}" for listen in listens],
            tokens={"write": {"file": "../token"}},
        )

    with replica(0) as a:
        with replica(1) as b:
            for daemon in (a, b):
                daemon.post(traffic(0, 0.7, 0.6), headers=token)
            assert b.state()["incidents"]
            assert b.get("/v1/streams/s/replica").status_code == 401
            answer = http.put(f"{b.url}/v1/streams/s/replica", content="[", headers=token)
            assert answer.status_code == 422
        # The command on the machine whose daemon is down goes through the other.
        said = cli("accept", b.config).out
        assert f"{b.url} does not have this change, since it could not be reached" in said
        assert a.url not in said
        with replica(1) as b:
            assert (b.state()["incidents"], b.state()["baseline"]) == ([], a.state()["baseline"])
            accepted = b.state()["baseline"]
    assert "could be reached" in cli("accept", a.config, "--undo").out
    with replica(1) as b, replica(0) as a:
        assert a.state()["baseline"] != accepted
        until(lambda: b.state()["baseline"] == a.state()["baseline"])
