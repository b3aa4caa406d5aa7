"""Variables in a config, addresses where a path belongs, and slips that could show a password."""

import os
import subprocess
import sys

import pytest

from harness.commands import refusal
from monitor._config.load import load_config

SECRET = "S3cretPw"
URI = f"postgresql://u:{SECRET}@127.0.0.1:1/db"
STREAMS = "streams: {s: {classes: [ham, spam], window: {size: 10}, %s}}\n"


def written(folder, top="", stream=""):
    (folder / "c.yml").write_text(f"{top}\n{STREAMS % stream}")
    return folder / "c.yml"


def test_variables_are_expanded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", "a: ${b}")
    config = load_config(written(tmp_path, "state_dir: ${DATA}/$${DATA}/$x"))
    assert config.state_dir == tmp_path / "a: ${b}/${DATA}/$x"


def test_an_unset_variable_is_an_error(tmp_path):
    problem = refusal("check", written(tmp_path, "\nstate_dir: ${NOT_SET}/state"))
    assert "line 2: the environment variable 'NOT_SET' is not set" in problem


def test_an_address_is_not_taken_for_a_path(tmp_path):
    config = written(tmp_path, stream="source: {type: file, path: 's3://logs/*.jsonl'}")
    assert "s3://" in refusal("check", config)
    assert "only local" in refusal("replay", "gs://logs/a", "--classes=a,b", "--window=9")


@pytest.mark.parametrize("mark", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_a_table_with_a_log_is_not_read_as_a_folder(tmp_path, mark):
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).write_text("{}")
    (tmp_path / "old.csv").write_text("pred\na\n")
    assert "old files" in refusal("replay", tmp_path, "--classes=a,b", "--window=9")


def command(*arguments, **environment):
    whole = [sys.executable, "-m", "monitor", *arguments]
    return subprocess.run(whole, capture_output=True, check=False, env=os.environ | environment)


@pytest.mark.parametrize("arguments", [["update", URI], ["update", "c.yml", URI], [URI]])
def test_no_slip_in_a_command_shows_a_password(arguments):
    result = command(*arguments)
    assert b"127.0.0.1" in result.stderr
    assert SECRET.encode() not in result.stderr


def test_a_comma_in_a_password_does_not_show_the_rest(tmp_path):
    problem = refusal("check", written(tmp_path, f"sink: {{uri: {URI.replace('u:', 'u:a,')}}}"))
    assert "put it in quotes" in problem
    assert SECRET not in problem


def test_output_is_utf_8_whatever_the_locale(tmp_path):
    (tmp_path / "log").write_text("pred,city\n" + "a,Zürich\n" * 20, "utf-8")
    options = ["--classes=a,b", "--window=all", "--segment-by=city", "--output=csv"]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "Zürich" in command("replay", tmp_path / "log", *options, **ascii_only).stdout.decode()
