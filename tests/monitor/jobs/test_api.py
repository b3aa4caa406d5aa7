import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from typer.main import get_command

import monitor
from harness.commands import assert_same, cli, replay
from harness.data import START, draw, jsonl, write_csv, write_jsonl
from harness.processes import write_config
from harness.sessions import Stored
from monitor._cli import app
from monitor._config.stream import AlertsConfig, StreamConfig, WindowConfig

N = 3000
TIMES = (START + np.arange(N) // 10).tolist()
REGIONS = ["eu", "us", "us"] * (N // 3)
DATA = draw(N, (0.5, 0.5), seed=3)
FRAME = pd.DataFrame(DATA.table(ts=TIMES, region=REGIONS))
RECORDS = DATA.records("proba", "label", ts=TIMES, region=REGIONS)


@pytest.mark.parametrize("window", [{"size": 600, "step": 200}, {"size": "60s", "step": "20s"}])
@settings(max_examples=8)
@given(cuts=st.sets(st.integers(1, N - 1), max_size=6))
@pytest.mark.long
def test_the_api_replay_and_the_daemon_agree_for_any_cut(tmp_path, model, window, cuts):
    options = {"window": window, "segment_by": ["region"], "audit": True}
    config = write_config(tmp_path, {"default": options | {"model": model}})
    source = write_jsonl(tmp_path / "s", RECORDS)
    expected = cli("replay", source, "--config", config, "--output=jsonl").windows
    stream = monitor.Stream(model, **options)
    daemon = Stored(model, **options)
    found = []
    for a, b in zip([0, *sorted(cuts)], [*sorted(cuts), N], strict=True):
        found += json.loads(json.dumps(stream.feed(FRAME[a:b])))
        daemon.send(RECORDS[a:b])
        assert_same([w | {"stream": "default"} for w in daemon.state()["windows"]], found[-3:])
    assert_same(json.loads(json.dumps(found + stream.finish())), expected)
    assert any(window["alerts"] for window in expected)


def test_a_path_a_frame_a_table_and_dicts_give_one_result(tmp_path, reference):
    path = write_csv(tmp_path / "r.csv", table := reference.table())
    models = [monitor.fit(x) for x in (path, pd.DataFrame(table), pa.table(table))]
    models[1].save(tmp_path / "m")
    expected = replay(source := write_jsonl(tmp_path / "s", RECORDS), tmp_path / "m", 1000).windows
    inputs = (source, FRAME[FRAME.columns[::-1]], pa.Table.from_pandas(FRAME), RECORDS)
    for records, model in zip(inputs, [*models, tmp_path / "m"], strict=True):
        found = monitor.replay(records, model, window=1000).windows
        assert_same(json.loads(json.dumps(found)), expected)


def test_a_result_is_a_frame_a_report_and_a_picture(tmp_path, model):
    result = monitor.replay(FRAME, model, "100s", segment_by="region")
    frame = result.to_pandas().query("method == 'cc' and `class` == 'spam' and region == 'eu'")
    eu = FRAME[FRAME.region == "eu"]
    expected = (eu.proba_spam > 0.5).groupby(eu.ts // 100).mean()
    assert frame.estimate.tolist() == pytest.approx(expected.tolist())
    result.report(tmp_path / "r.html")
    assert "<html" in (tmp_path / "r.html").read_text()
    assert result._repr_html_().startswith("<iframe")


def test_a_wrong_option_is_named(model):
    with pytest.raises(monitor.InputError, match="Did you mean 'tolerance'"):
        monitor.Stream(model, 100, tolerence=0.1)


def test_files_and_partitioned_folders_are_one_stream(tmp_path, model):
    options = ("--model", model, "--window", "100s", "--segment-by", "region", "--output=jsonl")
    expected = cli("replay", write_jsonl(tmp_path / "s", RECORDS), *options).windows
    parquet.write_to_dataset(pa.Table.from_pandas(FRAME), tmp_path / "p", ["region"])
    (tmp_path / "p" / "_SUCCESS").write_text("done")
    assert_same(cli("replay", tmp_path / "p", *options).windows, expected)
    halves = [write_jsonl(tmp_path / str(i), RECORDS[i::2]) for i in range(2)]
    assert_same(cli("replay", *halves, *options).windows, expected)


def test_one_window_for_everything_as_a_tidy_table(tmp_path, model):
    source = write_jsonl(tmp_path / "s", RECORDS)
    text = cli("replay", source, "--model", model, "--window", "all", "--output", "csv").out
    rows = csv.DictReader(io.StringIO(text))
    (row,) = (row for row in rows if (row["method"], row["class"]) == ("pcc", "spam"))
    assert int(row["records"]) == N
    assert float(row["estimate"]) == pytest.approx(DATA.proba[:, 1].mean())


def test_every_setting_that_affects_results_has_a_replay_option():
    options = {parameter.name for parameter in get_command(app).commands["replay"].params}
    keys = {*StreamConfig.model_fields, *WindowConfig.model_fields, *AlertsConfig.model_fields}
    renamed = {"size", "method", "fields", "alerts", "models"}
    live = {"source", "sink", "dead_letter", "segment_metrics", "metric_labels", "tokens", "settle"}
    assert keys - options == renamed | live | {"max_age", "idle_timeout", "change_hold"}


@pytest.mark.parametrize(
    "times",
    [[20250101, 20250102, 20250103], ["13/01/2025 10:00", "14/01/2025 10:00", "01/02/2025 10:00"]],
)
def test_replay_and_the_daemon_read_times_alike(tmp_path, model, times):
    records = [{"pred": "ham", "ts": ts} for ts in times for _ in range(10)]
    daemon = Stored(model, window={"size": "1d"})
    assert daemon.send(jsonl(records[:20])).accepted == 20
    first = replay(write_jsonl(tmp_path / "s", records), model, "1d").windows[0]
    assert first["start"].startswith("2025-01")
    assert daemon.window()["start"] == first["start"]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8", ["正常", "垃圾"]),
        ("utf-8", ["sain", "fraudé"]),
        ("cp1252", ["sain", "fraudé €"]),
        ("utf-16", ["正常", "垃圾"]),
        ("utf-32", ["sain", "fraudé"]),
    ],
)
def test_an_encoding_is_found_even_where_it_shows_late(tmp_path, encoding, names):
    rows = [f"{name},{name}" for name, n in zip(names, (30_000, 30), strict=True) for _ in range(n)]
    (tmp_path / "r").write_bytes("\n".join(["label,pred", *rows]).encode(encoding))
    assert set(monitor.fit(tmp_path / "r").classes) == set(names)
