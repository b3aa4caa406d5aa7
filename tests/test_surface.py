"""What the docs have promised is still there. Of Python names, that is only those they show."""

import re
import shutil
from pathlib import Path

import trustme

from harness import surface
from harness.commands import cli

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
PINNED = set((FIXTURES / "surface.txt").read_text().splitlines())
PYTHON_NAMES = {line.split()[1] for line in PINNED if line.startswith("python ")}


def test_pinned_flags_names_routes_keys_and_metrics_remain(tmp_path):
    offered = {*surface.flags(), *surface.python_names(PYTHON_NAMES), *surface.served(tmp_path)}
    assert sorted(PINNED - offered) == []


def test_only_python_names_that_the_docs_show_are_pinned():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    code = " ".join(re.findall(r"```python.*?```|`[^`\n]+`", text, re.S))
    shown = set(re.findall(r"\w+", code))
    assert [name for name in sorted(PYTHON_NAMES) if name.split(".")[-1] not in shown] == []


def test_released_config_keys_remain(tmp_path, monkeypatch):
    for name in ("config-0.1.yml", "model-v1.model"):
        shutil.copy(FIXTURES / name, tmp_path)
    certificate = trustme.CA().issue_cert("localhost")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    (tmp_path / "token").write_text("w" * 16)
    monkeypatch.setenv("READ_TOKEN", "r" * 16)
    assert cli("check", tmp_path / "config-0.1.yml").out.endswith("is valid\n")
