"""One table in random combinations of the documented forms gives one result, or a question."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import monitor
from harness.commands import assert_same, cli, replay
from harness.data import START, draw
from harness.sessions import Stored
from monitor._base.errors import Question

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N = 150
TIMES = {
    "epoch": lambda t: int(t.timestamp()),
    "milliseconds": lambda t: int(t.timestamp() * 1000),
    **{
        pattern: lambda t, pattern=pattern: t.strftime(pattern)
        for pattern in (
            *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S UTC", "%Y%m%d%H%M"),
            *("%Y%m%d%H%M%S", "%Y%m%d%H", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M"),
        )
    },
}
SCORES = {
    "score": lambda p: {"score": p},
    "comma": lambda p: {"Score ": str(p).replace(".", ",")},
    "percent sign": lambda p: {"probability": f"{100 * p:.1f}%"},
    "tensor": lambda p: {"score": f"tensor({p}, grad_fn=<SigmoidBackward0>)"},
    "columns": lambda p: {"proba_spam": p, "proba_ham": round(1 - p, 3)},
    "numpy": lambda p: {"proba": f"[{1 - p:.3f} {p}]"},
    "postgres": lambda p: {"proba": f"{{{1 - p:.3f},{p}}}"},
    "confidence": lambda p: {"score": round(max(p, 1 - p), 3), "pred": ("ham", "spam")[p > 0.5]},
}
MARKS = [("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", "."), ("\u202f", ",")]
CURRENCIES = ["{}", "${}", "{} €", "EUR {}"]
ODD = [{"amount": "12.5"}, {"amount": "7,25"}, {"ts": "13/13/2025"}, {"score": 0}, {"amount": "x"}]


@pytest.fixture(scope="module")
def model():
    data = draw(1000)
    frame = pd.DataFrame({"label": np.take(data.classes, data.labels), "score": data.proba[:, 1]})
    return monitor.fit(frame.assign(amount=1), positive="spam", weight_by="amount")


def result(records, model):
    found = monitor.replay(records, model, "1d", weight_by="amount", min_records=1, kinds=[])
    return [[x["start"], x["weight"], x["estimates"]["pcc"]] for x in found.windows]


def written(rows, rng):
    keys = list(rows[0])
    rng.shuffle(keys)
    if (separator := rng.choice([",", ";", "\t", None, None])) is None:
        lines = map(json.dumps, rows)
        return rng.choice([json.dumps(rows, indent=1), "\n".join(lines)]).encode()
    text = io.StringIO(rng.choice(["", "Export\n\n"]))
    text.seek(0, io.SEEK_END)
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.DictWriter(text, keys, delimiter=separator, quoting=quoting, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


@pytest.mark.parametrize("seed", range(80))
def test_any_form_gives_the_clean_result_or_a_question(tmp_path, model, seed):
    rng = random.Random(seed)
    time = rng.choice(list(TIMES.values()))
    score = rng.choice(list(SCORES.values()))
    thousands, decimal = rng.choice(MARKS)
    digits = rng.choice([0, 0, 2])
    currency = rng.choice(CURRENCIES)
    first = START + 86_400 * rng.choice([0, 12])
    clean = []
    rows = []
    for i, p in enumerate(draw(N, seed=seed).proba[:, 1].round(3).tolist()):
        p = p + 0.001 * (p == 0.5)
        amount = round(rng.lognormvariate(6.5, 1), digits)
        clean.append({"ts": first + 3600 * (i // 3), "score": p, "amount": amount})
        text = f"{amount:,.{digits}f}".translate({ord(","): thousands, ord("."): decimal})
        moment = datetime.fromtimestamp(clean[-1]["ts"], UTC)
        rows.append({"ts": time(moment), **score(p), "amount": currency.format(text)})
    for odd in rng.sample(ODD, rng.randrange(3)):  # each is read as it stands, or is left out
        at = rng.randrange(1, N)
        own = {key: x for key, x in odd.items() if key in rows[at] and "pred" not in rows[at]}
        rows.insert(at, rows[at] | own)
        read = {"12.5": 12.5, "7,25": 7.25, "x": None, "13/13/2025": None}
        clean.insert(at, clean[at] | {key: read.get(x, x) for key, x in own.items()})
    content = written(rows, rng)
    (file := tmp_path / "table").write_bytes(rng.choice([content, gzip.compress(content)]))
    try:
        found = result(file, model)
    except Question as question:
        proposals = question.proposals
    else:
        assert_same(found, result([row for row in clean if None not in row.values()], model))
        return
    assert len(proposals) > 1


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_categories_and_lazy_frames(model, lazy):
    columns = {"score": [0.1, 0.9] * 30, "amount": [1, 3] * 30, "where": ["eu", "us"] * 30}
    frame = pl.DataFrame(columns).with_columns(pl.col("where").cast(pl.Categorical))
    options = {"weight_by": "amount", "segment_by": "where"}
    found = monitor.replay(frame.lazy() if lazy else frame, model, "all", **options).windows
    assert_same(found, monitor.replay(pd.DataFrame(columns), model, "all", **options).windows)


@pytest.mark.parametrize("is_saved", [False, True])
def test_pandas_periods_intervals_and_sparse_columns(tmp_path, model, is_saved):
    months = pd.period_range("2025-03", periods=2, freq="M").repeat(30)
    frame = pd.DataFrame({"ts": months, "month": months, "score": [0.1, 0.9] * 30, "amount": 1.0})
    if is_saved:
        frame.to_parquet(records := tmp_path / "f.parquet")
    else:
        records = frame.assign(month=pd.cut(frame.score, [0, 1])).astype({"score": "Sparse[float]"})
    (first, own, *_) = monitor.replay(records, model, "1d", segment_by="month").windows
    assert first["start"] == "2025-03-01T00:00:00Z"
    assert own["segment"] == {"month": "2025-03" if is_saved else "(0, 1]"}


def test_a_zones_own_abbreviations_settle_the_repeated_hour(model):
    times = [f"2025-10-26 02:30:00 {name}" for name in ("CEST", "CET", "EST")]
    records = [{"ts": ts, "score": 0.2} for ts in times]
    found = monitor.replay(records, model, "1h", timezone="Europe/Berlin", min_records=1)
    assert [x["start"][11:16] for x in found.windows] == ["00:00", "01:00"]
    assert found.rejected == {"bad_timestamp": 1}


@pytest.mark.parametrize("pattern", [None, "%a %b %d %H:%M:%S %Z %Y"])
def test_an_abbreviation_may_stand_before_the_year(model, pattern):
    records = [{"ts": f"Sun Nov 05 01:30:00 {x} 2023", "score": 0.2} for x in ("PDT", "PST")]
    options = {"timezone": "America/Los_Angeles", "time_format": pattern, "min_records": 1}
    windows = monitor.replay(records, model, "1h", **options).windows
    assert [x["start"][11:16] for x in windows] == ["08:00", "09:00"]


def test_a_running_stream_keeps_its_reading_and_warns(tmp_path, model):
    model.save(tmp_path / "m")
    body = "score;amount\n" + "0.9;1.500\n0.1;500\n" * 50
    stream = Stored(tmp_path / "m", weight_by="amount")
    stream.send(body)
    assert (stream.window()["weight"], "--thousands ." in stream.snapshot().question) == (
        25_075,
        True,
    )
    stream.restart(thousands=".", records_at="batch.rows")
    rows = [{"score": 0.9, "amount": "1.500"}] * 100
    assert stream.send(json.dumps({"batch": {"rows": rows}})).accepted == 100
    assert (stream.window()["weight"], stream.snapshot().question) == (150_000, None)


def test_a_replay_ends_with_what_makes_its_figures_doubtful(tmp_path, model):
    model.save(tmp_path / "m")
    (file := tmp_path / "s.csv").write_text("score,amount\n" + "0.1,1\n0.7,1\n" * 200 + ",900\n")
    last = replay(file, tmp_path / "m", "all", "--weight-by", "amount").err.splitlines()[-1]
    assert "hold 69.2% of the amount" in last
    assert "there is no estimate" in replay(file, tmp_path / "m", "all", "--min-records", 999).err


def test_inspect_shows_the_plan_some_records_and_the_rest(tmp_path):
    rows = "ham;0,25;1.500 €;x\nspam;0,75;12,50 €;y\n" * 20 + "ham;7;1 €;z\n"
    (file := tmp_path / "r.csv").write_text("truth;y_score;sum;note\n" + rows, encoding="utf-8")
    assert "give --positive spam" in cli("inspect", file).out
    text = " ".join(cli("inspect", file, "--positive", "spam", "--weight-by", "sum").out.split())
    for words in ("'truth' the true class", "Not used: 'note'", "ham 0.75 0.25 ham 1500"):
        assert words in text
    assert "40 records would be used, and 1 rejected" in text
    assert "20 'ham', 20 'spam' 1 bad_proba, first at row 42" in text


def test_a_version_in_a_config_keeps_its_digits(tmp_path, model):
    model.save(tmp_path / "m")
    config = "streams: {s: {models: {1.1: m, 1.10: m}, window: {size: 2}}}"
    (tmp_path / "c.yml").write_text(config)
    records = [{"score": 0.2, "model_version": version} for version in ("1.1", "1.10")]
    assert monitor.replay(records, config=tmp_path / "c.yml").accepted == 2


def test_a_joined_export_with_other_names_is_followed(tmp_path, model):
    text = "id,score,other\n" + "1,0.2,0.8\n" * 30 + "ID,risk,probability\n" + "2,0.8,0.2\n" * 30
    (file := tmp_path / "s.csv").write_text(text)
    (window,) = monitor.replay(file, model, "all").windows
    assert (window["records"], window["estimates"]["pcc"]["spam"]) == (60, pytest.approx(0.2))


def test_a_flag_called_score_does_not_hide_the_real_one(model, caplog):
    monitor.replay(pd.DataFrame({"score": [0, 1] * 30, "risk": 0.3}), model, "all")
    assert "give --field score=risk" in caplog.text


def test_an_export_that_runs_into_the_next_header_loses_only_that_row(tmp_path, model):
    first = "id,proba_ham,proba_spam\n" + "1,0.8,0.2\n" * 31
    (file := tmp_path / "s.csv").write_text(
        first[:-1] + "id,proba_spam,proba_ham\n" + "2,0.2,0.8\n" * 30
    )
    (window,) = monitor.replay(file, model, "all").windows
    assert (window["records"], window["rejected"]) == (60, 1)
    assert window["estimates"]["pcc"]["spam"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"currency": ["USD", "JPY"] * 30}, "several currencies"),
        ({"ts": 638_765_568_000_000_000}, "before the year 2000"),
        ({"ts": 1_250_303}, "before the year 2000"),
        ({"out": [{"p_spam": 0.3}] * 60}, "give --field score=out.p_spam"),
    ],
)
def test_a_reading_that_may_not_be_meant_gets_a_warning(model, caplog, columns, words):
    frame = pd.DataFrame({"score": [0.1, 0.7] * 30, "amount": 1, "ts": START} | columns)
    monitor.replay(frame.to_dict("records"), model, "1d", weight_by="amount")
    assert words in caplog.text


def test_records_that_list_their_classes_in_another_order_are_refused(model):
    with pytest.raises(monitor.InputError, match="--classes spam,ham"):
        monitor.replay([{"classes": ["spam", "ham"], "proba": [0.2, 0.8]}], model, "all")


def test_scores_in_a_list_with_their_labels_are_matched_by_name(model):
    entries = [{"label": "spam", "prob": 0.2}, {"label": "ham", "prob": 0.8}]
    (window,) = monitor.replay([{"predicted_label_probs": entries}] * 60, model, "all").windows
    assert window["estimates"]["pcc"]["spam"] == pytest.approx(0.2)


@pytest.mark.parametrize("written", ["S/. {}.00", "{},- Kč", "COP $ {}", "Rp{}"])
def test_one_currency_is_ignored_however_it_is_written(model, written):
    rows = [{"score": 0.2, "amount": written.format(683)}] * 60
    assert monitor.replay(rows, model, "all", weight_by="amount").windows[0]["weight"] == 40_980


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (lambda i: {"review": {"label": i % 3 % 2}}, "--field label=review.label"),
        (lambda i: {"message_id": i // 3}, "--field id=message_id"),
    ],
)
def test_a_reference_is_warned_of_another_truth_and_of_unnamed_raters(more, words):
    rows = [{"label": i % 2, "score": i // 3 / 100} | more(i) for i in range(300)]
    with pytest.warns(UserWarning, match=words):
        monitor.fit(rows)
