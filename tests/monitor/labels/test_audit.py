import numpy as np
import pytest

from harness.commands import assert_same, cli, refusal, replay
from harness.data import draw, jsonl, write_csv, write_jsonl
from harness.processes import Daemon, until
from harness.sessions import Stored

WINDOW = {"size": 2000, "step": 1000}
DRIFTED = draw(12_000, (0.7, 0.3), seed=4, bias=2.5)


def labelled(data, chosen, **columns):
    records = data.records("proba", id=range(len(data.labels)), **columns)
    labels = [
        {"id": i, "label": data.classes[data.labels[i]]} for i in np.flatnonzero(chosen).tolist()
    ]
    return records, labels


def inline(records, labels):
    by_id = {label["id"]: label for label in labels}
    return [record | by_id.get(record["id"], {}) for record in records]


def sample(rate, seed=0, n=12_000):
    return np.random.default_rng(seed).random(n) < rate


@pytest.mark.parametrize("mix", [(0.7, 0.3), (0.5, 0.3, 0.2)])
def test_a_few_labels_repair_a_drift_that_fools_the_other_methods(tmp_path, mix):
    cli("fit", write_csv(tmp_path / "r", draw(3000, mix).table()), "-o", tmp_path / "m")
    data = draw(40_000, mix, seed=4, bias=2.5)
    file = write_csv(tmp_path / "s", data.table())
    windows = replay(file, tmp_path / "m", 2000, "--audit", 0.05).windows
    last = data.classes[-1]
    truth = (data.labels == len(mix) - 1).reshape(20, -1).mean(axis=1)
    error = {
        key: np.abs([w["estimates"][key][last] for w in windows] - truth).mean()
        for key in ("audited", "wmm")
    }
    assert error["audited"] < 0.025 < 0.1 < error["wmm"]
    lower, upper = np.array([w["intervals"]["audited"][last] for w in windows]).T
    assert np.mean((lower <= truth) & (truth <= upper)) >= 0.85
    every = replay(file, tmp_path / "m", 2000, "--audit", 1).windows
    assert_same([w["estimates"]["audited"][last] for w in every], truth.tolist())


def test_labels_give_the_same_estimate_inline_early_late_or_from_a_file(tmp_path, model):
    records, labels = labelled(DRIFTED, sample(0.05))
    streams = [Stored(model, window=WINDOW, audit=True) for _ in range(3)]
    streams[0].send(inline(records, labels))
    streams[1].send(labels, kind="labels")
    for stream in streams[1:]:
        stream.send(records)
    assert "audited" not in streams[2].window()["estimates"]
    streams[2].send(labels, kind="labels")
    options = ["--step", 1000, "--labels", write_jsonl(tmp_path / "l", labels)]
    replayed = replay(write_jsonl(tmp_path / "s", records), model, 2000, *options).windows[-1]
    for stream in streams:
        assert_same(stream.window()["intervals"], replayed["intervals"])
    assert "audited" in replayed["intervals"]


def test_every_label_has_a_counted_outcome(model):
    stream = Stored(model, audit={"retention": "1h", "min_labels": 2})

    def outcomes(*pairs):
        return stream.send([{"id": i, "label": c} for i, c in pairs], kind="labels").outcomes

    assert outcomes((0, "ham"), ("never", "ham")) == {"waiting": 2}
    stream.send([{"pred": "ham", "id": i} for i in range(100)])
    assert outcomes(*((str(i), "spam") for i in range(1, 99))) == {"joined": 98}
    assert stream.window()["estimates"]["audited"]["spam"] > 0.95
    assert outcomes((1, "spam"), (2, "eggs"), (None, "ham")) == {"repeated": 1, "rejected": 2}
    assert outcomes(*((i, "ham") for i in range(1, 99))) == {"corrected": 98}
    assert stream.window()["estimates"]["audited"]["spam"] < 0.01
    stream.clock.wait(7200)
    stream.send([{"pred": "ham", "id": "new"}])
    assert outcomes((99, "ham")) == {"expired": 1}
    assert (stream.state()["labels"]["unknown"], stream.state()["labels"]["joined"]) == (1, 99)


def test_the_join_store_is_bounded_and_off_by_default(tmp_path, model):
    sizes = []
    for audit in ({"max_records": 1000}, False):
        stream = Stored(model, path := tmp_path / str(len(sizes)), window=WINDOW, audit=audit)
        for part in range(20):
            stream.send([{"pred": "ham", "id": f"{part}/{i}"} for i in range(2000)])
        answer = stream.send([{"id": "19/1999", "label": "ham"}], kind="labels")
        assert answer.outcomes == {"joined": 1} if audit else answer.status == 409
        stream.session.close()
        sizes.append(path.stat().st_size)
    assert sizes[1] + 30_000 < sizes[0] < 1_000_000


def test_the_interval_widens_as_the_labels_age(model):
    stream = Stored(model, window=WINDOW, audit=True)
    widths = []
    stream.send(inline(*labelled(DRIFTED, sample(0.1))))
    for _ in range(4):
        widths.append(np.ptp(stream.window()["intervals"]["audited"]["spam"]))
        stream.send(DRIFTED.records()[-2000:])
    assert widths == sorted(set(widths))


