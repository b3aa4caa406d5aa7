"""What a release offered is still there. Its lists are only ever added to."""

import shutil
from pathlib import Path

import trustme

from tests.support import surface
from tests.support.commands import cli

FIXTURES = Path(__file__).parent / "fixtures"


def test_released_flags_names_routes_keys_and_metrics_remain(tmp_path):
    released = set((FIXTURES / "surface-0.1.txt").read_text().splitlines())
    found = {*surface.flags(), *surface.python_names(), *surface.served(tmp_path)}
    assert sorted(released - found) == []


def test_released_config_keys_remain(tmp_path, monkeypatch):
    for name in ("config-0.1.yml", "model-v1.model"):
        shutil.copy(FIXTURES / name, tmp_path)
    certificate = trustme.CA().issue_cert("localhost")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    (tmp_path / "token").write_text("w" * 16)
    monkeypatch.setenv("READ_TOKEN", "r" * 16)
    assert cli("check", tmp_path / "config-0.1.yml").out.endswith("is valid\n")
