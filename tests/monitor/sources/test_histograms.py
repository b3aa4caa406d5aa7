"""A metric in a real Prometheus gives the results of the records that it counted."""

import itertools
import json
import shutil
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
import yaml

import monitor
from harness.commands import assert_same, cli, refusal
from harness.data import draw, write_csv
from harness.histograms import ADVISED, Scraped, Store
from harness.processes import Daemon, free_port, http, until, write_config
from monitor import InputError

HOUR = 3600
DAY = 24 * HOUR
MIDNIGHT = int(time.time()) // DAY * DAY - 4 * DAY
RECENTLY = int(time.time()) // 60 * 60 - 40 * 60
numbers = itertools.count(1)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("prometheus")) as prometheus:
        yield prometheus


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    table = draw(4000).table()
    columns = {"label": table["label"], "score": table["proba_spam"]}
    return write_csv(tmp_path_factory.mktemp("reference") / "reference.csv", columns)


@pytest.fixture(scope="module")
def model(reference):
    monitor.fit(reference, path := reference.with_name("m"), positive="spam", buckets=ADVISED)
    return path


class Fleet(Scraped):
    """It also keeps the records, each dated just before the scrape that first had it."""

    def __init__(self, name):
        super().__init__()
        self.name = name
        self.parts = []
        self.seeds = itertools.count(1)

    def traffic(self, minutes, start=MIDNIGHT, each=40, share=0.2, counts_from=0, **labels):
        times = start + 60 * np.array(minutes)
        scores = draw(each * len(times), (1 - share, share), next(self.seeds)).proba[:, 1]
        records = pd.DataFrame({"ts": times.repeat(each) - 0.001, "score": scores} | labels)
        self.parts.append(records[each * counts_from :])
        return times.tolist(), list(scores.reshape(-1, each))

    def pod(self, minutes, labels, bounds=ADVISED, created=None, **options):
        times, scores = self.traffic(minutes, **options, **labels)
        return self.process(times, scores, bounds, created, self.name, **labels)

    @property
    def records(self):
        return pd.concat(self.parts).sort_values("ts")


@pytest.fixture
def fleet():
    return Fleet(f"score_{next(numbers)}")


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def replayed(store, fleet, model, window="10m", **options):
    store.write(fleet)
    options = {"metric": fleet.name, "from_": iso(MIDNIGHT - HOUR)} | options
    return monitor.replay(store.url, model, window, **options)


def figures(result):
    windows = sorted(result.windows, key=lambda x: (x["end"], str(x["segment"])))
    return [[x["end"], x["segment"], x["records"], x["estimates"], x["intervals"]] for x in windows]


def assert_reads_as_its_records(store, fleet, model, **options):
    expected = monitor.replay(fleet.records, model, "10m", **options)
    result = replayed(store, fleet, model, **options)
    assert (result.accepted, result.rejected) == (len(fleet.records), {})
    assert_same(figures(result), figures(expected))


@pytest.mark.parametrize("says_when", [True, False])
def test_restarts_new_pods_and_missed_scrapes_neither_lose_nor_double(
    store, fleet, model, says_when
):
    def pod(minutes, name, region, **options):
        created = says_when and MIDNIGHT + 60 * minutes[0] - 30
        fleet.pod(minutes, {"pod": name, "region": region}, created=created, **options)

    pod(range(1, 100), "a", "eu")
    pod(range(101, 400), "a", "eu", share=0.5)
    pod([*range(1, 50), *range(130, 400)], "b", "us")
    pod(range(200, 230), "c", "eu", each=300)
    pod(range(230, 260), "c", "eu", bounds=sorted([*ADVISED, 0.25, 0.75]))
    assert_reads_as_its_records(store, fleet, model, segment_by=["region"])


def test_what_was_counted_during_an_outage_stays_in_its_days(store, fleet, model):
    fleet.pod(range(5, 2 * 24 * 60 + 1, 5), {"pod": "a"})
    for pairs in fleet.samples.values():
        pairs[:] = [x for x in pairs if not 21 * HOUR < x[0] - MIDNIGHT < 26 * HOUR]
    days = replayed(store, fleet, model, None, period="day", to=iso(MIDNIGHT + 2 * DAY)).periods
    assert sum(x["records"] for x in days) == len(fleet.records)
    assert [x["records"] for x in days] == pytest.approx([288 * 40] * 2, abs=len(ADVISED))
    assert [(x.get("covers", 1) > 0.99, x["open"]) for x in days] == [(True, False)] * 2


