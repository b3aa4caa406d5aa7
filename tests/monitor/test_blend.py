import numpy as np
import pandas as pd
import pytest
import yaml

import monitor
from benchmarks import fraud
from monitor._model.model import load_model
from monitor._store.database import path_of
from tests.support.commands import cli
from tests.support.data import START, draw, drifted
from tests.support.processes import write_config
from tests.support.sessions import Stored

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def weak():
    return monitor.fit(pd.DataFrame(draw(6000, separation=1.0).table()))


def test_the_evidence_follows_the_scores_and_the_labels(weak):
    stream, moved = monitor.Stream(weak, 2000, audit=True), drifted(2000, seed=2)

    def last(data, *fields):
        window = stream.feed(data.records(*fields))[-1]
        error = window["estimates"]["blend"]["spam"] - data.labels.mean()
        return window["evidence"], abs(error), np.ptp(window["intervals"]["blend"]["spam"])

    assert last(draw(2000, seed=1, separation=1.0))[0] == "scores"
    evidence, error, unlabelled = last(moved)
    assert (evidence, error < 0.06) == ("drifted", True)
    assert last(moved, "proba", "label") == ("labels", pytest.approx(0), pytest.approx(0))
    later = [last(moved) for _ in range(150)]
    assert [evidence for evidence, *_ in later[8:12]] == ["labels"] * 2 + ["drifted"] * 2
    widths = np.array([width for *_, width in later])
    assert widths[0] < unlabelled
    assert np.abs(np.diff(widths)).max() < 0.06
    assert widths[-1] == pytest.approx(unlabelled, rel=0.2)


def test_labels_of_flagged_records_alone_do_not_reach_the_headline(model):
    data = draw(8000, seed=3)
    labels = np.where(data.proba[:, 1] > 0.5, np.array(data.classes)[data.labels], None).tolist()
    window = monitor.replay(data.records("proba", label=labels), model, 2000, audit=True).windows[
        -1
    ]
    assert window["evidence"] == "scores"
    assert window["estimates"]["blend"] == window["estimates"]["wmm"]


def test_drift_is_measured_from_the_mix_that_the_stream_had_and_not_the_references():
    by_class = monitor.fit(pd.DataFrame(draw(6000, (0.5, 0.5), separation=1.0).table()))
    calm, moved = draw(60_000, (0.9, 0.1), 1, 1.0), drifted(4000, (0.9, 0.1), 2)
    seen = monitor.replay(calm.records() + moved.records(), by_class, 2000, baseline="learn")
    told = monitor.replay(moved.records(), by_class, 2000, baseline={"ham": 0.9, "spam": 0.1})
    for result in (seen, told):
        assert result.windows[-1]["evidence"] == "drifted"
        share = result.windows[-1]["estimates"]["blend"]["spam"]
        assert share == pytest.approx(moved.labels.mean(), abs=0.04)


@pytest.mark.parametrize("sampled", [fraud.by_class, fraud.by_score])
def test_a_stratified_reference_gives_a_rare_share_and_a_fitting_baseline(tmp_path, sampled):
    rng = np.random.default_rng(1)
    sampled(rng).to_csv(tmp_path / "r", index=False)
    (records := fraud.plain(rng, 120_000))[["score"]].to_csv(tmp_path / "s", index=False)
    cli("init", tmp_path / "r", tmp_path / "s", "-o", tmp_path / "c.yml", "--positive", "fraud")
    (window,) = monitor.replay(records, config=tmp_path / "c.yml", window="all").windows
    truth = (records.label == "fraud").mean()
    assert window["estimates"]["blend"]["fraud"] == pytest.approx(truth, abs=0.001)
    assert window["baseline"]["fraud"] == pytest.approx(0.003, abs=0.001)
    settings = yaml.safe_load((tmp_path / "c.yml").read_text())["streams"]["default"]
    assert ("baseline" in settings["alerts"]) == (sampled is fraud.by_class)


def test_a_refit_keeps_every_label_and_weighs_it(tmp_path, model):
    data, settings = draw(40_000, (0.98, 0.02), seed=2), {"window": {"size": 1000}, "audit": True}
    chance = np.where(data.proba[:, 1] > 0.5, 1, 0.02)
    kept = np.random.default_rng(0).random(len(chance)) < chance
    records = data.records("proba", "label", audit_probability=chance.tolist())
    (tmp_path / "state").mkdir()
    stream = Stored(model, path_of(tmp_path / "state", "s"), **settings)
    stream.send([records[i] for i in np.flatnonzero(kept)])
    config = write_config(tmp_path, {"s": settings | {"model": model}}, state_dir="state")
    cli("refit", config, "-o", tmp_path / "m")
    refitted = load_model(tmp_path / "m")
    assert refitted.counts[1] == data.labels[kept].sum()
    assert refitted.mix[1] == pytest.approx(0.02, abs=0.005)


def test_the_whole_stream_is_the_sum_of_segments_that_have_their_own_references():
    def shop(name, n, seed, bias):
        return pd.DataFrame(draw(n, (0.6, 0.4), seed, bias=bias).table(shop=[name] * n))

    model = monitor.fit(
        pd.concat([shop("a", 4000, 0, -2.5), shop("b", 4000, 1, 2.5)]), segment_by="shop"
    )
    records = pd.concat([shop("a", 9000, 2, -2.5), shop("b", 1000, 3, 2.5)])
    whole, a, b = monitor.replay(records, model, 10_000, segment_by="shop").windows
    shares = [w["estimates"]["blend"]["spam"] for w in (whole, a, b)]
    assert shares[0] == pytest.approx(0.9 * shares[1] + 0.1 * shares[2])
    low, high = whole["intervals"]["blend"]["spam"]
    assert 0.35 < low < (records.label == "spam").mean() < high < 0.45
    assert (whole["evidence"], [x for x in whole["alerts"] if x["kind"] == "shift"]) == (
        "scores",
        [],
    )


def test_fit_tries_the_methods_on_a_references_own_history(tmp_path):
    days = [draw(600, seed=day, separation=1.0, bias=np.sin(day)) for day in range(10)]
    frame = pd.concat([pd.DataFrame(day.table()) for day in days])
    frame = frame.assign(ts=START + np.arange(len(frame))).sample(frac=1, random_state=0)
    table = repr(monitor.fit(frame)).partition("were off by")[2].split()
    assert table.index("blend") < min(table.index("pcc"), table.index("wmm"))
    assert "shows no moves over time" in repr(monitor.fit(frame.drop(columns="ts")))
