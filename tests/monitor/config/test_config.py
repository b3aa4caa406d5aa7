import shutil
from pathlib import Path

import pytest

from harness.commands import cli, refusal
from harness.processes import write_config

GOOD = """\
listen: 127.0.0.1:9931
state_dir: state
streams:
  reviews:
    model: reviews.model
    source: {type: http}
    window:
      size: 10000
      step: 1000
    alerts: {tolerance: 0.05}
"""


@pytest.fixture
def config(tmp_path, model):
    shutil.copy(model, tmp_path / "reviews.model")
    return tmp_path / "monitor.yml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_config_however_it_was_saved(config, encoding):
    config.write_text(GOOD, encoding, newline="\r\n")
    assert "10,000 records, every 1,000 records" in cli("check", config).out


def test_the_shipped_example_is_valid(config):
    shutil.copy(Path(__file__).parents[3] / "config/monitor.yml", config)
    assert "is valid" in cli("check", config).out


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("window:", "windw:", "line 7: streams.reviews.windw: unknown key. Did you mean 'window'?"),
        (
            "step:",
            "setp:",
            "line 9: streams.reviews.window.setp: unknown key. Did you mean 'step'?",
        ),
        ("alerts: {tolerance: 0.05}", "tolerance: 0.1", "It belongs under `alerts`."),
        ("0.05", "5", "line 10: streams.reviews.alerts.tolerance: "),
        ("step: 1000", "step: 3000", "line 7: streams.reviews.window: size (10,000 records) must"),
        ("step: 1000", "lateness: 30", "line 9: streams.reviews.window.lateness: 30 is not a dur"),
        ("step: 1000", "size: 10", "line 9: 'size' is already set on line 8"),
        ("{type: http}", "{type: htp}", "line 6: streams.reviews.source: the type 'htp'"),
        ("{type: http}", "{type: file}", "line 6: streams.reviews.source.path: this key is req"),
        ("{type: http}", "{type: file, pth: a}", "Did you mean 'path'?"),
        ("reviews.model", "absent.model", "line 5: streams.reviews.model: the model"),
        ("  reviews:", "  a/b:", "line 4: streams.a/b: a stream's name"),
        (":9931", "", "line 1: listen: '127.0.0.1' is not an address"),
        ("      step", "\tstep", "line 9: this is not valid YAML"),
        (GOOD, "", "streams: this key is required"),
        (GOOD, "- a", "expected keys and their values"),
    ],
)
def test_a_mistake_is_refused_with_its_key_its_line_and_a_fix(config, old, new, expected):
    config.write_text(GOOD.replace(old, new))
    message = refusal("check", config)
    assert message.startswith(str(config))
    assert expected in message
    assert "\n" not in message


@pytest.mark.parametrize("path", ["logs/*", "logs", "**/*.jsonl"])
def test_a_dead_letter_file_may_not_feed_its_own_stream(tmp_path, model, path):
    stream = {"model": model, "window": {"size": 9}, "source": {"type": "file", "path": path}}
    config = write_config(tmp_path, {"s": stream | {"dead_letter": "logs/dead.jsonl"}})
    assert "dead_letter would write into" in refusal("check", config)


def test_a_replay_needs_no_secrets_and_its_window_replaces_the_configs(tmp_path, model):
    stream = {"model": model, "window": {"size": "1h", "step": "1m", "lateness": "1m"}}
    config = write_config(tmp_path, {"s": stream}, tokens={"write": {"env": "TEST_UNSET"}})
    (file := tmp_path / "s").write_text('{"pred": "ham"}\n' * 20)
    options = ["--window", 10, "--segment-by", "regoin", "--output=jsonl"]
    result = cli("replay", file, "--config", config, *options)
    assert [window["end"] for window in result.windows] == [10, 10, 20, 20]
    assert "none of the first 20 records has 'regoin'" in result.err
