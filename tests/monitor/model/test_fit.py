import warnings

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from harness.commands import assert_same, cli, refusal, replay
from harness.data import draw, write_csv, write_jsonl
from monitor import fit_model
from monitor._model.model import load_model

DATA = draw(600)
LABELS = DATA.table()["label"]
SCORES = DATA.proba[:, 1].tolist()


def fit(tmp_path, source, *options):
    result = cli("fit", source, "-o", tmp_path / "m", *options)
    return result, load_model(tmp_path / "m")


def test_the_report_gives_the_order_the_counts_and_the_separation(tmp_path):
    table = {"label": list("aaabb"), "proba_b": [0.1, 0.2, 0.7, 0.6, 0.9]}
    table["proba_a"] = [1 - p for p in table["proba_b"]]
    result, model = fit(tmp_path, write_csv(tmp_path / "r.csv", table))
    rows = [line.split() for line in result.out.splitlines()]
    assert "Class order: b, a" in result.out
    assert ["a", "3", "60.0%", "66.7%", "0.833"] in rows
    assert "fewer than 30 labelled records have the class 'b', 'a'" in result.err
    assert "pwk" not in model.methods


@pytest.mark.parametrize(
    ("records", "options"),
    [
        (DATA.records("label", "proba"), ["--classes", "ham,spam"]),
        (DATA.records("label", score=SCORES), ["--positive", "spam"]),
        (DATA.records("label", proba=[{"ham": 1 - s, "spam": s} for s in SCORES]), []),
        (DATA.records("label", proba_ham=[1 - s for s in SCORES], proba_spam=SCORES), []),
        (DATA.records("label", proba_spam=SCORES), []),
    ],
    ids=["list", "score", "object", "columns", "one column"],
)
def test_every_form_of_posterior_gives_the_same_estimates(tmp_path, records, options):
    stream = write_csv(tmp_path / "s.csv", draw(300, (0.5, 0.5), seed=1).table())
    fit(tmp_path, write_csv(tmp_path / "r.csv", DATA.table()))
    expected = replay(stream, (tmp_path / "m").rename(tmp_path / "clean"), 300).windows
    fit(tmp_path, write_jsonl(tmp_path / "r.jsonl", records), *options)
    assert_same(replay(stream, tmp_path / "m", 300).windows, expected)


@pytest.mark.parametrize(
    ("records", "fix"),
    [
        (DATA.records("label", "proba"), "--classes"),
        (DATA.records("label", score=SCORES), "--positive"),
    ],
)
def test_which_number_is_which_class_is_never_guessed(tmp_path, records, fix):
    assert fix in refusal("fit", write_jsonl(tmp_path / "r", records), "-o", tmp_path / "m")
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("names", [(0, 1), (False, True)])
@pytest.mark.parametrize("field", ["proba", "score"])
def test_numbered_and_boolean_classes_need_no_option(tmp_path, names, field):
    values = SCORES if field == "score" else DATA.proba.tolist()
    records = [{"label": names[c], field: v} for c, v in zip(DATA.labels, values, strict=True)]
    _, model = fit(tmp_path, write_jsonl(tmp_path / "r", records))
    assert model.classes == tuple(str(name).lower() for name in names)
    assert model.schema.positive == model.classes[1]


def test_a_refit_keeps_the_class_order(tmp_path):
    fit(tmp_path, write_csv(tmp_path / "r.csv", DATA.table()))
    _, model = fit(tmp_path, write_csv(tmp_path / "r.csv", dict(reversed(DATA.table().items()))))
    assert model.classes == ("ham", "spam")
    assert model.counts == tuple(np.bincount(DATA.labels))


def test_hard_predictions_alone_give_cc_and_gacc(tmp_path):
    _, model = fit(tmp_path, write_jsonl(tmp_path / "r", DATA.records("label", "pred")))
    assert list(model.methods) == ["cc", "gacc", "acc"]


