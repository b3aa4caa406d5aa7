"""Files whose meaning is in doubt are read rightly, or refused with the option that reads them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import monitor
from harness.commands import assert_same, cli, refusal
from harness.data import draw, write_csv, write_jsonl
from harness.sessions import Stored
from monitor._base.errors import InputError
from monitor._sources.framing import Framer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATA = draw(300, classes=("0", "1"))
P = DATA.proba[:, 1].round(4)
Y = DATA.labels
Q = (1 - P).round(4)
HARD = (P > 0.5).astype(int)
PLAIN = pd.DataFrame({"label": Y, "score": P})


def printed(template):
    return [template.format(a, b) for a, b in zip(Q, P, strict=True)]


def estimate(reference, **options):
    return monitor.replay(PLAIN, monitor.fit(reference, **options), "all").windows[0]["estimates"]


@pytest.mark.parametrize(
    ("columns", "fields"),
    [
        ({"obs": Y, "pred": HARD, "0": Q, "1": P}, {}),
        ({"truth": Y, ".pred_class": HARD, ".pred_0": Q, ".pred_1": P}, {}),
        ({"actual": Y, "predict": HARD, "p0": Q, "p1": P}, {"proba": "p*"}),
        ({"label": Y, "a": P, "b": Q}, {"proba": "1=a,0=b"}),
        ({"label": Y, "probs": printed("[np.float32({}), np.float32({})]")}, {}),
        ({"label": Y, "probs": printed("[[{} {}]]")}, {}),
        ({"label": Y, "score": printed("[{1}]")}, {}),
        ({"label": 1.0 * Y, "probability": printed("[{},{}]")}, {}),
    ],
)
def test_other_tools_tables_give_the_plain_ones_result(tmp_path, columns, fields):
    assert_same(estimate(write_csv(tmp_path / "r", columns), fields=fields), estimate(PLAIN))


def test_sparks_vectors_row_names_no_header_and_joined_exports(tmp_path):
    expected = estimate(PLAIN)
    file = tmp_path / "r"
    vectors = [
        {"type": 1, "size": 2, "indices": [0], "values": [a, b]} for a, b in zip(Q, P, strict=True)
    ]
    assert_same(estimate(pa.table({"label": Y, "probability": vectors})), expected)
    file.write_text(PLAIN.to_csv(sep="\t", index_label=False))
    assert_same(estimate(file), expected)
    file.write_text(
        PLAIN[:99].to_csv(index=False) + PLAIN[99:][["score", "label"]].to_csv(index=False)
    )
    assert_same(estimate(file), expected)
    file.write_text(PLAIN.to_csv(index=False, header=False))
    assert "no header row" in refusal("fit", file, "-o", tmp_path / "m")
    assert_same(estimate(file, fields={"label": "column1", "score": "column2"}), expected)


def test_a_followed_table_takes_up_a_later_header(model):
    stream = Stored(model, window={"size": 3})
    framer = Framer({})
    for text in (b"pred,note\nspam,x\nnote,pred\nx,spam\n", b"x,spam\n"):
        for delivery in framer.feed(text):
            stream.send(delivery.body, is_table=True, is_lines=True)
    assert stream.window()["estimates"]["cc"]["spam"] == 1


def test_a_confidence_is_questioned_everywhere(tmp_path, caplog):
    confident = pd.DataFrame({"label": HARD.astype(str), "score": np.maximum(P, Q)})
    with pytest.raises(InputError, match="--scores confidence"):
        monitor.fit(confident.assign(label=Y, pred=HARD))
    model = monitor.fit(PLAIN, tmp_path / "m")
    (tmp_path / "array").write_text(confident.to_json(orient="records"))
    with pytest.raises(InputError, match="--scores confidence"):
        monitor.replay(tmp_path / "array", model, "all")
    told = monitor.replay(confident, model, "all", scores="confidence", fields={"pred": "label"})
    assert_same(told.windows[0]["estimates"], estimate(PLAIN))
    Stored(tmp_path / "m").send(confident.to_dict("records"))
    assert "--scores confidence" in caplog.text
    (tmp_path / "array").write_text(PLAIN.astype({"label": str}).to_json(orient="records"))
    assert_same(
        monitor.replay(tmp_path / "array", model, "all").windows[0]["estimates"], estimate(PLAIN)
    )


def test_doubt_about_the_truth_or_unused_scores_names_the_columns():
    with pytest.raises(InputError, match="--field label=groundtruth"):
        monitor.fit(PLAIN.assign(label=HARD, groundtruth=Y))
    with pytest.warns(UserWarning, match="--field score=pred_proba"):
        monitor.fit(pd.DataFrame({"y_true": Y, "y_pred": HARD, "pred_proba": P}))


def test_na_is_a_missing_label_unless_it_is_declared():
    table = pd.DataFrame({"label": np.where(np.arange(300) % 5, Y.astype(str), "NA"), "pred": HARD})
    with pytest.raises(InputError, match="count as none, unless --classes"):
        monitor.fit(table)
    assert monitor.fit(table, skip_bad_rows=True).classes == ("0", "1")
    assert monitor.fit(table, classes="0,1,NA").classes == ("0", "1", "NA")


def test_init_asks_for_the_order_of_lists(tmp_path, reference):
    table = {key: reference.table()[key] for key in ("label", "proba_spam", "proba_ham")}
    files = write_csv(tmp_path / "r", table), write_jsonl(tmp_path / "s", draw(500).records())
    assert "give --classes spam,ham" in refusal("init", *files, "-o", tmp_path / "c")
    cli("init", *files, "-o", tmp_path / "c", "--classes=ham,spam")
    assert "allowed_hosts: [localhost, " in (tmp_path / "c").read_text()


def test_a_field_reaches_the_labels_file():
    truth = pd.DataFrame({"key": range(300), "verdict": Y})
    records = pd.DataFrame({"id": range(300), "score": P})
    fields = {"label": "verdict", "id": "key"}
    (window,) = monitor.replay(
        records, monitor.fit(PLAIN), "all", labels=truth, fields=fields
    ).windows
    assert window["estimates"]["blend"]["1"] == pytest.approx(Y.mean())


def test_a_column_called_time_need_not_hold_times(caplog):
    model = monitor.fit(PLAIN)
    with pytest.raises(InputError, match="may be durations"):
        monitor.replay(PLAIN.assign(time=P), model, "1d")
    assert monitor.replay(PLAIN.assign(time="00:00:00"), model, 300).accepted == 300
    with caplog.at_level("WARNING", "monitor"):
        monitor.replay(
            PLAIN.assign(ts="2025-10-26 02:30:00"), model, "1h", timezone="Europe/Berlin"
        )
    assert "ambiguous" in caplog.text


def test_distinct_text_stays_distinct_and_a_column_has_one_reading(model):
    rows = [
        {"pred": "ham", "shop": shop, "amount": x}
        for shop, x in (("10,000", "1,234"), ("10", "0.5"))
    ]
    windows = monitor.replay(rows, model, "all", segment_by="shop", weight_by="amount").windows
    assert {w["segment"].get("shop"): w["weight"] for w in windows} == pytest.approx(
        {None: 1234.5, "10": 0.5, "10,000": 1234}
    )