def test_a_small_bucket_does_not_hide_a_restart(store, fleet, model):
    fleet.pod([1], {"pod": "a"}, share=0.9)
    fleet.pod(range(2, 30), {"pod": "a"}, share=0.01, each=200)
    assert_reads_as_its_records(store, fleet, model)


def test_workers_that_take_turns_behind_one_address_are_told_apart(store, fleet, model):
    fleet.pod(range(1, 90, 2), {"pod": "a"}, created=MIDNIGHT + 1, each=400)
    fleet.pod(range(2, 90, 2), {"pod": "a"}, created=MIDNIGHT + 2, each=300)
    assert_reads_as_its_records(store, fleet, model)


@pytest.mark.parametrize("created", [MIDNIGHT - 9 * DAY, None])
def test_what_was_counted_before_the_history_begins_is_left_out(store, fleet, model, created):
    times, scores = fleet.traffic(range(1, 30), counts_from=1)
    scores[0] = np.full(1_000_000, 0.9)
    fleet.process(times, scores, created=created, name=fleet.name)
    assert_reads_as_its_records(store, fleet, model)


def test_a_process_whose_labels_change_is_not_counted_again(store, fleet, model):
    fleet.pod(range(1, 200), {"pod": "a"}, created=MIDNIGHT)
    for (name, labels), pairs in list(fleet.samples.items()):
        fleet.samples[name, labels] = pairs[:90]
        fleet.samples[name, (*labels, ("zone", "x"))] = pairs[90:]
    assert_reads_as_its_records(store, fleet, model)


def test_bounds_are_numbers_and_a_scrape_that_lacks_some_is_passed_over(store, fleet, model):
    fleet.pod(range(1, 40), {"pod": "a"})
    name = f"{fleet.name}_bucket"
    ones = fleet.samples[name, (("le", "1"), ("pod", "a"))]
    fleet.samples[name, (("le", "1.0"), ("pod", "a"))] = ones[20:]
    del ones[20:]
    del fleet.samples[name, (("le", "0.5"), ("pod", "a"))][4]
    assert_reads_as_its_records(store, fleet, model)


def test_a_count_that_slips_back_is_no_restart(store, fleet, model, caplog):
    fleet.pod(range(1, 120), {"pod": "a"}, each=500)
    for pairs in fleet.samples.values():
        pairs[100] = (pairs[100][0], pairs[98][1])
    assert replayed(store, fleet, model).accepted == len(fleet.records) + 500
    assert "may have been counted before" in caplog.text


def test_coarser_bounds_keep_the_count_and_say_what_they_hide(store, fleet, model, caplog):
    fleet.pod(range(1, 60), {"pod": "a"}, each=100, share=0.5)
    fleet.pod(range(1, 60), {"pod": "b"}, [0.05, 0.2, 0.5, 0.8, 0.95, 1], each=100, share=0.5)
    result = replayed(store, fleet, model, "all")
    assert result.accepted == len(fleet.records)
    assert result.windows[0]["estimates"]["wmm"]["spam"] == pytest.approx(0.5, abs=0.03)
    assert "--buckets 0.05,0.2,0.5,0.8,0.95,1" in caplog.text


def test_from_and_to_cut_the_history_exactly(store, fleet, model):
    fleet.pod(range(-30, 90), {"pod": "a"})
    span = {"from_": iso(MIDNIGHT)[:10], "to": iso(MIDNIGHT + HOUR)}
    result = replayed(store, fleet, model, "1h", **span)
    assert [x["records"] for x in result.windows] == [60 * 40]


def test_a_native_histogram_is_read_through_a_restart_and_a_coarser_schema(
    tmp_path, fleet, reference
):
    for minutes, schemas in ((range(1, 16), [3] * 8 + [2] * 7), (range(16, 31), [2] * 15)):
        # With the same scores again, the model gets no fine bound inside a coarse bucket in use.
        fleet.seeds = itertools.count(1)
        fleet.native(*fleet.traffic(minutes, RECENTLY, share=0.4), schemas, fleet.name, pod="a")
    with Store(tmp_path) as store:
        store.write(fleet)
        config = tmp_path / "monitor.yml"
        cli("init", reference, store.url, "--metric", fleet.name, "--positive=spam", "-o", config)
        result = monitor.replay(store.url, config=config, window="10m")
    expected = monitor.replay(fleet.records, tmp_path / "default.model", "10m")
    assert_same(figures(result), figures(expected))


