"""The review queue, from the choice of records to a revised period."""

import io
import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import monitor
from harness.commands import assert_same, cli, replay
from harness.data import START, draw, write_jsonl
from harness.processes import Daemon, free_port, http, write_config
from harness.sessions import Stored
from monitor._model.model import load_model

DAY = 86_400
REVIEW = {"review": {"budget": 200, "per": "1d"}}


def traffic(volumes, share=0.2, seed=1):
    """Each volume is a day's records. It also gives their labels, by id."""
    ts = np.concatenate([START + DAY * (d + np.arange(n) / n) for d, n in enumerate(volumes)])
    data = draw(len(ts), (1 - share, share), seed, separation=2.0)
    ids = [f"r{i}" for i in range(len(ts))]
    truth = dict(zip(ids, (data.classes[c] for c in data.labels), strict=True))
    return data.records("proba", ts=ts.tolist(), id=ids), truth


def queue(stream, **options):
    return stream.review(**options)


def test_the_sample_depends_on_neither_batches_nor_restarts(tmp_path, model):
    records, _ = traffic([3000] * 3)
    whole, cut = (
        Stored(model, path, window={"size": "6h"}, audit=REVIEW) for path in (None, tmp_path / "s")
    )
    whole.send(records)
    for at in range(0, len(records), 1237):
        cut.send(records[at : at + 1237])
        cut.restart()
    assert_same(queue(cut), queue(whole))
    assert queue(cut, limit=5) == queue(cut)[:5]
    assert 500 < len(queue(cut)) < 700


def test_the_budget_holds_when_the_volume_changes(model):
    stream = monitor.Stream(model, "1d", **REVIEW)
    stream.feed(traffic([2000, 2000, 20_000, 20_000, 20_000, 100, 100, 100])[0])
    days = Counter(record["ts"][:10] for record in stream.review())
    *busy, _, _, quiet = (days[day] for day in sorted(days))
    assert all(140 < n < 300 for n in busy), busy
    assert quiet == 100


@pytest.mark.parametrize("done", [1, 0.4])
@pytest.mark.long
def test_a_rare_class_is_favoured_and_stopping_early_causes_no_bias(tmp_path, done):
    model = monitor.fit(pd.DataFrame(draw(8000, (0.98, 0.02), separation=2).table()))
    errors = []
    covered = []
    for seed in range(1, 25):
        records, truth = traffic([3000] * 3, 0.02, seed)
        stream = monitor.Stream(model, "12h", periods="month", **REVIEW)
        stream.feed(records)
        chosen = stream.review()
        assert min(record["audit_probability"] for record in chosen) > 0.15 * 200 / 3000 / 2
        labels = [
            {"id": r["id"], "label": truth[r["id"]]} for r in chosen[: int(done * len(chosen))]
        ]
        assert sum(label["label"] == "spam" for label in labels) > 2 * 0.02 * len(labels)
        stream.label(labels)
        (month,) = stream.periods()
        share = np.mean([x == "spam" for x in truth.values()])
        assert (month["evidence"], month["labels"], month["chosen"]) == (
            "labels",
            len(labels),
            len(chosen),
        )
        lower, upper = month["intervals"]["blend"]["spam"]
        errors.append(month["estimates"]["blend"]["spam"] - share)
        covered.append(lower <= share <= upper)
    assert abs(np.mean(errors)) < 0.002
    assert sum(covered) >= 21


def test_only_chosen_records_wait_unless_max_records_is_set(tmp_path, model):
    records, truth = traffic([20_000])
    sizes = []
    for extra, outcome in (({}, "waiting"), ({"max_records": 50_000}, "joined")):
        stream = Stored(
            model, path := tmp_path / outcome, window={"size": "6h"}, audit=REVIEW | extra
        )
        stream.send(records)
        other = min(truth.keys() - {record["id"] for record in queue(stream)})
        assert stream.send([{"id": other, "label": "ham"}], kind="labels").outcomes == {outcome: 1}
        stream.session.close()
        sizes.append(path.stat().st_size)
    assert 3 * sizes[0] < sizes[1]


def test_records_that_are_never_labelled_are_counted(model):
    stream = Stored(model, window={"size": "6h"}, audit=REVIEW)
    stream.send(traffic([1000])[0])
    first, *rest = queue(stream)
    stream.send([{"id": first["id"], "label": "ham"}], kind="labels")
    stream.clock.wait(8 * DAY)
    assert queue(stream) == []
    assert stream.state()["review"] == {
        "chosen": 1 + len(rest),
        "labelled": 1,
        "unlabelled": len(rest),
        "backlog": 0,
    }
    assert stream.send([{"id": rest[0]["id"], "label": "ham"}], kind="labels").outcomes == {
        "expired": 1
    }


