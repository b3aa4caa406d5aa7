import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import monitor
from harness import fraud
from harness.commands import assert_same, cli, refusal
from harness.data import START, draw, drifted, write_csv
from harness.processes import write_config
from harness.sessions import Stored
from monitor._model.methods import RECIPES
from monitor._model.model import load_model
from monitor._store.database import path_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def weak():
    return monitor.fit(pd.DataFrame(draw(6000, separation=1.0).table()))


@pytest.mark.long
def test_the_evidence_follows_the_scores_and_the_labels(weak):
    stream = monitor.Stream(weak, 2000, audit=True)
    moved = drifted(2000, seed=2)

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
    unlabelled = monitor.replay(data.records(), model, 2000).windows[-1]
    assert_same(window["intervals"]["blend"], unlabelled["intervals"]["blend"])


def test_only_a_strong_classifiers_lasting_fit_is_evidence(model):
    def evidence(fitted, *parts):
        records = [record for part in parts for record in part.records()]
        return [window["evidence"] for window in monitor.replay(records, fitted, 2000).windows]

    feeble = monitor.fit(pd.DataFrame(draw(6000, separation=0.6).table()))
    assert evidence(feeble, draw(4000, seed=1, separation=0.6)) == ["unchecked"] * 2
    parts = draw(2000, (0.4, 0.6), 1), drifted(2000, seed=2, separation=2.0), draw(4000, seed=3)
    assert evidence(model, *parts) == ["scores", "drifted", "drifted", "scores"]


def oversampled(**options):
    return monitor.fit(pd.DataFrame(draw(6000, (0.5, 0.5), separation=1.0).table()), **options)


USUAL = {"ham": 0.9, "spam": 0.1}


def test_drift_is_measured_from_the_mix_that_fit_was_told(tmp_path):
    moved = drifted(4000, (0.9, 0.1), 2)
    oversampled(output=tmp_path / "m", mix=USUAL)
    told, untold = (
        monitor.replay(moved.records(), fitted, 2000).windows[-1]
        for fitted in (tmp_path / "m", oversampled())
    )
    assert (told["evidence"], told["baseline"]) == ("drifted", pytest.approx(USUAL))
    assert told["estimates"]["blend"]["spam"] == pytest.approx(moved.labels.mean(), abs=0.07)
    assert untold["estimates"]["blend"]["spam"] > moved.labels.mean() + 0.2
    assert_same(told["estimates"]["wmm"], untold["estimates"]["wmm"])


@pytest.mark.parametrize(
    ("mix", "words"),
    [
        ("ham=0.9,eggs=0.1", "no class 'eggs'"),
        ("ham=1", "also 'spam'"),
        ("ham=90,spam=10", "from 0 to 1"),
        ("ham=0.5,spam=0.1", "sum to 0.6"),
        ("0.9", "not a mix"),
    ],
)
def test_a_bad_mix_is_refused(tmp_path, mix, words):
    table = write_csv(tmp_path / "r", draw(200).table())
    assert words in refusal("fit", table, "-o", tmp_path / "m", "--mix", mix)


def test_a_baseline_moves_no_estimate_and_names_the_option_that_does(caplog):
    records = drifted(4000, (0.9, 0.1), 2).records()
    fitted = oversampled()
    plain = monitor.replay(records, fitted, 2000).windows[-1]
    assert "--mix" not in caplog.text
    for baseline in ("learn", USUAL):
        told = monitor.replay(records, fitted, 2000, baseline=baseline).windows[-1]
        assert_same(told["intervals"], plain["intervals"])
    assert "fit --mix ham=0.9,spam=0.1" in caplog.text