def test_bad_rows_are_named_and_left_out_only_on_request(tmp_path):
    table = DATA.table()
    table["label"][3] = "eggs"
    table["proba_ham"][10] = ""
    table["label"][20] = ""
    source = write_csv(tmp_path / "r.csv", table)
    message = refusal("fit", source, "-o", tmp_path / "m")
    for part in ("r.csv", "row 5: the label 'eggs'", "row 12: a score", "row 22: it has no label"):
        assert part in message
    result, model = fit(tmp_path, source, "--skip-bad-rows")
    assert "row 12" in result.err
    assert sum(model.counts) == 597


def test_a_stream_with_another_decision_rule_gets_a_warning(tmp_path):
    def decided(threshold):
        return DATA.table(pred=["spam" if s > threshold else "ham" for s in SCORES])

    fit(tmp_path, write_csv(tmp_path / "r.csv", decided(0.2)))
    for table, warned in [(decided(0.2), False), (decided(0.8), True), (DATA.table(), True)]:
        result = replay(write_csv(tmp_path / "s.csv", table), tmp_path / "m", 600)
        assert ("above a score of about 0.20" in result.err) == warned


def test_the_python_api_cross_validates_a_classifier(tmp_path):
    train = draw(3000, separation=1)
    test = draw(5000, (0.4, 0.6), seed=1, separation=1)
    labels = np.array(train.classes)[train.labels]
    classifier = LogisticRegression()
    assert fit_model(classifier, train.features, labels, tmp_path / "m") == ["ham", "spam"]
    proba = classifier.fit(train.features, labels).predict_proba(test.features)
    stream = write_jsonl(tmp_path / "s", [{"proba": p} for p in proba.tolist()])
    (window,) = replay(stream, tmp_path / "m", 5000).windows
    assert window["estimates"]["cc"]["spam"] < 0.4
    assert window["estimates"]["gpacc"]["spam"] == pytest.approx(test.labels.mean(), abs=0.04)


def test_the_python_api_writes_the_file_that_fit_writes(tmp_path):
    classifier = LogisticRegression().fit(DATA.features[:99], LABELS[:99])
    fit_model(FrozenEstimator(classifier), DATA.features, LABELS, tmp_path / "api", features=True)
    proba = classifier.predict_proba(DATA.features)
    table = DATA.table(features=True, proba_ham=proba[:, 0], proba_spam=proba[:, 1])
    source = write_csv(tmp_path / "r.csv", table)
    fit(tmp_path, source)
    assert_same(*(replay(source, tmp_path / name, 200).windows for name in ("api", "m")))


def test_the_python_api_takes_a_classifier_without_posteriors(tmp_path):
    with warnings.catch_warnings(action="error"):
        fit_model(LinearSVC(), DATA.features, LABELS, tmp_path / "m")
    assert list(load_model(tmp_path / "m").methods) == ["cc", "gacc", "acc"]


@pytest.mark.parametrize(
    ("window", "advice"), [(20, "More records"), (100_000, "True labels for a sample")]
)
def test_the_promised_precision_is_what_a_replay_gives(tmp_path, window, advice):
    source = write_csv(tmp_path / "r.csv", DATA.table())
    result, _ = fit(tmp_path, source, "--window", window)
    assert advice in result.out
    promised = float(result.out.split("±")[1].split()[0]) / 100
    stream = write_jsonl(tmp_path / "s", draw(window, seed=5).records())
    low, high = replay(stream, tmp_path / "m", window).windows[0]["intervals"]["blend"]["ham"]
    assert 1 / 1.5 < (high - low) / 2 / promised < 1.5


@pytest.mark.long
def test_a_hundred_classes_of_a_few_dozen_records_fit_in_a_small_file(tmp_path):
    reference = draw(4000, [0.01] * 100, separation=3)
    window = draw(5000, [0.505] + [0.005] * 99, seed=1, separation=3)
    fit(tmp_path, write_csv(tmp_path / "r.csv", reference.table()))
    assert (tmp_path / "m").stat().st_size < 10e6
    (found,) = replay(write_jsonl(tmp_path / "s", window.records()), tmp_path / "m", 5000).windows
    truth = np.bincount(window.labels) / 5000
    errors = {key: np.abs(list(s.values()) - truth).mean() for key, s in found["estimates"].items()}
    assert errors["wmm"] < min(errors["cc"], errors["pcc"])
    low, high = np.array(list(found["intervals"]["wmm"].values())).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.9
