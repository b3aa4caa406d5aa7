"""Lists what programs outside the project can rely on, a line for each name."""

import inspect
import re
from pkgutil import resolve_name

import typer
from prometheus_client.parser import text_string_to_metric_families

from harness.commands import cli
from harness.data import START, draw, write_csv, write_jsonl
from harness.processes import Daemon, http
from monitor._cli import app

ROUTES = (
    "GET /, GET /metrics, GET /-/healthy, GET /-/ready, POST /-/reload, GET /v1/streams, "
    "GET /v1/streams/s, POST /v1/streams/s, POST /v1/streams/s/records, "
    "POST /v1/streams/s/labels, POST /v1/streams/s/tallies, POST /v1/streams/s/baseline, "
    "DELETE /v1/streams/s/baseline"
)


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            if parameter.opts[0].startswith("-"):
                yield from (f"flag {name} {option}" for option in parameter.opts)
        yield f"command {name}"


def python_names(names):
    """A line for each of these dotted names that exists, and for each of its parameters."""
    for name in names:
        try:
            value = resolve_name(name)
        except (ImportError, AttributeError):
            continue
        yield f"python {name}"
        if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
            yield from _parameters(name, value)


def _parameters(name, function):
    """Each has a line for its use as a keyword, with its default, and one for its position."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, p in enumerate(parameters):
        default = "" if p.default is p.empty else re.sub(r" at 0x\w+", "", f"={p.default!r}")
        yield f"python {name} keyword {p.name}{default}"
        if p.kind is p.POSITIONAL_OR_KEYWORD:
            yield f"python {name} {position} {p.name}"


def served(folder):
    """The routes, JSON keys and metrics of a stream in which everything happens."""
    reference = draw(4000).table(region=["eu", "us"] * 2000)
    model = folder / "m"
    cli("fit", write_csv(folder / "r.csv", reference), "-o", model, "--segment-by", "region")
    records = []
    for i, mix in enumerate([(0.8, 0.2)] * 6 + [(0.3, 0.7)] * 4):
        data = draw(1000, mix, seed=i)
        data.proba[: 500 * (i > 7)] = 0.5
        columns = {"region": ["eu", "us"] * 500, "ts": [START + i] * 1000}
        records += data.records("proba", "label", **columns)
    window = {"size": "2s", "step": "1s"}
    stream = {"model": model, "window": window, "segment_by": ["region"], "audit": True}
    with Daemon(folder, {"s": stream}, reload_route=True) as daemon:
        receipts = [
            daemon.post([*records, {}], headers={"Idempotency-Key": "k"}).json() for _ in range(2)
        ]
        receipts.append(daemon.post([{"id": 1, "label": "ham"}], route="labels").json())
        receipts.append(daemon.post("", stream="none").json())
        yield from _keys("json receipt", receipts)
        yield from _keys("json state", daemon.get("/v1/streams").json())
        for family in text_string_to_metric_families(daemon.get("/metrics").text):
            for sample in family.samples:
                if sample.name.startswith("prevalence_"):
                    yield f"metric {sample.name} {family.type} {','.join(sorted(sample.labels))}"
        accepted = http.post(f"{daemon.url}/v1/streams/s/baseline?force=true")
        yield from _keys("json baseline", accepted.json())
        for route in ROUTES.split(", "):
            method, path = route.split()
            if http.request(method, daemon.url + path).status_code not in (404, 405):
                yield f"route {route}"
    options = ("--config", daemon.config, "--output=jsonl", "--report", folder / "r.html")
    yield from _keys(
        "json replay", cli("replay", write_jsonl(folder / "s", records), *options).windows
    )


def _keys(path, value):
    for item in value if isinstance(value, list) else ():
        yield from _keys(path, item)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        yield from _keys(f"{path}.{key}", item)
