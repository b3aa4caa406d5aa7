"""Runs the real daemon as a child process, and talks to it."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor._base.errors import InputError

_USUAL_PORT = 9931


def choose_port() -> int:
    try:
        with socket.create_server(("127.0.0.1", _USUAL_PORT)):
            return _USUAL_PORT
    except OSError:
        return 0


@contextmanager
def daemon(config: Path) -> Iterator[str]:
    """Runs the daemon for the length of the block, and yields its URL."""
    log = config.with_suffix(".log")
    with log.open("wb") as sink:
        command = [sys.executable, "-m", "monitor", "run", str(config)]
        home = Path(__file__).parents[3]  # so that no other package called monitor is found first
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=sink, cwd=home)
    try:
        yield _await_url(process, log)
    finally:
        process.terminate()
        process.wait()


def _await_url(process: subprocess.Popen[bytes], log: Path) -> str:
    while process.poll() is None:
        for line in log.read_text().split("\n")[:-1]:
            if '"listening"' in line:
                return str(json.loads(line)["url"])
        time.sleep(0.05)
    raise InputError(f"the daemon did not start: {log.read_text().removeprefix('error: ').strip()}")
