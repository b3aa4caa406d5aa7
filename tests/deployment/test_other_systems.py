"""What must work on Windows, tried with the parts of Python that it lacks hidden."""

import subprocess
import sys

import monitor
from harness.data import draw, write_jsonl
from harness.nightly import predictions
from harness.processes import Daemon, write_config

SCRIPT = """
import os, signal, sys

# Other people's packages choose by the system's name, which cannot be faked.
import asyncio, filelock, pandas, pyarrow, rich.console, sklearn.linear_model, sqlite3, typer

for name in ("fcntl", "resource", "termios", "tty", "pty", "pwd", "grp", "uvloop"):
    sys.modules[name] = None
for name in (
    "fork register_at_fork pread pwrite geteuid getuid chown O_DIRECTORY "
    "sched_getaffinity sched_setaffinity sysconf killpg getloadavg"
).split():
    vars(os).pop(name, None)
os.process_cpu_count = os.cpu_count  # as where there is no sched_getaffinity
for name in ("SIGHUP", "SIGKILL", "SIGUSR1", "SIGALRM", "pthread_sigmask"):
    delattr(signal, name)

import mlquantify, monitor
from monitor import _cli
from monitor import Client

model = monitor.fit("reference", "other.model", classes=["ham", "spam"])
print(monitor.replay("log", model, "all").windows[0]["records"])
print(len(monitor.Stream(model, 100).feed([{"pred": "ham"}] * 300)))
print(monitor.update("monitor.yml", through="2025-03-04")["s"].accepted)
with Client(sys.argv[1], stream="s", model="model") as client:
    client.observe([[0.2, 0.8]] * 7)
sys.argv[1:] = ["run", "monitor.yml"]
_cli.main()
"""


def test_everything_but_the_daemon_works_without_posix(tmp_path):
    write_jsonl(tmp_path / "reference", draw(4000).records("proba", "label"))
    predictions(2).to_csv(tmp_path / "log", index=False)
    stream = {"model": "model", "window": {"size": "1d"}, "periods": ["day"]}
    stream |= {"source": {"type": "file", "path": "log"}, "sink": "sqlite:///results.db"}
    write_config(tmp_path, {"s": stream})
    (tmp_path / "daemon").mkdir()
    monitor.fit(tmp_path / "reference", tmp_path / "model", classes=["ham", "spam"])
    served = {"s": {"model": tmp_path / "model", "window": {"size": "1h"}}}
    with Daemon(tmp_path / "daemon", served) as daemon:
        command = [sys.executable, "-c", SCRIPT, daemon.url]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.stdout.split() == ["1200", "3", "1200"], result.stderr
        assert daemon.state()["accepted"] == 7
    assert "the daemon needs Linux or macOS" in result.stderr
