import sys
from importlib import import_module

import numpy as np
import pytest

from harness import topics
from harness.commands import assert_same, replay
from harness.data import START, draw, write_jsonl
from harness.processes import Daemon, module, program

SCHEMA = "proba array<double>, features array<double>, ts double, region string"
OPTIONS = {"step": "10s", "segment_by": ["region"]}


@pytest.fixture
def spark(tmp_path, monkeypatch):
    program("java")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.master": "local[2]",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.warehouse.dir": str(tmp_path / "warehouse"),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with module("pyspark.sql").SparkSession.builder.config(map=settings).getOrCreate() as session:
        yield session


def test_a_restarted_query_and_a_backfill_equal_a_replay(tmp_path, model, spark):
    write = import_module("monitor.spark").write
    ts = (START + np.arange(3001) / 25).tolist()
    data = draw(3001, (0.6, 0.4), seed=2)
    records = data.records("proba", "features", ts=ts, region=["eu", "us"] * 1500 + ["eu"])
    records[5]["proba"] = [83, 17]
    file = write_jsonl(tmp_path / "all", records)
    expected = replay(file, model, "60s", "--step", "20s", "--segment-by", "region").windows
    expected = [window for window in expected if "partial" not in window][-3:]
    stream = {"model": model, "window": {"size": "60s", "step": "20s"}, "segment_by": ["region"]}
    folder = tmp_path / "in"
    checkpoint = tmp_path / "checkpoint"
    folder.mkdir()
    with Daemon(tmp_path, {"live": stream, "past": stream}) as daemon:
        for half in (records[:2222], records[2222:]):
            for part in range(3):
                write_jsonl(folder / f"{len(half)}-{part}.json", half[part::3])
            frame = spark.readStream.schema(SCHEMA).json(str(folder))
            once = {"checkpoint": checkpoint, "trigger": {"availableNow": True}}
            write(frame, daemon.url, "live", model, **OPTIONS, **once).awaitTermination()
            # As if Spark had died after posting a batch, and before noting that it had.
            for commit in (checkpoint / "commits").iterdir() if len(half) == 2222 else ():
                commit.unlink()
        assert daemon.value("duplicates_total", stream="live") == 1

        functions = import_module("pyspark.ml.functions")
        table = spark.read.schema(SCHEMA).json(str(folder))
        table = table.withColumn("probability", functions.array_to_vector("proba")).drop("proba")
        table = table.withColumn("ts", table.ts.cast("timestamp"))
        write(table, daemon.url, "past", model, **OPTIONS)
        for name in ("live", "past"):
            state = daemon.state(name)
            assert (state["accepted"], state["rejected"]) == (3000, {"bad_proba": 1})
            assert_same(state["windows"], [window | {"stream": name} for window in expected])
    assert "pwk" in expected[0]["estimates"]


def test_a_multi_label_table_equals_a_replay(tmp_path, labels_model, spark):
    frame = topics.unlabelled(topics.topics(2000, seed=1))
    frame.to_parquet(file := tmp_path / "all.parquet")
    expected = [x for x in replay(file, labels_model, "6h").windows if "partial" not in x]
    with Daemon(tmp_path, {"default": {"model": labels_model, "window": {"size": "6h"}}}) as daemon:
        table = spark.read.parquet(str(file))
        import_module("monitor.spark").write(table, daemon.url, "default", labels_model, step="1h")
        assert daemon.state()["accepted"] == 2000
        assert_same(daemon.state()["windows"], expected[-1:])
