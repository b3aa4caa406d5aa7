"""However a file was saved, it gives the clean file's result or a message that names the cause."""

import gzip
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pytest
import yaml

import monitor
from harness.commands import assert_same, cli, refusal, replay
from harness.data import START, draw, write_csv, write_jsonl
from harness.sessions import Stored

DATA = draw(200, (0.6, 0.4), classes=("café", "spam"))
TIMES = pd.to_datetime(START + 7200 * pd.RangeIndex(200), unit="s")
FRAME = pd.DataFrame(DATA.table(ts=TIMES)).round({"proba_café": 6, "proba_spam": 6})


def csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def binary(method, frame=FRAME, **options):
    getattr(frame, method)(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def renamed(**names):
    return FRAME.rename(
        columns=lambda c: names.get(c, c.replace("proba_", names.get("proba", "proba_")))
    )


def as_json(**options):
    return FRAME.to_json(orient="records", date_format="iso", **options)


def as_lists():
    return FRAME[["label", "ts"]].assign(proba=FRAME.iloc[:, 1:3].to_numpy().tolist())


FORMS = {
    "tsv": lambda: csv(sep="\t"),
    "json lines": lambda: as_json(lines=True),
    "json array": as_json,
    "indented json": lambda: as_json(indent=2),
    "parquet": lambda: binary("to_parquet"),
    "parquet with lists and zones": lambda: binary(
        "to_parquet", as_lists().assign(ts=TIMES.tz_localize("UTC"))
    ),
    "xlsx": lambda: binary("to_excel", startrow=3, startcol=1),
    "byte-order mark": lambda: csv().encode("utf-8-sig"),
    "crlf": lambda: csv(lineterminator="\r\n"),
    "utf-16": lambda: csv(sep="\t").encode("utf-16"),
    "utf-16 json": lambda: as_json(lines=True, force_ascii=False).encode("utf-16"),
    "windows-1252": lambda: csv().encode("cp1252"),
    "decimal commas": lambda: csv(sep=";", decimal=","),
    "title and empty rows": lambda: "Export, May\n\n" + csv().replace("\n", "\n,,,\n\n", 5),
    "header in capitals": lambda: csv(
        FRAME.rename(columns=lambda c: f" {c.upper()} ".replace("_", " "))
    ),
    "index column": lambda: csv(index=True),
    "exponents": lambda: csv(float_format="%.6E"),
    "quoted": lambda: csv(quoting=1),
    "day first": lambda: csv(date_format="%d/%m/%Y %H:%M"),
    "month first": lambda: csv(date_format="%m/%d/%Y %I:%M:%S %p"),
    "common names": lambda: csv(renamed(label="y_true", ts="timestamp", proba="y_pred_proba_")),
}


def result(folder, content, *options):
    (file := folder / "data").write_bytes(content.encode() if isinstance(content, str) else content)
    cli("fit", file, "-o", folder / "m", *options)
    return replay(file, folder / "m", "4d").windows


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return result(tmp_path_factory.mktemp("clean"), csv())


@pytest.mark.parametrize("form", FORMS)
def test_a_resaved_file_gives_the_clean_result(tmp_path, clean, form):
    options = ["--classes", "café,spam"] if "lists" in form else []
    assert_same(result(tmp_path, FORMS[form](), *options), clean)


@pytest.mark.parametrize("form", ["tsv", "json array", "parquet", "xlsx"])
def test_any_form_may_be_gzipped(tmp_path, clean, form):
    content = FORMS[form]()
    packed = gzip.compress(content.encode() if isinstance(content, str) else content)
    assert_same(result(tmp_path, packed), clean)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "it is empty"),
        (lambda: gzip.compress(csv().encode())[:-200], "cut short"),
        (lambda: binary("to_parquet")[:-200], "cut short"),
        (lambda: as_json()[:-200], "cut short"),
        (lambda: csv(renamed(label="y_true").assign(target=FRAME.label)), "--field label=y_true"),
        (lambda: csv(renamed(label="verdict")), "--field label=COLUMN"),
        (lambda: csv(FRAME[:99], date_format="%d/%m/%Y %H:%M"), "--time-format day-first"),
        (lambda: csv(sep=";", decimal=",").replace(";", ","), "cells where the header has"),
    ],
)
def test_what_cannot_be_read_safely_is_named(tmp_path, make, cause):
    with pytest.raises(ValueError, match=cause):
        result(tmp_path, make())


def test_a_replay_sums_up_its_rejections_and_fails_on_mostly_those(tmp_path, model):
    good = [{"pred": "ham"}] * 3
    bad = [{"pred": "eggs"}] * 2
    said = replay(write_jsonl(tmp_path / "s", good + bad), model, 3).err
    assert "3 records used, 2 rejected" in said
    assert "2 unknown_class, first at row 4" in said
    file = write_jsonl(tmp_path / "s", good + bad * 2)
    assert "most of the file" in refusal("replay", file, "--model", model, "--window", 3)


@pytest.mark.long
def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "monitor", "fit", "r.csv", "-o", "m"]
    write_csv(tmp_path / "r.csv", DATA.table())
    env = os.environ | {"TERM": "xterm"}
    shown = b""
    with subprocess.Popen(command, cwd=tmp_path, stderr=theirs, stdout=subprocess.DEVNULL, env=env):
        os.close(theirs)
        with suppress(OSError):
            while part := os.read(ours, 9999):
                shown += part
    os.close(ours)
    assert b"Reading r.csv" in shown


@pytest.mark.parametrize(
    "sample",
    [
        [{"probabilities": [0.2, 0.8], "timestamp": START + i} for i in range(100)],
        [{"predictions": [[0.2, 0.8]]}] * 100,
    ],
)
def test_init_writes_a_config_that_reads_the_sample(tmp_path, sample):
    reference = write_csv(tmp_path / "r.csv", renamed(label="target").to_dict("list"))
    config = tmp_path / "monitor.yml"
    file = write_jsonl(tmp_path / "sample", sample)
    assert "Reading label from 'target'" in cli("init", reference, file, "-o", config).out
    cli("check", config)
    settings = yaml.safe_load(config.read_text())["streams"]["default"]
    receipt = Stored(tmp_path / settings.pop("model"), **settings).send(json.dumps(sample))
    assert (receipt.accepted, receipt.rejected) == (100, 0)
    assert "already exists" in refusal("init", reference, file, "-o", config)


def test_init_tries_the_references_names_and_takes_segments_that_only_the_sample_has(tmp_path):
    table = renamed(proba="p_")
    reference = write_csv(tmp_path / "r", table.to_dict("list"))
    sample = write_csv(tmp_path / "s", table.assign(region="eu").to_dict("list"))
    options = ["--field", "proba=p_*", "--segment-by", "region", "-o", tmp_path / "c"]
    assert "the reference lacks 'region'" in cli("init", reference, sample, *options).err
    windows = cli("replay", sample, "--config", tmp_path / "c", "--output=jsonl").windows
    assert [(w["segment"], w["records"]) for w in windows] == [({}, 200), ({"region": "eu"}, 200)]


def test_a_dataframes_index_is_no_field(tmp_path):
    pd.DataFrame({"pred": ["a", "b", "a", "a"]}).to_csv(tmp_path / "log.csv")
    result = monitor.replay(tmp_path / "log.csv", classes=["a", "b"], window="all", min_records=1)
    assert result.windows[0]["estimates"]["cc"] == {"a": 0.75, "b": 0.25}
