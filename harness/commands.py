"""Runs commands in this process, which spares each test the import time."""

import json
import logging
import math
from dataclasses import dataclass
from functools import cache
from unittest import mock

import numpy as np
import pytest
from typer.main import get_command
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


built_once = cache(get_command)


def invoke(*arguments, stdin=None, catches=False):
    with (
        mock.patch.object(logging.root, "handlers", []),  # its handler's stream closes with it
        mock.patch("typer.testing._get_command", built_once),
    ):
        return CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=catches)


def cli(*arguments, stdin=None):
    result = invoke(*arguments, stdin=stdin)
    assert result.exit_code == 0, result.output
    return Result(result.stdout, result.stderr)


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        cli(*arguments)
    return str(caught.value)


def replay(file, model, window, *options):
    return cli("replay", file, "--model", model, "--window", window, "--output=jsonl", *options)


def is_identical(actual, expected):
    is_alike = isinstance(actual, np.ndarray) and actual.dtype == expected.dtype
    return is_alike and actual.shape == expected.shape and actual.tobytes() == expected.tobytes()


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
    elif isinstance(expected, np.ndarray) and is_identical(actual, expected):
        pass  # numpy's assertions are slow
    elif isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-9, err_msg=path, strict=True)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, path)
    elif isinstance(expected, float):  # pytest.approx would take most of the suite's time
        assert actual is not None, path
        is_close = math.isclose(actual, expected, rel_tol=1e-9, abs_tol=1e-9)
        assert is_close or (math.isnan(actual) and math.isnan(expected)), (path, actual, expected)
    else:
        assert actual == expected, (path, actual, expected)
