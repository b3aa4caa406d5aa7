"""A config that includes other files."""

import json
import shutil

import pytest

from harness.commands import cli, invoke, refusal
from harness.data import draw, write_jsonl
from monitor._config.load import load_config
from monitor._config.metric_labels import check_metric_labels
from monitor._outputs.metrics.catalogue import FAMILIES, OWN

SECRET = "s3cret" * 4
MAIN = """\
include: [teams/*.yml]
defaults:
  window: {size: 1000, min_records: 20}
  alerts: {catch: 2x}
  dead_letter: dead.jsonl
"""


@pytest.fixture
def config(tmp_path, model):
    (tmp_path / "teams").mkdir()
    shutil.copy(model, tmp_path / "teams/m.model")
    (tmp_path / "teams/mail.yml").write_text(
        "defaults: {metric_labels: {team: mail, tier: 1.10}}\n"
        "streams:\n  inbox: {model: m.model, window: {size: 500}, alerts: {tolerance: 0.1}}\n"
    )
    (tmp_path / "monitor.yml").write_text(MAIN)
    return tmp_path / "monitor.yml"


def test_a_stream_starts_from_the_defaults_and_each_path_is_relative_to_its_own_file(config):
    stream = load_config(config).streams["inbox"]
    assert (stream.window.size.amount, stream.window.min_records) == (500, 20)
    assert (stream.alerts.tolerance.amount, stream.alerts.catch) == (0.1, None)
    assert stream.metric_labels == {"team": "mail", "tier": "1.10"}
    assert stream.model == config.parent / "teams/m.model"
    assert stream.dead_letter.path == config.parent / "dead.jsonl"


def test_a_source_of_another_type_takes_nothing_from_the_default_one(config):
    config.write_text(MAIN + "  source: {type: file, path: logs}\n  sink: sqlite:///out.db\n")
    (config.parent / "teams/web.yml").write_text(
        "streams: {posted: {model: m.model, source: {type: http}},"
        " late: {model: m.model, source: {start: end}}}"
    )
    streams = load_config(config).streams
    assert streams["posted"].source.type == "http"
    assert (streams["late"].source.path, streams["late"].source.start) == (
        config.parent / "logs",
        "end",
    )
    assert streams["late"].sink.address.path == config.parent / "out.db"


def test_replay_takes_an_included_streams_settings(config):
    log = write_jsonl(config.parent / "log", draw(1000).records())
    windows = cli("replay", log, "--config", config, "--output=jsonl").windows
    assert [window["end"] for window in windows] == [500, 1000]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("streams: {x: {model: absent}}", "x", "web.yml, line 1: streams.x.model: the model"),
        ("streams: {x: {model: m.model, windw: 1}}", "x", "Did you mean 'window'?"),
        ("streams: {x: {model: ~models/m}}", "x", "no home folder '~models'"),
        ('streams: {x: {model: "m\\0"}}', "x", "null character"),
        ("streams: {x: 5}", "x", "expected keys and their values"),
        ("streams: {a/b: {model: m.model}}", "a/b", "a stream's name"),
        ("streams: {x: {model: m.model, metric_labels: {pod: a}}}", "x", "gives targets 'pod'"),
        ("streams: {x: {model: m.model, metric_labels: {class: a}}}", "x", "use 'class'"),
        ("streams: {x: {model: m.model, metric_labels: {a-b: a}}}", "x", "no label's name"),
        ("streams: {x: {model: m.model, metric_labels: {a: b}, segment_by: a}}", "x", "segment_by"),
        (f"streams: {{x: {{model: m.model, tokens: {SECRET}}}}}", "x", "say where each token is"),
        (
            "streams: {x: {model: m.model, tokens: {write: {file: t}, read: {file: t}}}}",
            "x",
            "the main file needs a `tokens.read`",
        ),
        ("defaults: {metric_labels: {team: a}}\nstreams: {x: {windw: 3}}", "x", "windw"),
        ("streams: {x: [", None, "not valid YAML"),
        ("listen: 1\nstreams: {}", None, "belongs under the top level of the main file"),
        ("defaults: &a {window: *a}\nstreams: {x: {}}", None, "defaults.window.window"),
    ],
)
def test_a_teams_mistake_is_reported_beside_the_sound_streams(config, text, name, expected):
    (config.parent / "teams/t").write_text(SECRET)
    (config.parent / "teams/web.yml").write_text(text)
    result = invoke("check", config, "--output", "json", catches=True)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["valid"]) == (1, False)
    assert [stream["name"] for stream in report["streams"]] == ["inbox"]
    (broken,) = report["broken"]
    assert (broken["name"], expected in broken["problem"]) == (name, True), broken
    assert SECRET not in result.stdout
    assert "Stream inbox" in cli("check", config, "--stream", "inbox").out


def test_no_team_takes_over_a_name(config):
    (config.parent / "teams/a.yml").write_text("streams: {inbox: {model: m.model}}")
    assert load_config(config).streams == {}
    config.write_text(MAIN + "streams: {inbox: {model: main.model}}")
    assert load_config(config).streams["inbox"].model.name == "main.model"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("min_records", "min_record", "line 3: defaults.window.min_record: unknown key"),
        ("2x", "5", "line 4: defaults.alerts.catch: "),
        ("teams/*", "tems/*", "line 1: include: none of these files has a stream"),
        ("include", "replicas: [monitor-b]\ninclude", "must be a monitor's URL"),
    ],
)
def test_a_mistake_in_the_main_file_refuses_it_all(config, old, new, expected):
    config.write_text(MAIN.replace(old, new))
    assert expected in refusal("check", config)


def test_replicas_may_not_share_kafkas_default_group(config):
    source = "  source: {type: kafka, brokers: '127.0.0.1:1', topic: t}\n"
    config.write_text(f"replicas: ['http://127.0.0.1:1']\n{MAIN}{source}")
    (broken,) = load_config(config, offline=True).broken
    assert "would each read a part of 't'" in broken.problem


def test_check_gives_a_line_for_each_stream(config):
    streams = {f"s{i}": {"model": "m.model"} for i in range(3)}
    (config.parent / "teams/web.yml").write_text(json.dumps({"streams": streams}))
    _, *rows, _, verdict = cli("check", config).out.splitlines()
    assert [row.split()[0] for row in rows] == ["inbox", "s0", "s1", "s2"]
    assert "team=mail" in rows[0]
    assert verdict.endswith("is valid")
    first = json.loads(cli("check", config, "--output=json").out)["streams"][0]
    assert f"±{100 * first['forecast']['classes']['spam']['half_width']:.1f}" in rows[0]


def test_no_label_of_our_own_can_be_given():
    for label in {label for family in (FAMILIES | OWN).values() for label in family.labels}:
        with pytest.raises(ValueError, match="metrics use"):
            check_metric_labels({label: "x"})
