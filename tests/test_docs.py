"""The docs say what the code does."""

import re
from pathlib import Path
from typing import Annotated

import pytest
import yaml
from pydantic import TypeAdapter

from monitor._data.answers import LabelOutcome
from monitor._data.faults import Reason
from tools.generate import GENERATED
from tools.references import SECTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SINK_TABLES = {"labels", "periods", "windows", "review"}


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def rows(page, heading):
    text = read(f"docs/{page}.md").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return {key: cell.strip() for key, cell in re.findall(r"^\| `(\w+)` \|(.*?)\|", text, re.M)}


@pytest.mark.parametrize("path", GENERATED)
def test_generated_files_are_current(path):
    assert read(path) == GENERATED[path](), "run ./dev python -m tools.generate"


@pytest.mark.parametrize("heading", SECTIONS)
def test_each_default_in_the_config_reference_reads_back_as_itself(heading):
    documented = rows("configuration", heading)
    fields = {x.alias or key: x for key, x in SECTIONS[heading][0].model_fields.items()}
    assert documented.keys() == fields.keys() - {"type"}
    for key, cell in documented.items():
        field = fields[key]
        assert field.is_required() == (cell == "required"), key
        if cell.startswith("`"):
            kind = TypeAdapter(Annotated[field.annotation, field])
            assert kind.validate_python(yaml.safe_load(cell.strip("`"))) == field.default, key
        elif not cell:
            assert not field.default or key in ("alerts", "segment_metrics", "window"), key


def test_every_reason_outcome_and_rule_is_explained():
    assert rows("inputs", "Rejections").keys() == set(Reason)
    assert rows("labels", "Your own sample").keys() == set(LabelOutcome)
    rules = re.findall(r"alert: (\w+)", read("config/prometheus/rules.yml"))
    assert re.findall(r"^## (\w+)", read("docs/runbook.md"), re.M) == rules


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_metric_names_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = (
            re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M) if anchor else [""]
        )
        assert anchor in [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ], anchor
    table = read("docs/metrics.md").partition("| name |")[2]
    for name in set(re.findall(r"prevalence_(?:segment_)?(\w*[a-z])\b", text)) - SINK_TABLES:
        assert re.search(rf"`prevalence_(segment_)?{name}`", table), name


def test_the_python_examples_run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", read("docs/python.md"), re.S)), {})
    printed = capsys.readouterr().out
    assert "15000 shift The true share of 'spam'" in printed
    assert printed.splitlines()[-1].startswith("{'n_neighbors':")
    assert (tmp_path / "report.html").exists()


def test_the_manual_stays_short():
    pages = (page for page in PAGES if page.name != "CHANGELOG.md")
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= 34_000