def test_a_review_of_flagged_records_is_warned_of_unless_its_chances_are_given(model, caplog):
    chances = np.where(DRIFTED.proba[:, 1] > 0.9, 0.4, 0.05)
    chosen = sample(chances)
    for columns, biased in (({"audit_probability": chances.tolist()}, False), ({}, True)):
        stream = Stored(model, window=WINDOW, audit=True)
        stream.send(inline(*labelled(DRIFTED, chosen, **columns)))
        assert stream.snapshot().results.audit_biased == biased
        assert ("not a random sample" in caplog.text) == biased
        error = stream.window()["estimates"]["audited"]["spam"] - DRIFTED.labels[-2000:].mean()
        assert biased or abs(error) < 0.04


def test_audited_alerts_follow_the_truth_and_not_the_scores(model):
    scores_moved = draw(12_000, seed=4, bias=2.5)
    both = draw(12_000, (0.5, 0.5), seed=4, bias=-2.5)
    for data, method, fires in (
        (scores_moved, "wmm", True),
        (scores_moved, "audited", False),
        (both, "audited", True),
    ):
        stream = Stored(model, window=WINDOW, audit=True, alerts={"method": method})
        stream.send(inline(*labelled(data, sample(0.1))))
        assert (("spam", "up") in stream.firing()) == fires


def test_a_rare_class_that_no_label_shows_keeps_an_interval(model):
    data = draw(12_000, (0.999, 0.001), seed=1)
    stream = Stored(model, window=WINDOW, audit=True)
    stream.send(inline(*labelled(data, sample(0.02) & (data.labels == 0))))
    lower, upper = stream.window()["intervals"]["audited"]["spam"]
    assert lower <= 0.001 < upper < 0.1


@pytest.mark.long
def test_a_refit_on_the_labels_ends_a_misfit(tmp_path, model):
    records, labels = labelled(DRIFTED, sample(0.2))
    audit = {"source": {"type": "file", "path": "labels.csv"}, "fields": {"label": "verdict"}}
    streams = {"s": {"model": model, "window": WINDOW, "audit": audit}}
    with Daemon(tmp_path, streams, state_dir="state") as daemon:
        assert "no labelled records" in refusal("refit", daemon.config, "-o", tmp_path / "new")
        daemon.post(records)
        assert daemon.value("alert", kind="misfit") == 1
        first = jsonl(labels[:100]).replace('"label"', '"verdict"')
        assert daemon.post(first, route="labels").json()["outcomes"] == {"joined": 100}
        rest = {
            "id": [x["id"] for x in labels[100:]],
            "verdict": [x["label"] for x in labels[100:]],
        }
        write_csv(tmp_path / "labels.csv", rest)
        until(lambda: daemon.value("labels_total", outcome="joined") == len(labels))
        assert daemon.value("audit_gap_ratio", method="wmm", class_="spam") > 0.1
        cli("refit", daemon.config, "-o", tmp_path / "new")
    fresh = draw(4000, (0.4, 0.6), seed=8, bias=2.5)
    (window,) = replay(write_jsonl(tmp_path / "s", fresh.records()), tmp_path / "new", 4000).windows
    assert window["misfit"] < 1
    assert window["estimates"]["wmm"]["spam"] == pytest.approx(fresh.labels.mean(), abs=0.03)


def test_segments_with_other_scores_need_their_own_references(tmp_path):
    def mixed(mixes, n, seed):
        parts = [draw(n, mixes[0], seed, bias=-2.5), draw(n, mixes[1], seed + 1, bias=2.5)]
        pairs = zip(
            *(p.records("proba", "label", shop=[s] * n) for p, s in zip(parts, "ab", strict=True)),
            strict=True,
        )
        return [record for pair in pairs for record in pair], [p.labels.mean() for p in parts]

    few = draw(12, seed=3).records("proba", "label", shop=["small"] * 12)
    reference = write_jsonl(tmp_path / "r", mixed([(0.8, 0.2), (0.6, 0.4)], 3000, 0)[0] + few)
    records, truth = mixed([(0.5, 0.5), (0.6, 0.4)], 3000, 7)
    found = {}
    for name, options in (("own", ["--segment-by", "shop"]), ("pooled", [])):
        cli("fit", reference, "-o", tmp_path / name, "--classes", "ham,spam", *options)
        stream = Stored(tmp_path / name, window={"size": 6012}, segment_by=["shop"])
        stream.send(records + few)
        found[name] = stream.state()["windows"][1:]
    for i in range(2):
        own, pooled = (found[name][i]["estimates"]["wmm"]["spam"] for name in ("own", "pooled"))
        assert abs(own - truth[i]) < 0.03 < 0.1 < abs(pooled - truth[i])
    assert [w["own_reference"] for w in found["own"]] == [True, True, False]
    assert [w["baseline"]["spam"] for w in found["own"]] == pytest.approx([0.2, 0.4, 0.3], abs=0.02)
    assert [any(a["kind"] == "shift" for a in w["alerts"]) for w in found["own"][:2]] == [
        True,
        False,
    ]