def test_each_version_is_read_by_its_own_model(store, fleet, model, reference):
    other = monitor.fit(reference, positive="spam", buckets=[0.2, 0.5, 0.8])
    fleet.pod(range(1, 30), {"pod": "a", "release": "v1"})
    fleet.pod(range(15, 45), {"pod": "b", "release": "v2"}, [0.2, 0.5, 0.8])
    models = {"v1": model, "v2": other}
    assert_reads_as_its_records(store, fleet, models, fields={"model_version": "release"})


def test_a_counter_of_predictions_serves_any_number_of_classes(store, fleet, tmp_path):
    mix = (0.2, 0.3, 0.5)
    records = pd.DataFrame(draw(3000, mix, 1).records("pred"))
    records["ts"] = RECENTLY + 60 * (1 + records.index // 100) - 0.001
    counts = pd.crosstab(records.ts, records.pred)
    for process in (counts[:12], counts[12:]):
        for (ts, name), count in process.cumsum().stack().items():
            fleet.add(f"{fleet.name}_total", {"verdict": name, "pod": "a"}, ts + 0.001, count)
    store.write(fleet)
    file = write_csv(tmp_path / "reference.csv", draw(3000, mix).table())
    config = tmp_path / "monitor.yml"
    cli("init", file, store.url, "--metric", f"{fleet.name}_total", "-o", config)
    source = yaml.safe_load(config.read_text())["streams"]["default"]["source"]
    assert source["class_label"] == "verdict"
    expected = monitor.replay(records, config=config, window="10m")
    assert_same(figures(monitor.replay(store.url, config=config, window="10m")), figures(expected))


def test_each_label_has_a_histogram_and_any_label_is_not_made_up(store, fleet):
    x = draw(3000, seed=1)
    y = draw(3000, (0.6, 0.4), seed=2)
    columns = {"label_x": x.labels, "label_y": y.labels}
    columns |= {"proba_x": x.proba[:, 1], "proba_y": y.proba[:, 1]}
    model = monitor.fit(pd.DataFrame(columns), multi_label=True, buckets=ADVISED)
    fleet.pod(range(1, 30), {"label": "x"}, share=0.5)
    fleet.pod(range(1, 30), {"label": "y"}, share=0.1)
    of_x, of_y = fleet.parts
    records = pd.DataFrame({"ts": of_x.ts, "proba_x": of_x.score, "proba_y": of_y.score})
    expected = monitor.replay(records, model, "10m").windows
    windows = replayed(store, fleet, model, class_label="label").windows
    for window, wanted in zip(windows, expected, strict=True):
        assert window["records"] == wanted["records"]
        for method, shares in wanted["estimates"].items():
            assert window["estimates"][method].get("__any__") is None
            assert_same(*({k: x[k] for k in "xy"} for x in (window["estimates"][method], shares)))


def test_histograms_by_class_are_not_added_up_unless_they_are_by_prediction(store, fleet, model):
    times, scores = fleet.traffic(range(1, 30))
    fleet.process(times, scores, name=fleet.name, of="spam")
    fleet.process(times, [1 - x for x in scores], name=fleet.name, of="ham")
    split = f"{fleet.name}_split"
    fleet.process(times, [x[x > 0.5] for x in scores], name=split, of="spam")
    fleet.process(times, [x[x <= 0.5] for x in scores], name=split, of="ham")
    expected = figures(monitor.replay(fleet.records, model, "10m"))
    assert_same(figures(replayed(store, fleet, model, class_label="of")), expected)
    assert_same(figures(replayed(store, Fleet(split), model)), expected)
    with pytest.raises(InputError, match="seems to be 'of': name it"):
        replayed(store, Fleet(fleet.name), model)
    with pytest.raises(InputError, match="predicted class"):
        replayed(store, Fleet(split), model, class_label="of")


def test_mistakes_name_their_cure(store, fleet, model, reference, tmp_path):
    fleet.pod(range(1, 30), {"pod": "a"}, [0, 5, 10, 25], start=RECENTLY)
    store.write(fleet)
    init = ["init", reference, store.url, "--positive=spam", "-o", tmp_path / "monitor.yml"]
    assert "Give the histogram these bounds" in refusal(*init, "--metric", fleet.name)
    assert "no histogram or counter that matches scroe" in refusal(*init, "--metric=scroe")
    assert "takes the differences" in refusal(*init, "--metric=rate(score[5m])")
    assert "URL and --metric together" in refusal(*init)
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="again with --buckets 0,5,10,25"):
        replayed(store, Fleet(fleet.name), monitor.fit(reference, positive="spam"))
    with pytest.raises(InputError, match="window in time"):
        replayed(store, Fleet(fleet.name), model, 1000)
    with pytest.raises(InputError, match="before /api/v1/query"):
        monitor.replay(f"{store.url}/nowhere", model, "1h", metric=fleet.name)