@pytest.mark.parametrize("version", [1, 2])
def test_with_an_earlier_model_file_a_baseline_moves_no_estimate_either(version, caplog):
    path = Path(__file__).parents[2] / "fixtures" / f"model-v{version}.model"
    records = drifted(2000, seed=2).records()

    def share(spam):
        mix = {"ham": 1 - spam, "spam": spam}
        (window,) = monitor.replay(records, path, 2000, baseline=mix).windows
        return window["estimates"]["blend"]["spam"]

    assert share(0.02) == share(0.5)
    assert "fit --mix ham=0.98,spam=0.02" in caplog.text


@pytest.mark.parametrize("sampled", [fraud.by_class, fraud.by_score])
@pytest.mark.long
def test_a_stratified_reference_gives_a_rare_share_and_no_page(tmp_path, sampled):
    rng = np.random.default_rng(1)
    sampled(rng).to_csv(tmp_path / "r", index=False)
    (records := fraud.plain(rng, 120_000))[["score"]].to_csv(tmp_path / "s", index=False)
    files = (tmp_path / "r", tmp_path / "s", "--positive", "fraud")
    said = cli("init", *files, "-o", tmp_path / "c.yml").err
    windows = monitor.replay(records, config=tmp_path / "c.yml", window=20_000).windows
    shares = [window["estimates"]["blend"]["fraud"] for window in windows]
    assert np.mean(shares) == pytest.approx((records.label == "fraud").mean(), abs=0.001)
    assert [a for w in windows for a in w["alerts"] if a["kind"] == "shift"] == []
    advice = re.search(r"such as --mix (\S+)\. ", said)
    assert bool(advice) == (sampled is fraud.by_class)
    if advice:
        assert "--mix" not in cli("init", *files, "-o", tmp_path / "d.yml", "--mix", advice[1]).err
        assert load_model(tmp_path / "default.model").mix.min() == pytest.approx(0.003, abs=0.001)


@pytest.mark.parametrize(("labelled", "mix"), [("all", 0.1), ("flagged", 0.5), ("predicted", 0.5)])
def test_init_takes_the_mix_from_the_samples_labels_if_they_are_true_and_random(
    tmp_path, labelled, mix
):
    table = write_csv(tmp_path / "r", draw(3000, (0.5, 0.5)).table())
    data = draw(5000, (0.9, 0.1), 1)
    columns = data.table()
    flagged = data.proba[:, 1] > 0.5
    if labelled == "flagged":
        columns["label"] = np.where(flagged, columns["label"], "").tolist()
    elif labelled == "predicted":
        columns["label"] = np.where(flagged, "spam", "ham").tolist()
    cli("init", table, write_csv(tmp_path / "s", columns), "-o", tmp_path / "c.yml")
    assert load_model(tmp_path / "default.model").mix[1] == pytest.approx(mix, abs=0.02)
    settings = yaml.safe_load((tmp_path / "c.yml").read_text())["streams"]["default"]
    assert settings["alerts"].get("baseline") == (None if labelled == "all" else "learn")


def test_a_refit_keeps_every_label_and_weighs_it(tmp_path, model):
    data = draw(40_000, (0.98, 0.02), seed=2)
    settings = {"window": {"size": 1000}, "audit": True}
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
    assert 0.3 < low < (records.label == "spam").mean() < high < 0.5
    assert (whole["evidence"], [x for x in whole["alerts"] if x["kind"] == "shift"]) == (
        "scores",
        [],
    )


def test_fit_tries_the_methods_on_a_references_own_history(tmp_path):
    days = [draw(600, seed=day, separation=1.0, bias=np.sin(day)) for day in range(10)]
    frame = pd.concat([pd.DataFrame(day.table()) for day in days])
    frame = frame.assign(ts=START + np.arange(len(frame))).sample(frac=1, random_state=0)
    table = repr(monitor.fit(frame)).partition("were off by")[2].split()
    assert [x for x in table if x in RECIPES] in (
        ["blend", "cc", "gpacc"],
        ["blend", "gpacc", "cc"],
    )
    assert "shows no moves over time" in repr(monitor.fit(frame.drop(columns="ts")))
