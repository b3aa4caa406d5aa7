"""What makes wide streams cheap must change no result."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

import monitor
from harness.commands import assert_same, cli, replay
from harness.data import START, draw, write_jsonl
from harness.processes import Daemon, write_config
from mlquantify._definite import inverse, solved

ODD = 'a "b"\\\n{c}'


def minute(at, n, regions, mix=(0.8, 0.2)):
    names = np.resize(regions, n).tolist()
    return draw(n, mix, seed=at).records("proba", ts=[START + 60 * at] * n, region=names)


def test_a_segment_that_stood_still_gives_what_solving_it_again_would(model):
    records = minute(0, 900, ["a", "b", "c"]) + minute(1, 200, ["a"]) + minute(2, 200, ["c"])
    stream = monitor.Stream(model, "10m", step="1m", segment_by="region")
    windows = [
        w for part in (records[:901], records[901:1101], records[1101:]) for w in stream.feed(part)
    ]
    latest = (windows + stream.finish())[-3:]
    at_once = monitor.replay(records, model, "all", segment_by="region").windows[1:]
    for stepped, whole in zip(latest, at_once, strict=True):
        assert stepped["segment"] == whole["segment"]
        for part in ("estimates", "intervals"):
            assert_same(
                *({key: w[part][key] for key in ("wmm", "gpacc")} for w in (stepped, whole))
            )


def test_the_daemon_and_replay_agree_across_a_pause(tmp_path, model):
    before = minute(0, 6000, ["a", "b"]) + minute(40, 3000, ["a"], (0.2, 0.8))
    records = before + minute(130, 2000, ["b"], (0.5, 0.5)) + minute(131, 1, ["b"])
    options = ("--step", "1m", "--segment-by", "region")
    windows = replay(write_jsonl(tmp_path / "r.jsonl", records), model, "100m", *options).windows
    stream = {"model": model, "window": {"size": "100m", "step": "1m"}, "segment_by": ["region"]}
    with Daemon(tmp_path, {"default": stream}) as daemon:
        daemon.post(before), daemon.post(records[len(before) :])
        live = daemon.state()["windows"]
    assert len({w["end"] for w in windows}) == 132
    assert live[0]["alerts"]
    assert_same(live, [w for w in windows if w["end"] == live[0]["end"]])


def test_segments_export_what_was_chosen_and_follow_each_window(tmp_path, model):
    stream = {"model": model, "window": {"size": 1000}, "segment_by": ["region"]}
    few = stream | {"segment_metrics": {"methods": ["blend"], "classes": ["spam"]}}
    with Daemon(tmp_path, {"all": stream, "few": few}) as daemon:
        for at in range(2):
            for name in ("all", "few"):
                daemon.post(minute(at, 1000, ["eu", ODD]), name)
            wanted = {
                w["segment"]["region"]: w["estimates"]["blend"]["spam"]
                for w in daemon.state("few")["windows"][1:]
            }
            found = daemon.samples("segment_estimate_ratio", stream="few")
            assert {s.labels["region"]: s.value for s in found} == wanted
            assert (len(found), wanted.keys()) == (2, {"eu", ODD})
        whole = daemon.samples("estimate_ratio", stream="few")
        assert len(daemon.samples("segment_estimate_ratio", stream="all")) == 2 * len(whole) > 8
        assert daemon.value("behind", stream="few") == 0
        text = daemon.get(
            "/metrics", headers={"Accept": "application/openmetrics-text; version=1.0.0"}
        ).text
    assert "prevalence_segment_lower_ratio" in {
        f.name for f in text_string_to_metric_families(text)
    }


def test_check_gives_the_cost_and_warns_of_a_config_that_cannot_keep_up(tmp_path, model):
    small = {"model": model, "window": {"size": "1h", "step": "1m"}}
    result = cli("check", write_config(tmp_path, {"s": small}))
    assert "of memory" in result.out
    assert "keep up" not in result.out + result.err
    huge = small | {
        "window": {"size": "1d", "step": "1s"},
        "segment_by": ["r"],
        "max_segments": 10_000,
    }
    result = cli("check", write_config(tmp_path, {"s": huge}))
    assert "more than this machine has" in result.err
    assert "segment_metrics" in result.err


def test_one_record_with_features_makes_no_room_for_them_in_all_others():
    reference = draw(60)
    reference.features = np.random.default_rng(0).random((60, 1000))
    stream = monitor.Stream(
        monitor.fit(pd.DataFrame(reference.table(True)), classes=["ham", "spam"]), 10_000
    )
    records = draw(50_000).records()
    records[0]["features"] = [0.5] * 1000
    tracemalloc.start()
    stream.feed(records)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert stream.accepted == 50_000
    assert peak < 8 * 1000 * 50_000 / 3


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize("shift", [1, -5])
def test_stacks_are_inverted_whether_or_not_they_are_definite(size, shift):
    roots = np.random.default_rng(0).normal(size=(4, size, size))
    matrices = roots @ roots.mT + shift * np.eye(size)
    assert np.allclose(inverse(matrices), np.linalg.inv(matrices))
    assert np.allclose(solved(matrices, roots), np.linalg.solve(matrices, roots))
