import numpy as np
import pandas as pd
import pytest

import monitor
from harness.combinations import LABELS, make_models, with_twin
from harness.commands import assert_same, cli, refusal
from harness.data import START, draw, write_csv, write_jsonl
from harness.databases import Database
from harness.nightly import Job, assert_same_tables, predictions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return make_models(tmp_path_factory.mktemp("models"))


def counted_rows(is_labelled):
    """Four days, in which spam rises. Some rows are empty, bad or late."""
    rng = np.random.default_rng(0)
    rows = [*draw(300).records("proba", "label"), *draw(100, (0.4, 0.6)).records("proba", "label")]
    for i, row in enumerate(rows):
        row["ts"] = START + 864 * (i - 60 * (i % 97 == 96))
        row["n"] = int(rng.integers(0, 40))
        row["region"] = str(rng.choice(["eu", "us"]))
        row["amount"] = round(rng.lognormal(), 2)
        if not is_labelled or i % 7:
            del row["label"]
        if i % 50 == 25:
            row["proba"] = [0.5, 7.0]
    return rows


@pytest.mark.parametrize("output", [[], ["--period", "day"]], ids=["windows", "periods"])
@pytest.mark.parametrize(
    ("is_multi_label", "by_amount", "is_labelled"),
    [(False, False, False), (False, True, True), (False, False, True), (True, False, True)],
)
def test_counted_rows_give_the_results_of_their_records(
    tmp_path, models, is_multi_label, by_amount, is_labelled, output
):
    rows = counted_rows(is_labelled)
    if is_multi_label:
        rows = list(map(with_twin, rows))
    counted = write_jsonl(tmp_path / "counted.jsonl", rows)
    expanded = write_jsonl(tmp_path / "all.jsonl", [x for x in rows for _ in range(x["n"])])
    options = ["--model", models[is_multi_label, by_amount][0], "--window", "12h", "--step", "6h"]
    options += ["--segment-by", "region", "--output", "jsonl", *output]
    options += ["--weight-by", "amount"] * by_amount + ["--audit", "1"] * is_labelled
    expected = cli("replay", expanded, *options).windows
    assert_same(cli("replay", counted, *options, "--field", "count=n").windows, expected)
    assert len(expected) >= 12
    assert is_labelled == any("audited" in x["estimates"] for x in expected)
    assert output or any(x["alerts"] for x in expected)
    assert not is_multi_label or set(LABELS) <= expected[0]["estimates"]["pcc"].keys()


def test_a_count_is_read_only_where_it_is_named(tmp_path, models):
    file = write_jsonl(tmp_path / "log.jsonl", draw(100).records(count=[9] * 100))
    options = [file, "--model", models[False, False][0], "--window", "all", "--output", "jsonl"]
    assert cli("replay", *options).windows[0]["records"] == 100
    assert cli("replay", *options, "--field", "count=count").windows[0]["records"] == 900
    assert "need a window in time" in refusal(
        "replay", *options, "--field=count=count", "--window=50"
    )


@pytest.mark.parametrize("count", [-1, 2.5, "many", None, 1e13])
def test_a_bad_count_is_rejected_with_its_cause(tmp_path, models, count):
    file = write_jsonl(tmp_path / "log.jsonl", draw(100).records(n=[3] * 99 + [count]))
    options = ["--model", models[False, False][0], "--window", "all", "--field", "count=n"]
    result = cli("replay", file, *options, "--output", "jsonl")
    assert result.windows[0]["records"] == 297
    assert "must be a whole number" in result.err


def test_a_counted_reference_gives_the_model_of_its_records(tmp_path):
    counts = np.random.default_rng(0).integers(0, 5, 600)
    table = draw(600).table(n=counts.tolist())
    expanded = {key: np.repeat(values, counts).tolist() for key, values in table.items()}
    monitor.fit(write_csv(tmp_path / "a.csv", table), tmp_path / "a", fields={"count": "n"})
    monitor.fit(write_csv(tmp_path / "b.csv", expanded), tmp_path / "b")
    file = write_jsonl(tmp_path / "log.jsonl", draw(500, seed=1).records())
    found = [
        cli("replay", file, "--model", tmp_path / name, "--window=all", "--output=jsonl").windows[0]
        for name in "ab"
    ]
    assert_same(found[0]["intervals"], found[1]["intervals"])


def test_a_group_that_grows_between_updates_counts_each_record_once(tmp_path, models):
    rows = predictions(3)
    rows["ts"] = rows["ts"].dt.floor("6h")
    rows["proba_spam"] = rows["proba_spam"].round(1)
    rows = rows[["ts", "proba_spam", "loaded"]]
    query = "select ts, proba_spam, loaded, count(*) as n from log group by 1, 2, 3"
    database = Database(f"sqlite:///{tmp_path}/log.db")
    job = Job(
        tmp_path, models[False, False][0], database, source={"query": query}, fields={"count": "n"}
    )
    first, rest = rows[rows["loaded"] < 2], rows[rows["loaded"] == 2]
    for load, day in ((pd.concat([first, rest[::2]]), 1), (rest[1::2], 1), (rest[:0], 2)):
        job.load(load)
        job.update(day)
    found = job.table("windows")
    job.change(fields={})
    assert_same_tables(found, job.replayed(rows), but=["partial"])
