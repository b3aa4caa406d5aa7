import signal
import threading

from harness.commands import cli, refusal
from harness.data import draw, jsonl, write_csv
from harness.processes import Daemon, free_port, http, until, write_config

WINDOW = {"size": 2000, "step": 500}
SHIFTED = draw(2000, (0.4, 0.6), seed=5).records()


def test_reloads_drop_nothing_and_a_bad_one_changes_nothing(tmp_path, model):
    (tmp_path / "swapped.model").write_bytes(model.read_bytes())
    (tmp_path / "log").write_text(jsonl(SHIFTED))
    usual = {"model": model, "window": WINDOW}
    streams = {
        "busy": usual,
        "same": usual,
        "gone": usual,
        "swapped": usual | {"model": "swapped.model"},
        "log": usual | {"source": {"type": "file", "path": "log"}},
    }
    settings = {"listen": f"127.0.0.1:{free_port()}", "reload_route": True}
    with Daemon(tmp_path, streams, **settings) as daemon:
        for name in ("same", "swapped"):
            daemon.post(SHIFTED, name)
        same = daemon.state("same")
        done = threading.Event()
        statuses = []

        def post():
            while not done.is_set():
                statuses.append(daemon.post(SHIFTED[:10]).status_code)

        (poster := threading.Thread(target=post)).start()
        try:
            write_config(tmp_path, streams | {"new": usual | {"windw": 1}}, **settings)
            daemon.process.send_signal(signal.SIGHUP)
            assert (
                "windw: unknown key" in until(lambda: daemon.events("reload_failed"))[0]["message"]
            )
            assert daemon.value("config_last_reload_successful") == 0
            write_config(tmp_path, streams, **settings, state_dir="state")
            answer = http.post(f"{daemon.url}/-/reload")
            assert (answer.status_code, "needs a restart" in answer.text) == (500, True)

            cli(
                "fit",
                write_csv(tmp_path / "r", draw(999).table()),
                "-o",
                tmp_path / "swapped.model",
            )
            streams["new"] = streams.pop("gone")
            streams["busy"] = usual | {"alerts": {"tolerance": 0.1}}
            streams["log"] = usual | {"source": {"type": "file", "path": "lo*"}}
            write_config(tmp_path, streams, **settings)
            assert http.post(f"{daemon.url}/-/reload").status_code == 200
        finally:
            done.set()
            poster.join()
        assert set(statuses) == {200}
        assert daemon.state("busy")["accepted"] == 10 * len(statuses)
        assert daemon.value("config_last_reload_successful") == 1
        assert daemon.state("same") == same
        assert daemon.state("swapped")["windows"][0]["records"] == 2000
        assert daemon.state("swapped")["model"] != same["model"]
        assert daemon.events("stream_reset") == []
        assert daemon.post(SHIFTED, "new").status_code == 200
        assert 'stream="gone"' not in daemon.get("/metrics").text
        (tmp_path / "log2").write_text(jsonl(SHIFTED[:5]))
        assert daemon.await_accepted(2005, "log")["accepted"] == 2005

        assert (
            daemon.value("alert", stream="same", kind="shift", class_="spam", direction="up") == 1
        )
        assert "choose one with --stream" in refusal("accept", daemon.config)
        assert "the baseline is now ham" in cli("accept", daemon.config, "--stream", "same").out
        assert (
            daemon.value("alert", stream="same", kind="shift", class_="spam", direction="up") == 0
        )
    stopped = ("--stream", "same", "--url", daemon.url)
    assert "no daemon answers" in refusal("accept", daemon.config, *stopped)