def test_a_waiting_label_outlasts_a_late_record_and_reaches_the_other_segment(model):
    settings = {"segment_by": ["shop"], "max_segments": 1, "audit": True}
    stream = Stored(model, window={"size": "1h"}, **settings)
    stream.send([{"pred": "ham", "ts": START + 3600, "shop": shop, "id": shop} for shop in "ab"])
    stream.send([{"id": "x", "label": "ham"}], kind="labels")
    stream.send([{"pred": "ham", "ts": START, "shop": "a", "id": "x"}])
    assert stream.state()["labels"].get("joined", 0) == 0
    stream.send(
        [
            {"pred": "ham", "ts": START + t, "shop": "a", "id": id_}
            for t, id_ in ((3601, "x"), (7200, "y"))
        ]
    )
    stream.send([{"id": "b", "label": "spam"}], kind="labels")
    labels = {
        w["segment"].get("shop"): w["method_records"]["audited"] for w in stream.state()["windows"]
    }
    assert labels == {None: 2, "a": 1, "__other__": 1}


def test_check_foretells_what_a_budget_buys(tmp_path, model):
    stream = {"model": model, "window": {"size": "1d"}, "audit": REVIEW, "periods": ["week"]}
    config = write_config(tmp_path, {"s": stream})
    told = re.search(
        r"±([\d.]+) points for a week; ±0.5 needs a budget of ([\d,]+)",
        cli("check", config, "--precision", 0.005).out,
    )
    assert int(told[2].replace(",", "")) == pytest.approx(
        200 * (float(told[1]) / 0.5) ** 2, rel=0.02
    )
    records, truth = traffic([5000] * 12)
    file = write_jsonl(tmp_path / "log", [r | {"label": truth[r["id"]]} for r in records])
    week = replay(
        file, model, "1d", "--review", 200, "--label-delay", 2, "--period", "week"
    ).windows[1]
    assert 100 * np.ptp(week["intervals"]["blend"]["spam"]) / 2 == pytest.approx(
        float(told[1]), rel=0.3
    )


@pytest.mark.long
def test_the_whole_loop_outlasts_a_kill(tmp_path, model):
    records, truth = traffic([4000] * 3, share=0.3)
    shutil.copy(model, tmp_path / "m")
    streams = {"s": {"model": "m", "window": {"size": "6h"}, "audit": REVIEW, "periods": ["day"]}}
    settings = {"state_dir": "state", "listen": f"127.0.0.1:{free_port()}", "reload_route": True}

    def first_day():
        return daemon.get("/v1/streams/s/periods").json()["periods"][0]

    with Daemon(tmp_path, streams, **settings) as daemon:
        daemon.post(records)
        chosen = daemon.get("/v1/streams/s/review").json()["records"]
        before = first_day()
        assert (before["open"], before["labels"], before["evidence"]) == (False, 0, "scores")
    with Daemon(tmp_path, streams, **settings) as daemon:
        sheet = pd.read_csv(io.StringIO(cli("review", daemon.config).out))
        blank = daemon.post(sheet.to_csv(index=False), route="labels").json()
        assert (blank["rejected"], blank["outcomes"]) == (0, {})
        assert list(sheet.id) == [record["id"] for record in chosen]
        answer = daemon.post(
            sheet.assign(label=sheet.id.map(truth)).to_csv(index=False), route="labels"
        )
        assert answer.json()["outcomes"] == {"joined": len(chosen)}
        after = first_day()
        assert (after["labels"], after["evidence"]) == (before["chosen"], "labels")
        lower, upper = after["intervals"]["blend"]["spam"]
        assert lower < np.mean([x == "spam" for x in truth.values()][:4000]) < upper
        assert daemon.value("review_backlog_records") == 0
        assert daemon.value("period_records", period="day") == 4000
        assert daemon.get("/v1/streams/s/periods?format=csv").text.count("\n") == 1 + 3 * 7 * 2

        cli("refit", daemon.config, "-o", tmp_path / "m")
        assert load_model(tmp_path / "m").mix[1] == pytest.approx(0.3, abs=0.05)
        assert http.post(f"{daemon.url}/-/reload").status_code == 200
        assert_same(first_day(), after)
        assert daemon.state()["windows"][0]["records"] == 1000
