import gzip
import os

import pandas as pd
import pytest

from harness.commands import refusal
from harness.processes import write_config
from harness.sessions import ManualClock, Stored
from monitor._config.sources import FileSource
from monitor._sources import file
from monitor._sources.framing import Framer
from monitor._store import codec


class Follower:
    def __init__(self, path, restarts, **settings):
        self._config = FileSource(type="file", path=path, **settings)
        self._restarts = restarts
        self._clock = ManualClock()
        self._source = file.FollowedFiles("s", self._config, {}, self._clock)

    def read(self):
        """The numbers that have come. With ``restarts``, from a stored position."""
        if self._restarts:
            position = codec.decode(codec.encode(self._source.position()))
            self._source.close()
            self._source = file.FollowedFiles("s", self._config, {}, self._clock)
            self._source.resume(blocks={}, position=position)
        found = b""
        for _ in range(10):
            self._clock.wait(0.5)
            found += b"\n".join([b"", *(delivery.body for delivery in self._source.poll())])
        return [int(line[6:-1]) for line in found.split()]


def append(path, *numbers, end="\n"):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as log:
        log.write("\n".join(f'{{"id":{n}}}' for n in numbers) + end)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("pattern", ["log", "log*"])
def test_rotation_and_truncation_lose_and_repeat_nothing(tmp_path, restarts, pattern):
    log = tmp_path / "log"
    follower = Follower(tmp_path / pattern, restarts)
    assert follower.read() == []
    append(log, 1, 2)
    assert follower.read() == [1, 2]
    append(log, 3)
    log.rename(tmp_path / "log.1")
    append(log, 4, 5)
    assert follower.read() == [3, 4, 5]
    log.write_text("")
    append(log, 6)
    assert follower.read() == [6]
    log.write_text("")
    append(log, 7, 8, 9, end="")
    assert follower.read() == [7, 8, 9]
    assert follower.read() == []


@pytest.mark.parametrize("restarts", [False, True])
def test_a_glob_follows_a_growing_folder(tmp_path, restarts):
    append(tmp_path / "a" / "old.jsonl", 0)
    follower = Follower(tmp_path / "**" / "*.jsonl*", restarts, start="end")
    assert follower.read() == []
    for n in range(1, 50):
        append(tmp_path / "b" / f"{n:02}.jsonl", n)
    assert follower.read() == list(range(1, 50))
    append(tmp_path / "a" / "old.jsonl", 50)
    (tmp_path / "new.jsonl.gz").write_bytes(gzip.compress(b'{"id":51}\n'))
    assert sorted(follower.read()) == [50, 51]
    assert follower.read() == []


def test_a_logger_may_write_on_to_a_renamed_file(tmp_path):
    append(tmp_path / "log", 1)
    follower = Follower(tmp_path / "log", restarts=False)
    assert follower.read() == [1]
    (tmp_path / "log").rename(tmp_path / "old")
    assert follower.read() == []
    append(tmp_path / "old", 2)
    assert follower.read() == [2]


def test_a_folder_that_is_missing_for_a_while_is_not_read_again(tmp_path):
    append(tmp_path / "a" / "log", 1)
    follower = Follower(tmp_path / "a", restarts=True)
    assert follower.read() == [1]
    (tmp_path / "a").rename(tmp_path / "b")
    assert follower.read() == []
    append(tmp_path / "a" / "other", 2)
    assert follower.read() == [2]
    (tmp_path / "b" / "log").rename(tmp_path / "a" / "log")
    assert follower.read() == []


def test_a_rotation_between_the_scan_and_the_read_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "_DELIVERIES_PER_POLL", 1)
    append(tmp_path / "log.1", 1)
    append(tmp_path / "log", 2)
    os.utime(tmp_path / "log.1", (0, 0))
    follower = Follower(tmp_path / "log*", restarts=False)
    assert follower._source.poll()[0].body == b'{"id":1}\n'
    (tmp_path / "log").rename(tmp_path / "log.2")
    append(tmp_path / "log", 3)
    assert sorted(follower.read()) == [2, 3]


@pytest.mark.parametrize(
    ("odd", "rejected"),
    [(b'ham,"two\nlines"\n', 0), (b'ham,"never closed\n', 1), (b"ham," + b"x" * 2**21 + b"\n", 1)],
    ids=["multi-line", "unclosed", "huge"],
)
@pytest.mark.parametrize("cut", [9, 20, 99])
def test_an_odd_row_of_a_table_spares_its_neighbours(model, odd, rejected, cut):
    stream = Stored(model)
    framer = Framer({})
    text = b"pred,note\n" + odd + b"spam,x\n" * 2000
    for delivery in [*framer.feed(text[:cut]), *framer.feed(text[cut:]), *framer.finish()]:
        stream.send(delivery.body, is_table=delivery.is_table, is_lines=True)
    state = stream.state()
    assert (state["accepted"], sum(state["rejected"].values())) == (2001 - rejected, rejected)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("how", ["rename", "copy", "compress"])
def test_two_rotations_between_two_looks_lose_nothing(tmp_path, restarts, how):
    log = tmp_path / "app.log"
    follower = Follower(tmp_path / "app.log", restarts)
    append(tmp_path / "app.log.9", 0)
    os.utime(tmp_path / "app.log.9", (0, 0))
    append(log, 1)
    assert follower.read() == [1]
    for n in (2, 3):
        append(log, n)
        if how == "rename":
            log.rename(tmp_path / f"app.log.{4 - n}")
        else:
            name, pack = ("", bytes) if how == "copy" else (".gz", gzip.compress)
            (tmp_path / f"app.log.{4 - n}{name}").write_bytes(pack(log.read_bytes()))
            log.write_text("")
    append(log, 4)
    append(tmp_path / "app-errors.log", 99)
    assert (sorted(follower.read()), follower._source.gaps) == ([2, 3, 4], 0)
    assert follower.read() == []


def test_a_file_that_is_rewritten_behind_the_same_start_is_a_gap(tmp_path, caplog):
    append(log := tmp_path / "log", *range(200))
    follower = Follower(log, restarts=True)
    assert len(follower.read()) == 200
    log.write_text("")
    append(log, *range(150), *range(500, 600))
    assert (follower.read()[-100:], follower._source.gaps) == (list(range(500, 600)), 1)
    assert "was rewritten" in caplog.text


def test_check_refuses_to_follow_parquet(tmp_path, model):
    (tmp_path / "logs").mkdir()
    pd.DataFrame({"pred": ["ham"]}).to_parquet(tmp_path / "logs" / "part-0")
    stream = {"model": model, "window": {"size": 9}, "source": {"type": "file", "path": "logs"}}
    assert "Parquet cannot be followed" in refusal("check", write_config(tmp_path, {"s": stream}))
