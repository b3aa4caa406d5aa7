"""The notebook examples, run and drawn by a real Jupyter."""

import json
import os
import re
import secrets
import sys
from pathlib import Path

from playwright.sync_api import expect

from harness.processes import Process, free_port, given, http, until

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def has_a_kernel(url, token):
    kernels = http.get(f"{url}/api/kernels", params={"token": token}).json()
    return any(own["connections"] and own["execution_state"] == "idle" for own in kernels)


def test_a_replay_shows_its_charts_as_a_cells_output(tmp_path, browser):
    jupyter = given("OTHER_TOOLS") / "bin/jupyter-notebook"
    (kernel := tmp_path / "kernels" / "ours").mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "ours"}))
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 4,
        "metadata": {"kernelspec": {"name": "ours", "display_name": "ours"}},
        "cells": [cell | {"source": "\n".join([*examples[:2], "result"])}],
    }
    (tmp_path / "n.ipynb").write_text(json.dumps(notebook))
    url = f"http://127.0.0.1:{(port := free_port())}"
    token = secrets.token_hex()
    environment = os.environ | {"HOME": str(tmp_path), "JUPYTER_PATH": str(tmp_path)}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    with Process(
        [jupyter, *options],
        tmp_path / "log",
        cwd=tmp_path,
        env=environment | {"JUPYTER_TOKEN": token},
    ) as server:
        until(lambda: http.get(f"{url}/api").is_success)
        page = browser.new_page(viewport={"width": 1300, "height": 2600})
        page.goto(f"{url}/notebooks/n.ipynb?token={token}")
        until(lambda: has_a_kernel(url, token))
        page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").wait_for()
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Control+Enter")
        report = page.frame_locator(".jp-OutputArea iframe")
        expect(report.locator("#answers")).to_contain_text("“spam” is up")
        expect(report.locator("canvas").first).to_be_visible()
        report.locator("#segments").get_by_role("link", name="eu").click()
        expect(report.locator("h1")).to_contain_text("/ eu")
        page.close()
        server.stop()  # which ends its kernel too
