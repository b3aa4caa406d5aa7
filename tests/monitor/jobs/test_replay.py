import subprocess
import sys

import numpy as np
import pytest
import yaml

import monitor
from harness.commands import cli, refusal, replay
from harness.data import START, draw, jsonl, write_csv, write_jsonl
from harness.processes import write_config
from monitor._model.methods import RECIPES

RECORDS = draw(250).records()


def test_the_output_has_the_documented_shape(tmp_path, model):
    records = [{"pred": "ham"}] * 15 + [{"pred": "spam"}] * 10
    first, last = replay(write_jsonl(tmp_path / "s", records), model, 20).windows
    expected = {"stream": "default", "segment": {}, "start": 0, "end": 20, "records": 20}
    assert first.items() >= expected.items()
    assert first["estimates"]["cc"] == {"ham": 0.75, "spam": 0.25}
    assert "partial" not in first
    assert (last["start"], last["end"], last["partial"]) == (20, 25, True)


def test_a_config_standard_input_and_options_agree(tmp_path, model):
    source = write_jsonl(tmp_path / "s", RECORDS)
    streams = {n: {"model": model, "window": {"size": 100, "step": 50}} for n in ("a", "default")}
    config = write_config(tmp_path, streams)
    expected = replay(source, model, 100, "--step", 50).out
    arguments = ["--config", config, "--stream", "default", "--output", "jsonl"]
    assert cli("replay", source, *arguments).out == expected
    assert cli("replay", "-", *arguments, stdin=jsonl(RECORDS)).out == expected
    assert "--stream" in refusal("replay", source, "--config", config)


def test_the_table_has_a_row_for_each_window_and_class(tmp_path, model):
    source = write_jsonl(tmp_path / "s", [{"pred": "ham"}] * 15 + [{"pred": "spam"}] * 5)
    header, ham, spam = cli("replay", source, "--model", model, "--window", 20).out.splitlines()
    usual = ["end", "records", "class", "estimate", "interval", "naive", "textbook", "alerts"]
    assert header.split() == usual
    (window,) = replay(source, model, 20).windows
    blend, textbook = (f"{window['estimates'][key]['spam']:.1%}" for key in ("blend", "gacc"))
    assert ham.split()[:3] == ["20", "20", "ham"]
    assert [*spam.split()[:2], *spam.split()[5:7]] == ["spam", blend, "25.0%", textbook]
    every = cli("replay", source, "--model", model, "--window", 20, "--all-methods").out
    assert {"cc", "pcc", "gacc", "gpacc", "wmm", "blend"} < set(every.split())


def test_without_a_window_the_whole_file_gets_one_estimate(tmp_path, model):
    source = write_jsonl(tmp_path / "s", RECORDS)
    run = cli("replay", source, "--model", model, "--output=jsonl")
    assert run.windows[0]["estimates"] == replay(source, model, "all").windows[0]["estimates"]
    assert [window["records"] for window in run.windows] == [len(RECORDS)]
    assert "page" not in run.err.replace(str(tmp_path), "")


def test_drift_is_told_once_and_only_if_there_is_any(tmp_path, model):
    for bias, times in ((0, 0), (2, 1)):
        source = write_jsonl(tmp_path / "s", draw(6000, seed=3, bias=bias).records("proba"))
        run = cli("replay", source, "--model", model, "--window", 2000)
        assert run.err.count("warning: the scores have drifted") == times


def test_init_gives_a_slow_stream_a_window_that_it_can_fill(tmp_path):
    reference = write_csv(tmp_path / "reference.csv", draw(3000).table())
    for seconds, size in ((1, 10_000), (3600, 1000)):
        times = (START + seconds * np.arange(500)).tolist()
        sample = write_jsonl(tmp_path / "s", draw(500).records("proba", ts=times))
        cli("init", reference, sample, "-o", config := tmp_path / f"{size}.yml")
        assert yaml.safe_load(config.read_text())["streams"]["default"]["window"]["size"] == size


def test_one_class_throughout_is_suspect_only_if_the_reference_had_others(tmp_path, model):
    scores = np.random.default_rng(0).uniform(0, 0.4, 2000)
    rows = [
        {"score": x, "label": "spam" if i % 10 < 10 * x else "ham"} for i, x in enumerate(scores)
    ]
    monitor.fit(rows, tmp_path / "timid", positive="spam")
    source = write_jsonl(tmp_path / "s", [{"proba": [1 - x, x]} for x in scores.tolist()])
    assert "every record is read as 'ham'" in cli("replay", source, "--model", model).err
    assert "warning" not in cli("replay", source, "--model", tmp_path / "timid").err


def test_labels_in_a_stream_change_nothing(tmp_path, model):
    labelled = [record | {"label": "eggs"} for record in RECORDS]
    plain, other = (write_jsonl(tmp_path / n, r) for n, r in [("a", RECORDS), ("b", labelled)])
    assert replay(other, model, 100).out == replay(plain, model, 100).out


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--window", "100", "--step", "30"], "multiple of step"),
        (["--window", "1h", "--step", "30"], "both be records or durations"),
        (["--window", "soon"], "--window: 'soon' is neither"),
        (["--window", "1h"], "need a ts column"),
        (["--window", "10", "--tolerance", "5"], "--tolerance"),
        (["--window", "10", "--segment-by", "lable"], "Did you mean 'label'?"),
        (["--window", "10", "--methods", "gac"], "Did you mean 'gacc'?"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, model, options, expected):
    source = write_csv(tmp_path / "s.csv", draw(20).table())
    assert expected in refusal("replay", source, "--model", model, *options)


def test_a_mistake_ends_the_process_with_a_message_and_no_traceback(model):
    arguments = ["replay", "absent.csv", "--model", model, "--window", "10"]
    done = subprocess.run([sys.executable, "-m", "monitor", *arguments], capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr == b"error: absent.csv cannot be read: No such file or directory\n"


@pytest.mark.parametrize("key", sorted(RECIPES.keys() - {"pwk", "audited"}))
def test_every_streaming_method_can_be_chosen_and_equals_the_library(
    tmp_path, model, reference, key
):
    window = replay(write_jsonl(tmp_path / "s", RECORDS), model, 250, "--methods", key).windows[0]
    shares = RECIPES[key].quantifier().aggregate(draw(250).proba, reference.proba, reference.labels)
    assert (list(window["estimates"]), window["primary"]) == ([key], key)
    assert window["estimates"][key]["spam"] == pytest.approx(shares[1], abs=1e-9)


def test_the_confidence_sets_the_width_of_the_intervals(tmp_path, model):
    source = write_jsonl(tmp_path / "s", RECORDS)
    (a, b), (c, d) = (
        replay(source, model, 250, "--confidence", level).windows[0]["intervals"]["gacc"]["spam"]
        for level in (0.6827, 0.9545)
    )
    assert (d - c) / (b - a) == pytest.approx(2, rel=0.02)
