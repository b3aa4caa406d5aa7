import gzip
import time

import pytest

from monitor._config.sources import FileSource
from monitor._sources import cursor, file
from monitor._state import codec


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(file, "_SCAN_SECONDS", 0)
    monkeypatch.setattr(cursor, "_QUIET_SECONDS", 0.05)


class Follower:
    def __init__(self, path, restarts, **settings):
        self._config, self._restarts = FileSource(type="file", path=path, **settings), restarts
        self._source = file.FollowedFiles("s", self._config, {})

    def read(self):
        """The numbers that have come. With ``restarts``, from a stored position."""
        if self._restarts:
            position = codec.decode(codec.encode(self._source.position()))
            self._source.close()
            self._source = file.FollowedFiles("s", self._config, {})
            self._source.resume(position)
        found, deadline = b"", time.monotonic() + 0.1
        while time.monotonic() < deadline:
            found += b"\n".join([b"", *(delivery.body for delivery in self._source.poll())])
        return [int(line[6:-1]) for line in found.split()]


def append(path, *numbers, end="\n"):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as log:
        log.write("\n".join(f'{{"id":{n}}}' for n in numbers) + end)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("pattern", ["log", "log*"])
def test_rotation_and_truncation_lose_and_repeat_nothing(tmp_path, restarts, pattern):
    log, follower = tmp_path / "log", Follower(tmp_path / pattern, restarts)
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
