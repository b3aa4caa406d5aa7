"""Runs commands in this process, which spares each test the import time."""

import json
import logging
from dataclasses import dataclass
from unittest import mock

import pytest
from typer.testing import CliRunner

from monitor import InputError
from monitor._cli import app


@dataclass
class Result:
    out: str
    err: str

    @property
    def windows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def cli(*arguments, stdin=None):
    with mock.patch.object(logging.root, "handlers", []):  # its handler's stream closes with it
        result = CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return Result(result.stdout, result.stderr)


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        cli(*arguments)
    return str(caught.value)


def replay(file, model, window, *options):
    return cli("replay", file, "--model", model, "--window", window, "--output=jsonl", *options)


def assert_same(actual, expected, path="result"):
    """Equal throughout, with numbers within 1e-9."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), (path, actual.keys() ^ expected.keys())
        for key in expected:
            assert_same(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), path
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{path}[{i}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=1e-9, rel=1e-9, nan_ok=True), path
    else:
        assert actual == expected, (path, actual, expected)
