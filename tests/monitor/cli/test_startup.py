import re
import subprocess
import sys

import pytest

from harness.commands import cli
from harness.data import draw, write_jsonl


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "monitor", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["replay", "--help"]])
def test_help_does_not_import_the_numeric_stack(arguments):
    found = imported(*arguments)
    assert "typer" in found
    assert not found & {"numpy", "scipy", "sklearn", "river"}


def test_a_stream_without_features_does_not_import_scikit_learn(tmp_path, model):
    file = write_jsonl(tmp_path / "s", draw(100).records())
    found = imported("replay", file, "--model", model, "--window", 50)
    assert "numpy" in found
    assert not found & {"sklearn", "pandas", "pyarrow"}


@pytest.mark.parametrize("command", ["init", "inspect", "fit", "replay", "compare"])
def test_help_starts_with_a_few_options_and_has_a_purpose_for_every_other(command):
    sections = re.split(r"\n\n(\w[\w ,]*):\n", cli(command, "--help").out)
    options = [re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M) for text in sections[2::2]]
    by_heading = dict(zip(sections[1::2], options, strict=True))
    assert list(by_heading)[:2] == ["Arguments", "Most often"]
    assert 3 < len(by_heading["Most often"]) < 8
    assert by_heading["Other"] == ["--help"]


def test_a_missing_argument_is_named():
    done = subprocess.run([sys.executable, "-m", "monitor", "fit"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "Missing argument" in done.stderr
