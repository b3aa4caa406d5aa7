import os
import signal
import ssl

import httpx
import pytest
import trustme

from harness.commands import cli, refusal
from harness.data import draw, jsonl
from harness.processes import Daemon, free_port, until, write_config
from monitor._config.root import Config
from monitor._jobs.daemon.access import warn_if_exposed

WRITE = "w" * 32
READ = "r" * 32


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_tls_and_separate_tokens(tmp_path, model):
    authority = trustme.CA()
    context = ssl.create_default_context()
    authority.configure_trust(context)
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_pem.write_to_path(tmp_path / "key")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert")
    (tmp_path / "token").write_text(WRITE + "\r\n")
    settings = {
        "listen": f"127.0.0.1:{free_port()}",
        "tls": {"cert": "cert", "key": "key"},
        "tokens": {"write": {"file": "token"}, "read": {"env": "TEST_READ_TOKEN"}},
    }
    body = jsonl(draw(100).records())
    streams = {"s": {"model": model, "window": {"size": 100}}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEST_READ_TOKEN", READ)
        with (
            Daemon(tmp_path, streams, **settings) as daemon,
            httpx.Client(base_url=daemon.url, verify=context, trust_env=False) as client,
        ):

            def post(route, headers):
                return client.post(route, content=body, headers=headers).status_code

            writes = [f"/v1/streams/s/{r}" for r in ("records", "labels", "tallies", "baseline")]
            for route in (*writes, "/v1/streams/s", "/-/reload"):
                assert post(route, {}) == post(route, bearer(READ)) == 401
                assert post(route, bearer(WRITE) | {"Origin": "http://localhost"}) == 403
            for route in ("/metrics", "/v1/streams", "/v1/streams/s", "/-/view"):
                found = [client.get(route, headers=h) for h in ({}, bearer(WRITE), bearer(READ))]
                assert [answer.status_code for answer in found] == [401, 401, 200]
            assert {client.get(r).status_code for r in ("/-/ready", "/-/healthy", "/")} == {200}
            assert post("/-/reload", bearer(WRITE)) == 403
            assert post(writes[0], bearer(WRITE)) == 200
            assert "the baseline is now" in cli("accept", daemon.config).out
            (tmp_path / "token").write_text("n" * 32)
            daemon.process.send_signal(signal.SIGHUP)
            until(lambda: daemon.events("reloaded"))
            assert (post(writes[0], bearer(WRITE)), post(writes[0], bearer("n" * 32))) == (401, 200)
    assert WRITE not in daemon.log.read_text()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"tokens": {"write": WRITE}}, "say where the token is"),
        ({"tokens": {"write": {"env": "TEST_UNSET"}}}, "variable that is set"),
        ({"tokens": {"write": {"file": os.devnull}}}, "at least 16"),
        ({"tls": {"cert": "absent", "key": "absent"}}, "PEM certificate"),
    ],
)
def test_a_mistake_is_named_without_the_secret(tmp_path, model, settings, expected):
    config = write_config(tmp_path, {"s": {"model": model, "window": {"size": 9}}}, **settings)
    message = refusal("check", config)
    assert (expected in message, WRITE in message) == (True, False)


@pytest.mark.parametrize(("listen", "warns"), [("0.0.0.0:1", True), ("[::1]:1", False), (1, False)])
def test_listening_widely_without_protection_is_warned_of(listen, warns, caplog):
    streams = {"s": {"model": "m", "window": {"size": 9}}}
    warn_if_exposed(Config.model_validate({"listen": listen, "streams": streams}))
    assert ("can post records" in caplog.text) == warns


@pytest.mark.parametrize("settings", [{}, {"allowed_hosts": ["*.example.org"]}])
def test_a_name_that_was_rebound_reads_no_record(tmp_path, model, settings):
    with Daemon(tmp_path, {"s": {"model": model, "window": {"size": 9}}}, **settings) as daemon:
        daemon.post([{"pred": "private"}])
        for route in ("/v1/streams", "/v1/streams/s", "/-/view"):
            answer = daemon.get(route, headers={"Host": "rebound.example:9931"})
            assert (answer.status_code, "private" in answer.text) == (
                403 if settings else 200,
                False,
            )
            assert "private" in daemon.get(route, headers={"Host": "localhost:9931"}).text
        answer = daemon.get("/v1/streams", headers={"Host": "Monitor.example.org"})
        assert ("private" in answer.text) == bool(settings)
