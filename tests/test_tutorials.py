"""Runs the commands of the README and the tutorials, and compares what the pages say they print."""

import ast
import json
import re
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness.data import draw, write_csv
from harness.histograms import ADVISED
from harness.processes import ENVIRONMENT, Process, free_port, http, program, shell, until

ROOT = Path(__file__).parents[1]
SERVERS = {
    "prevalence-monitor run": "9931",
    "prometheus --": "9090",
    "prometheus-alertmanager": "9093",
    "python ../docs/example_service.py": "8000",
}


def blocks(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M)


def roughly(text):
    """Figures may differ in their last digits between machines, and times do."""
    return re.sub(r"\s+", " ", re.sub(r"\d[\d.,:e+-]*", "#", text)).strip()


class Reader:
    """Types each block into a terminal, on ports that are free, and leaves the servers running."""

    def __init__(self, folder, stack):
        self.folder = folder
        self._stack = stack
        self.ports = {usual: str(free_port()) for usual in (*SERVERS.values(), "5001")}
        self._printed = ""

    def _moved(self, text):
        return re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda x: self.ports.get(x[0], x[0]), text)

    def run_sql(self, text):
        with closing(sqlite3.connect(self.folder / "mail.db")) as db, db:
            return db.execute(text).fetchall()

    def follow(self, language, text):
        for config in self.folder.rglob("*.yml"):
            config.write_text(self._moved(config.read_text()))
        port = next((self.ports[x] for start, x in SERVERS.items() if text.startswith(start)), None)
        if language == "yaml":
            (self.folder / "monitor.yml").write_text(text)
        elif language == "sql":
            self.run_sql(text)
        elif language == "python":
            code = text.replace("8000", "0, '127.0.0.1'") + "print(SCORES.collect())"
            self._printed = shell(f"python <<'END'\nscore = 0.7\n{code}\nEND", self.folder)
        elif language == "text":
            for line in text.splitlines():
                assert roughly(line) in roughly(self._printed), self._printed
        elif port:
            command = ["bash", "-c", f"exec {self._moved(text)}"]
            log = self.folder / f"{port}.log"
            self._stack.enter_context(Process(command, log, cwd=self.folder, env=ENVIRONMENT))
            until(lambda: http.get(f"http://127.0.0.1:{port}/-/ready").is_success)
        else:
            *printed, folder = shell(f"{self._moved(text)}\necho; pwd", self.folder).splitlines()
            self._printed = "\n".join(printed)
            self.folder = Path(folder)


@pytest.fixture
def reader(tmp_path):
    program("curl")
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    with ExitStack() as stack:
        yield Reader(tmp_path, stack)


@pytest.mark.long
def test_the_tutorial_on_histograms(reader):
    program("prometheus")
    program("prometheus-alertmanager")
    for language, text in blocks("docs/tutorial-histogram.md"):
        reader.follow(language, text.replace("until curl", "until [ $SECONDS -gt 400 ] || curl"))
        if language == "python":
            assert ast.literal_eval(re.search(r"\[.*\]", text)[0]) == ADVISED
    state = http.get(f"http://127.0.0.1:{reader.ports['9931']}/v1/streams/mail").json()
    (incident,) = state["incidents"]
    assert (incident["kind"], incident["class"], incident["direction"]) == ("shift", "spam", "up")
    assert state["rejected"] == {}


@pytest.mark.long
def test_the_tutorial_on_being_paged(reader):
    program("prometheus")
    program("prometheus-alertmanager")
    for block in blocks("docs/tutorial-records.md"):
        reader.follow(*block)
    state = http.get(f"http://127.0.0.1:{reader.ports['9931']}/v1/streams/mail").json()
    assert [found["ending"] for found in state["past_incidents"]] == ["accepted"]
    rules = http.get(f"http://127.0.0.1:{reader.ports['9090']}/api/v1/rules").text
    assert "PrevalenceShift" in rules


@pytest.mark.long
def test_the_tutorial_on_publishing(reader):
    for block in blocks("docs/tutorial-table.md"):
        reader.follow(*block)
    query = next(text for language, text in blocks("docs/tutorial-table.md") if language == "sql")
    _, _, lower, upper, evidence, _ = max(reader.run_sql(query))
    assert evidence == "labels"
    assert lower < (0.1 + 0.1 + 0.2) / 3 < upper < lower + 0.02
    labels = json.loads((reader.folder / "week-11" / "figure.json").read_text())["labels"]
    assert (reader.folder / "week-11" / "labels.csv").read_text().count("\n") == labels + 1


def test_the_readmes_way_from_a_file(tmp_path):
    write_csv(tmp_path / "reference.csv", draw(3000).table())
    write_csv(tmp_path / "predictions.csv", draw(3000, (0.5, 0.5), 1).table())
    (commands,) = (text for _, text in blocks("README.md") if "predictions.csv" in text)
    name, _, lower, _, upper, *_ = shell(commands, tmp_path).splitlines()[-1].split()
    assert name == "spam"
    assert float(lower.rstrip("%")) < 50 < float(upper.rstrip("%"))
