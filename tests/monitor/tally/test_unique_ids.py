"""A record that is sent again counts once."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import monitor
from harness.data import draw
from harness.sessions import Stored
from monitor._base.hashes import of_values


def records(ids):
    return [{"id": id_, "pred": "ham"} for id_ in ids]


@given(st.lists(st.lists(st.none() | st.integers(0, 30), max_size=20), max_size=8))
def test_it_counts_what_a_set_would(model, batches):
    stream = monitor.Stream(model, 1000, unique_ids={"max_ids": 1000})
    for ids in filter(None, batches):
        stream.feed(records(ids))
    ids = [id_ for batch in batches for id_ in batch]
    assert stream.accepted == len(set(ids) - {None}) + ids.count(None)


def test_ids_outlast_a_restart_and_a_new_window_however_they_are_spelt(tmp_path, model):
    stream = Stored(model, tmp_path / "s", unique_ids=True)
    stream.send([*records([17, "a"]), {"id": "b", "pred": "eggs"}])
    stream.restart(window={"size": 50})
    receipt = stream.send(records(["17", 17.0, "a", "b", "b"]))
    assert (receipt.accepted, receipt.repeated, receipt.rejected) == (1, 4, 0)
    assert (stream.state()["accepted"], stream.state()["repeated"]) == (3, 4)


def test_the_newest_ids_are_known_in_bounded_memory(model):
    stream = monitor.Stream(model, 10**6, unique_ids={"max_ids": 1000})
    for at in range(0, 5000, 50):
        stream.feed(records(range(at, at + 50)))
    assert sum(map(len, stream._intake._seen.state.runs.values())) <= 1125
    stream.feed(records(range(4000, 5000)))
    assert stream.accepted == 5000
    stream.feed(records(range(100)))
    assert stream.accepted == 5100


def test_a_log_that_was_loaded_twice_replays_as_one(model):
    log = draw(500).records(id=list(range(500)), ts=(1.7e9 + 60 * np.arange(500)).tolist())
    once = monitor.replay(log, model, "1h")
    assert monitor.replay(log + log[::-1], model, "1h", unique_ids=True).windows == once.windows


@given(st.lists(st.text(max_size=30), unique=True, min_size=1))
def test_a_texts_hash_is_its_own_whatever_stands_beside_it(texts):
    together = of_values(pa.array(["x", *texts])[1:]).tolist()
    assert together == [of_values(pa.array([text]))[0] for text in texts]
    assert len(set(together)) == len(texts)


def test_stored_hashes_stay_as_they_are():
    values = (["id-1234567890"], ["3"], [3], [3.0], [2**60 + 1], [[0.25, 0.75]])
    assert [int(of_values(pa.array(x))[0]) % 10**6 for x in values] == [
        262014,
        758220,
        758220,
        758220,
        899775,
        902853,
    ]
