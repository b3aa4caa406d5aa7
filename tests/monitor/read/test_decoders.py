"""Arbitrary input never crashes a decoder, and every record is accounted for."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.commands import replay
from harness.sessions import Stored
from monitor import InputError
from monitor._base.errors import Refusal
from monitor._read.formats import FORMATS

KEYS = (
    "proba score pred features ts id label region audit_probability model_version predictions "
    "outputs name shape data datatype captureData endpointOutput encoding eventMetadata "
    "specversion data_base64 labels scores ham spam"
)
words = st.sampled_from([*KEYS.split(), "BASE64", "0.5", "2025-01-01", "\ud800", ""])
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.floats(0, 1) | st.text() | words
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=10,
)
objects = st.dictionaries(words, values, max_size=4)
SHELLS = [
    lambda v: v,
    lambda v: {"pred": "ham"} | (v if isinstance(v, dict) else {"ts": v}),
    lambda v: {"predictions": [v]},
    lambda v: {"outputs": [{"name": "p", "datatype": "FP32", "shape": v, "data": [v]}]},
    lambda v: {"outputs": [{"name": "p", "datatype": "FP32", "shape": [1], "data": [v]}]},
    lambda v: {
        "captureData": {"endpointOutput": {"data": v if isinstance(v, str) else json.dumps(v)}}
    },
    lambda v: [{"label": "ham", "score": v}],
]
documents = st.builds(lambda shell, v: shell(v), st.sampled_from(SHELLS), values | objects)
lines = documents.map(lambda d: json.dumps(d).encode()) | st.binary().map(
    lambda b: b"?" + b.replace(b"\n", b"").replace(b"\r", b"")
)


@pytest.fixture(scope="module")
def streams(model):
    shared = {"segment_by": ["region"], "audit": True, "model_version": "1"}
    window = {"size": "1h", "step": "10m"}
    return {n: Stored(model, format=n, window=window, **shared) for n in ("native", *FORMATS)}


def counted(stream):
    state = stream.snapshot().counters
    return state.accepted, sum(state.rejected.values())


@pytest.mark.parametrize("kind", ["records", "labels"])
@given(sent=st.lists(lines, max_size=6))
@pytest.mark.long
def test_each_line_is_accepted_or_rejected(streams, kind, sent):
    body = b"\n".join([b"{}  ", *sent])
    receipt = streams["native"].send(body, kind=kind, is_lines=True)
    assert receipt.accepted + receipt.rejected == 1 + len(sent)
    assert streams["native"].state()["status"]


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=40)
@given(sent=st.lists(lines, max_size=6))
def test_each_message_is_counted_or_skipped(streams, name, sent):
    for line in sent:
        before = counted(streams[name])
        receipt = streams[name].send(line, is_table=False)  # a header alone has no record
        assert counted(streams[name]) == (
            before[0] + receipt.accepted,
            before[1] + receipt.rejected,
        )
        assert receipt.skipped != (receipt.accepted + receipt.rejected > 0)


@given(body=st.binary() | lines)
def test_any_body_gets_an_answer(streams, body):
    stream = streams["native"]
    before = sum(counted(streams["native"]))
    receipts = [
        stream.send(b, is_table=t) for t in (False, True) for b in (body, b"pred,ts\n" + body)
    ]
    assert sum(counted(stream)) == before + sum(r.accepted + r.rejected for r in receipts)
    assert isinstance(stream.send(body, kind="tallies"), Refusal)


@settings(max_examples=40)
@given(
    start=st.sampled_from([b"", b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"\xff\xfe", b"[", b"pred\n"]),
    rest=st.binary() | lines,
)
def test_any_file_gives_a_result_or_a_message(tmp_path, model, start, rest):
    (tmp_path / "file").write_bytes(start + rest)
    try:
        said = replay(tmp_path / "file", model, 1).err
    except InputError as error:
        said = str(error)
    assert str(tmp_path / "file") in said