def test_a_query_that_touches_too_much_is_made_smaller(tmp_path, fleet, model):
    fleet.pod(range(1, 300), {"pod": "a"})
    with Store(tmp_path, "--query.max-samples=1000") as store:
        assert_reads_as_its_records(store, fleet, model)


def test_headers_are_sent_and_neither_a_partial_answer_nor_a_password_gets_out(model, monkeypatch):
    requests = []

    class Partial(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers))
            self.send_response(200)
            self.end_headers()
            answer = {"status": "success", "data": {"result": []}, "warnings": ["a store is down"]}
            self.wfile.write(json.dumps(answer).encode())

    monkeypatch.setenv("TENANT", "search")
    with HTTPServer(("127.0.0.1", 0), Partial) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:s%40cret@127.0.0.1:{server.server_port}/prometheus"
        with pytest.raises(InputError, match="a store is down") as error:
            monitor.replay(url, model, "1h", metric="m", headers_env={"X-Scope-OrgID": "TENANT"})
        server.shutdown()
    ((path, headers),) = requests
    assert "cret" not in str(error.value)
    assert path.startswith("/prometheus/api/v1/query?")
    assert "partial_response=false" in path
    assert (headers["X-Scope-OrgID"], headers["Authorization"]) == ("search", "Basic bWU6c0BjcmV0")


def stream_of(url, fleet, model, **source):
    source = {"type": "prometheus", "url": url, "metric": fleet.name, "history": "6d"} | source
    return {"model": model, "source": source, "window": {"size": "10m"}, "periods": ["day"]}


def test_update_goes_on_through_a_new_selector_and_recompute_reads_again(
    store, fleet, model, reference, tmp_path
):
    fleet.pod(range(5, 3 * 24 * 60 + 1, 5), {"pod": "a"}, each=10)
    store.write(fleet, through=MIDNIGHT + 1.5 * DAY)
    stream = stream_of(store.url, fleet, model) | {"window": {"size": "1d"}}
    config = write_config(tmp_path, {"s": stream})
    days = [iso(MIDNIGHT + i * DAY)[:10] for i in range(4)]
    assert monitor.update(config, days[0])["s"].accepted == 2880
    store.write(fleet, after=MIDNIGHT + 1.5 * DAY)
    stream["source"]["metric"] += '{pod="a"}'
    stream["model"] = tmp_path / "coarse"
    monitor.fit(reference, stream["model"], positive="spam", buckets=[0.1, 0.5, 0.9])
    done = monitor.update(write_config(tmp_path, {"s": stream}), days[2])["s"]
    assert [x["records"] for x in done.periods if not x["open"]] == [2880, 2880]
    cli("recompute", config, "--from", days[0], "--to", days[1])
    folder = tmp_path / "published"
    cli("publish", config, "--period=day", "--start", days[0], "-o", folder)
    first = json.loads((folder / "figure.json").read_text())
    expected = monitor.replay(fleet.records, stream["model"], period="day").periods[0]
    assert_same(first["estimates"], expected["estimates"])


@pytest.mark.long
@pytest.mark.parametrize("slip", [{"metric": "scroe"}, {"url": "http://127.0.0.1:1"}, "http"])
def test_a_slip_in_the_source_that_is_put_right_counts_nothing_twice(
    tmp_path, store, fleet, model, slip
):
    fleet.pod(range(1, 100), {"pod": "a"})
    store.write(fleet, through=MIDNIGHT + HOUR)
    stream = stream_of(store.url, fleet, model, every="100ms")
    wrong = stream | {"source": slip if slip == "http" else stream["source"] | slip}
    with Daemon(tmp_path, {"s": stream}, reload_route=True) as daemon:
        daemon.await_accepted(60 * 40)
        write_config(tmp_path, {"s": wrong}, reload_route=True)
        assert http.post(f"{daemon.url}/-/reload").is_success
        time.sleep(2)  # for its position to be stored
        store.write(fleet, after=MIDNIGHT + HOUR)
        write_config(tmp_path, {"s": stream}, reload_route=True)
        assert http.post(f"{daemon.url}/-/reload").is_success
        daemon.await_accepted(len(fleet.records))
        time.sleep(0.5)
        assert daemon.state()["accepted"] == len(fleet.records)


