"""Parquet and Arrow, posted."""

import io

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from harness.commands import assert_same
from harness.data import draw
from harness.processes import Daemon


def as_stream(table, sink):
    with pa.ipc.new_stream(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        writer.write_table(table)


WRITERS = {"parquet": parquet.write_table, "file": feather.write_feather, "stream": as_stream}


def body(kind, table):
    WRITERS[kind](pa.table(table), sink := io.BytesIO())
    return sink.getvalue()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, model):
    settings = {"model": model, "window": {"size": 300}, "audit": True, "segment_by": "region"}
    streams = dict.fromkeys(["json", *WRITERS], settings)
    with Daemon(tmp_path_factory.mktemp("daemon"), streams) as found:
        yield found


def test_they_give_what_json_does(daemon):
    data = draw(300)
    records = data.records(id=list(range(300)), region=["eu", "us"] * 150)
    labels = data.records("label", id=list(range(300)))
    records[7]["proba"] = [3.0, 4.0]
    table = pa.Table.from_pylist(records * 2)
    daemon.post(records * 2, "json")
    daemon.post(labels, "json", "labels")
    regions = pa.array(table["region"].to_pylist(), pa.string_view())
    for kind in WRITERS:
        own = table if kind == "parquet" else table.set_column(2, "region", regions)
        receipt = daemon.post(body(kind, own), kind).json()
        assert [error["record"] for error in receipt["errors"]] == [8, 308]
        assert (
            daemon.post(body(kind, pa.Table.from_pylist(labels)), kind, "labels").json()["accepted"]
            == 300
        )
        windows = [x | {"stream": "json"} for x in daemon.state(kind)["windows"]]
        assert_same(windows, daemon.state("json")["windows"])


@pytest.mark.parametrize("kind", WRITERS)
def test_a_small_body_that_decodes_past_a_limit_is_refused(daemon, kind):
    shared = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * 100_000])
    for column in (shared, pa.repeat(0.5, 1_000_001), pa.array(["x" * (33 << 20)])):
        answer = daemon.post(body(kind, {"score": column}), kind)
        assert (answer.status_code, "decoded body" in answer.text) == (413, True)


@pytest.mark.parametrize("kind", WRITERS)
def test_one_that_is_cut_short_is_refused_whole(daemon, kind):
    answer = daemon.post(body(kind, draw(300).table())[:-500], kind)
    assert (answer.status_code, "cut short" in answer.text) == (400, True)
