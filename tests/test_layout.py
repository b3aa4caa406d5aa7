"""Imports point one way."""

import ast
from itertools import chain, permutations
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import only those before it.
ORDER = """
_base _data _config _model _read _plan _sources _store
_tally _estimate _labels _periods _alerts _stream
_outputs _publishing _jobs _client spark _cli
""".split()  # noqa: SIM905


def imports(package):
    installed = ROOT / "benchmarks" / ".cache"  # the peers and the release, if a benchmark has run
    for path in sorted((ROOT / package).rglob("*.py")):
        if path.is_relative_to(installed):
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield (
                        path.relative_to(ROOT).with_suffix("").parts,
                        (prefix + alias.name).split("."),
                    )


def test_the_monitors_packages_import_only_those_before_them():
    wrong = [
        (source, target)
        for source, target in imports("monitor")
        if not source[1].startswith("__") and target[0] == "monitor" and target[1:2]
        if target[1] in ORDER and ORDER.index(target[1]) > ORDER.index(source[1])
    ]
    assert not wrong


@pytest.mark.parametrize("package", ["monitor", "benchmarks"])
def test_the_librarys_users_take_only_its_public_names(package):
    used = [target for _, target in imports(package) if target[0] == "mlquantify"]
    assert used
    assert not [target for target in used if any(part.startswith("_") for part in target)]


def test_the_library_stands_alone():
    assert "monitor" not in {target[0] for _, target in imports("mlquantify")}


def test_the_top_of_the_monitor_has_three_files_and_the_packages_in_that_order():
    top = ROOT / "monitor"
    assert {path.name for path in top.glob("*.py")} == {"__init__.py", "__main__.py", "spark.py"}
    assert {path.parent.name for path in top.glob("*/__init__.py")} == set(ORDER) - {"spark"}


def test_only_the_store_runs_sql_on_the_state():
    for package in ORDER[ORDER.index("_tally") : ORDER.index("_outputs")]:
        for path in (ROOT / "monitor" / package).rglob("*.py"):
            assert ".execute(" not in path.read_text(encoding="utf-8"), path


@pytest.mark.parametrize(("package", "other"), list(permutations(["tests", "benchmarks"])))
def test_tests_and_benchmarks_share_only_the_harness(package, other):
    assert other not in {target[0] for _, target in chain(imports(package), imports("harness"))}