def test_a_reload_refuses_a_model_without_buckets(tmp_path, store, fleet, model, reference):
    shutil.copy(model, own := tmp_path / "own.model")
    with Daemon(tmp_path, {"s": stream_of(store.url, fleet, own)}, reload_route=True) as daemon:
        monitor.fit(reference, own, positive="spam", buckets="none")
        answer = http.post(f"{daemon.url}/-/reload")
    assert answer.is_error
    assert "Fit it again with --buckets 0.001," in answer.text


def test_init_doubts_the_wrong_positive_class(store, fleet, tmp_path):
    fleet.pod(range(1, 30), {"pod": "a"}, start=RECENTLY)
    store.write(fleet)
    file = write_csv(tmp_path / "reference.csv", draw(3000).table())
    init = ["init", file, store.url, "--metric", fleet.name, "-o"]
    assert "which of 'ham', 'spam'" in refusal(*init, tmp_path / "a")
    assert "like the scores of 'spam'" in cli(*init, tmp_path / "a", "--positive=ham").err
    assert "looks like" not in cli(*init, tmp_path / "b", "--positive=spam").err


@pytest.mark.long
def test_the_daemon_waits_out_an_outage_and_its_own_restart(tmp_path, fleet, model):
    fleet.pod(range(1, 36), {"pod": "a"}, start=RECENTLY)
    fleet.pod(range(18, 36), {"pod": "b"}, start=RECENTLY)
    port = free_port()
    stream = stream_of(f"http://127.0.0.1:{port}", fleet, model, every="100ms")
    stream["window"]["idle_timeout"] = "100ms"

    def scraped_by(minute):
        return int((fleet.records.ts < RECENTLY + 60 * minute).sum())

    with Daemon(tmp_path, {"s": stream}) as daemon:
        until(lambda: daemon.value("source_connected") == 0)
        with Store(tmp_path, port=port) as store:
            store.write(fleet, through=RECENTLY + 15 * 60)
            before = daemon.await_accepted(scraped_by(15))["windows"]
            store.stop()
        until(lambda: daemon.value("source_connected") == 0)
        time.sleep(1)
        assert daemon.state()["windows"] == before
        with Store(tmp_path, port=port) as store:
            store.write(fleet, RECENTLY + 15 * 60, RECENTLY + 25 * 60)
            daemon.await_accepted(scraped_by(25))
            daemon.kill()
            store.write(fleet, RECENTLY + 25 * 60)
            with Daemon(tmp_path, {"s": stream}) as restarted:
                restarted.await_accepted(scraped_by(35))
                time.sleep(0.5)
                state = restarted.state()
    assert (state["accepted"], state["rejected"]) == (len(fleet.records), {})
    (window,) = state["windows"]
    expected = monitor.replay(fleet.records, model, "10m").windows
    (same,) = (x for x in expected if x["end"] == window["end"])
    assert_same(window["estimates"], same["estimates"])


@pytest.mark.long
def test_an_incident_of_long_ago_pages_nobody_while_the_history_is_read(tmp_path, model, store):
    fleet = Fleet("history")
    times = range(5, 4 * 24 * 60, 5)
    scores = [fleet.traffic([x], share=0.6 if 600 < x < 5000 else 0.2, each=200) for x in times]
    fleet.process([x for (x,), _ in scores], [x for _, (x,) in scores], name=fleet.name)
    store.write(fleet)
    with Daemon(tmp_path, {"s": stream_of(store.url, fleet, model)}) as daemon:
        states = [daemon.state()]
        while not (states[-1]["past_incidents"] or len(states) > 20_000):
            states.append(daemon.state())
    assert any(0 < state["accepted"] < len(fleet.records) for state in states)
    assert not any(state["incidents"] for state in states)
    assert "shift" in [incident["kind"] for incident in states[-1]["past_incidents"]]
