"""Backups of a daemon that is running, and their way back."""

import itertools
import threading

import pytest

import monitor
from harness.commands import assert_same, cli, refusal
from harness.data import START, draw
from harness.processes import Daemon, write_config
from harness.sessions import Stored

PART = 500
WINDOW = {"size": 2000, "step": PART}


def part(i):
    share = 0.2 if i % 20 < 10 else 0.5
    columns = {"region": ["eu", "us"] * (PART // 2), "ts": [START + i] * PART}
    return draw(PART, (1 - share, share), seed=i).records("proba", **columns)


def test_a_backup_under_load_restores_to_just_what_had_been_counted(tmp_path, model):
    streams = {"s": {"model": model, "window": WINDOW, "segment_by": ["region"]}}
    enough = threading.Event()

    def load(daemon):
        for i in itertools.takewhile(lambda _: not enough.is_set(), itertools.count()):
            daemon.post(part(i)).raise_for_status()

    with Daemon(tmp_path, streams, state_dir="state") as daemon:
        (loading := threading.Thread(target=load, args=[daemon])).start()
        before = daemon.await_accepted(15 * PART)["accepted"]
        cli("backup", daemon.config, tmp_path / "copy")
        after = daemon.state()["accepted"]
        daemon.await_accepted(after + 5 * PART)
        assert "--at-next-start" in refusal("restore", daemon.config, tmp_path / "copy")
        cli("restore", daemon.config, tmp_path / "copy", "--at-next-start")
        enough.set()
        loading.join()
    assert (tmp_path / "state/s.sqlite-wal").stat().st_size  # the kill has left its log
    assert [path.name for path in (tmp_path / "copy").iterdir()] == ["s.sqlite"]
    with Daemon(tmp_path, streams, state_dir="state") as daemon:
        restored = daemon.state()
        assert daemon.events("restored")
        assert before <= restored["accepted"] <= after + PART
        parts = restored["accepted"] // PART
        daemon.post(part(parts))
        onward = daemon.state()
    for state, count in ((restored, parts), (onward, parts + 1)):
        records = [record for i in range(count) for record in part(i)]
        replayed = monitor.replay(records, model, 2000, step=PART, segment_by="region").windows
        assert_same([own | {"stream": "s"} for own in replayed[-3:]], state["windows"])


@pytest.fixture
def stopped(tmp_path, model):
    """A config whose state has 1,000 records, and a backup from when it had 500."""
    config = write_config(tmp_path, {"s": {"model": model, "window": WINDOW}}, state_dir="state")
    (tmp_path / "state").mkdir()
    stream = Stored(model, tmp_path / "state/s.sqlite", window=WINDOW)
    stream.send(part(0))
    cli("backup", config, tmp_path / "copy")
    stream.send(part(1))
    stream.session.close()
    return config


def accepted_in(path, model):
    stream = Stored(model, path, window=WINDOW)
    found = stream.state()["accepted"]
    stream.session.close()
    return found


def test_a_restore_keeps_the_state_that_it_replaces(tmp_path, model, stopped):
    cli("restore", stopped, tmp_path / "copy")
    assert accepted_in(tmp_path / "state/s.sqlite", model) == 500
    assert accepted_in(tmp_path / "state/s.sqlite.replaced", model) == 1000


def test_a_backup_that_is_no_good_changes_nothing(tmp_path, model, stopped):
    copy = tmp_path / "copy/s.sqlite"
    copy.write_bytes(copy.read_bytes()[:10_000])
    assert "damaged" in refusal("restore", stopped, copy.parent)
    assert "holds no state of 's'" in refusal("restore", stopped, tmp_path / "nowhere")
    assert "the state_dir itself" in refusal("backup", stopped, tmp_path / "state")
    assert "cannot be copied" in refusal("backup", stopped, stopped)
    assert accepted_in(tmp_path / "state/s.sqlite", model) == 1000
