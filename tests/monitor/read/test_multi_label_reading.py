"""What multi-label classifiers emit, and what a missing value means in it."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import monitor
from harness import topics
from harness.commands import assert_same, cli, refusal, replay
from harness.data import write_jsonl
from monitor import InputError, Stream
from monitor._data.schema import MAX_LABELS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = list(topics.SHARES)
OLD = topics.topics(1200)
NEW = topics.topics(600, topics.SHARES | {"hate": 0.2}, seed=1)


def scores_of(frame):
    return [dict(zip(NAMES, row, strict=True)) for row in frame.filter(like="score_").to_numpy()]


def by_score(scores):
    return sorted(scores.items(), key=lambda pair: -pair[1])


SHAPES = {
    "map": lambda s: {"scores": s},
    "openai": lambda s: {"results": [{"category_scores": s}]},
    "sorted pairs": lambda s: {"scores": [{"label": x, "score": p} for x, p in by_score(s)]},
    "zero-shot": lambda s: {
        "proba": dict(zip(("labels", "scores"), zip(*by_score(s), strict=True), strict=True))
    },
    "perspective": lambda s: {
        "attributeScores": {x: {"summaryScore": {"value": p}} for x, p in s.items()}
    },
    "rekognition": lambda s: {
        "ModerationLabels": [{"Name": x, "Confidence": 100 * p} for x, p in by_score(s)]
    },
    "suffix": lambda s: {f"{x}_score": p for x, p in s.items()},
}


def estimates(model, records, **options):
    stream = Stream(model, "all", **options)
    stream.feed(records)
    assert stream.rejected == {}
    return stream.finish()[0]["estimates"]


def proposal(message):
    return shlex.split(re.search(r"give (--.*?)(\. |\.?$)", message, re.MULTILINE)[1])


@pytest.fixture(scope="module")
def clean():
    model = monitor.fit(OLD.filter(regex="^(label|score)_"), multi_label=True)
    return model, estimates(model, topics.unlabelled(NEW))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_plain_tables_result(tmp_path, clean, shape):
    pairs = zip(scores_of(OLD), OLD.truth, strict=True)
    old = write_jsonl(tmp_path / "r.jsonl", [SHAPES[shape](s) | {"labels": y} for s, y in pairs])
    new = write_jsonl(tmp_path / "s.jsonl", list(map(SHAPES[shape], scores_of(NEW))))
    cli("init", old, new, "-o", config := tmp_path / "monitor.yml")
    (window,) = cli("replay", new, "--config", config, "--window=all", "--output=jsonl").windows
    assert window["estimates"]["blend"] == pytest.approx(clean[1]["blend"], abs=1e-6)


@pytest.mark.parametrize("joint", [" ", ",", "|", "; ", " and ", "+", "\n"])
def test_sets_lead_to_the_option_however_they_are_joined(tmp_path, clean, joint):
    frame = OLD.filter(like="score_").assign(label=[joint.join(x) or "none" for x in OLD.truth])
    frame.to_csv(file := tmp_path / "r.csv", index=False)
    assert "--multi-label" in refusal("fit", file, "-o", tmp_path / "m")
    cli("fit", file, "-o", tmp_path / "m", "--multi-label")
    assert_same(estimates(tmp_path / "m", topics.unlabelled(NEW)), clean[1])


def test_lists_of_scores_need_their_order(tmp_path, clean):
    pairs = zip(scores_of(OLD), OLD.truth, strict=True)
    rows = [{"proba": [[1 - p, p] for p in s.values()], "labels": y} for s, y in pairs]
    file = write_jsonl(tmp_path / "r.jsonl", rows)
    assert "--classes" in refusal("fit", file, "-o", tmp_path / "m", "--multi-label")
    cli("fit", file, "-o", tmp_path / "m", "--multi-label", "--classes", ",".join(NAMES))
    found = estimates(tmp_path / "m", [{"proba": list(s.values())} for s in scores_of(NEW)])
    assert_same(found, clean[1])


def test_a_guards_codes_are_whole_words():
    def verdict(codes):
        return "unsafe\n" + ",".join(codes) if codes else "safe"

    sets = [[], ["S1"], ["S10"], ["S1", "S10"]] * 10
    model = monitor.fit([{"output": verdict(x), "labels": x} for x in sets], multi_label=True)
    found = estimates(model, [{"output": verdict(x)} for x in [["S10"]] * 300 + [[]] * 100])
    assert found["cc"] == {"__any__": 0.75, "S1": 0, "S10": 0.75}


@pytest.mark.parametrize("unknown", [-1, None])
def test_an_unknown_truth_is_not_a_no(clean, unknown):
    frame = OLD.filter(regex="^(label|score)_").astype(object)
    frame.loc[::2, "label_spam"] = unknown
    found = estimates(monitor.fit(frame, multi_label=True), topics.unlabelled(NEW))["blend"]
    assert found["hate"] == pytest.approx(clean[1]["blend"]["hate"])
    assert found == pytest.approx(topics.true_shares(NEW), abs=0.04)


def test_a_label_that_was_not_scored_is_estimated_from_the_rest(clean):
    scores = scores_of(NEW)
    for own in scores[::2]:
        own["spam"] = None
    found = estimates(clean[0], [{"scores": own} for own in scores])["pcc"]
    assert found["hate"] == pytest.approx(NEW.score_hate.mean())
    assert found["spam"] == pytest.approx(NEW.score_spam[1::2].mean())


def test_a_score_below_a_threshold_is_low_and_its_record_counts():
    def listed(frame):
        kept = ([(x, p) for x, p in s.items() if p > 0.5] for s in scores_of(frame))
        return [{"scores": [{"label": x, "score": p} for x, p in own]} for own in kept]

    old = [row | {"labels": y} for row, y in zip(listed(OLD), OLD.truth, strict=True)]
    found = estimates(monitor.fit(old, multi_label=True), listed(NEW))
    assert found["cc"]["spam"] == pytest.approx((NEW.score_spam > 0.5).mean())
    assert found["blend"] == pytest.approx(topics.true_shares(NEW), abs=0.04)


def test_empty_score_cells_raise_a_question_whose_answers_differ(tmp_path):
    frame = OLD.filter(regex="^(label|score)_").copy()
    frame.loc[frame.score_spam < 0.3, "score_spam"] = np.nan
    frame.to_csv(file := tmp_path / "r.csv", index=False)
    fit = ("fit", file, "-o", tmp_path / "m", "--multi-label")
    assert proposal(refusal(*fit)) == ["--missing-score", "low"]
    found = {}
    for meaning in ("low", "unscored"):
        cli(*fit, "--missing-score", meaning)
        found[meaning] = estimates(tmp_path / "m", frame.filter(like="score_"))["gpacc"]["spam"]
    assert found["low"] == pytest.approx(OLD.label_spam.mean(), abs=0.005)
    assert found["unscored"] > 0.8


def test_names_that_do_not_pair_get_aliases_that_work(tmp_path, clean):
    renamed = {"score_hate": "score_hateful", "score_threat": "score_threatening"}
    OLD.filter(regex="^(label|score)_").rename(columns=renamed).to_csv(file := tmp_path / "r.csv")
    fit = ("fit", file, "-o", tmp_path / "m", "--multi-label")
    cli(*fit, *proposal(refusal(*fit)))
    assert_same(estimates(tmp_path / "m", topics.unlabelled(NEW).rename(columns=renamed)), clean[1])


def test_an_empty_list_is_an_answer_and_a_null_is_none(clean):
    stream = Stream(clean[0], "all", audit=True, periods=["day"])
    lists = [y if i % 2 else None for i, y in enumerate(NEW.truth)]
    stream.feed(topics.unlabelled(NEW).assign(labels=lists).to_dict("records"))
    assert [] in lists
    assert stream.periods()[0]["labels"] == len(NEW) // 2


def test_empty_cells_among_sets_raise_a_question(tmp_path, clean):
    clean[0].save(model := tmp_path / "m")
    topics.unlabelled(NEW).to_csv(log := tmp_path / "s.csv", index=False)
    sets = pd.DataFrame({"id": NEW.id, "labels": NEW.truth.map("|".join)})
    sets.to_csv(labels := tmp_path / "l.csv", index=False)
    with pytest.raises(InputError, match="--missing-label none"):
        replay(log, model, "all", "--labels", labels)
    (window,) = replay(log, model, "all", "--labels", labels, "--missing-label", "none").windows
    assert window["estimates"]["audited"] == pytest.approx(topics.true_shares(NEW), abs=1e-6)


def test_a_bad_score_rejects_its_record_alone(clean):
    stream = Stream(clean[0], "all")
    good = dict.fromkeys(NAMES, 0.2)
    bad = [good | {"spam": 7}, good | {"spam": "high"}, [0.1, 0.2], {}]
    stream.feed([{"scores": own} for own in [good, *bad, good | {"new label": 0.9}]])
    assert (stream.accepted, stream.rejected) == (2, {"bad_proba": 3, "no_prediction": 1})


def test_a_label_without_examples_is_counted_and_says_so():
    frame = OLD.filter(regex="^(label|score)_").assign(label_threat=0)
    with pytest.warns(UserWarning, match="'threat' cannot be corrected"):
        stream = Stream(monitor.fit(frame, multi_label=True), "all")
    stream.feed(topics.unlabelled(NEW))
    evidence = stream.finish()[0]["evidence_by_class"]
    assert (evidence["threat"], evidence["spam"] != "uncorrected") == ("uncorrected", True)


def test_too_many_labels_are_refused():
    scores = {f"t{i}": 0.5 for i in range(MAX_LABELS + 1)}
    with pytest.raises(InputError, match=f"over the limit of {MAX_LABELS}"):
        monitor.fit([{"scores": scores, "labels": ["t0", "t1"]}] * 9, multi_label=True)


def test_in_one_column_an_empty_cell_is_rejected_and_blank_lines_are_counted(tmp_path, model):
    (file := tmp_path / "s.csv").write_text("proba_spam\n" + '0.9\n""\n\n0.1\n' * 60)
    result = replay(file, model, "all")
    assert result.windows[0]["records"] == 120
    assert "60 rejected" in result.err
    assert "skipped 60 blank lines" in result.err


def test_label_studios_choices_answer_every_label(clean):
    stream = Stream(clean[0], "all", audit=True, periods=["day"])
    stream.feed(topics.unlabelled(NEW))
    tasks = []
    for id_, truth in zip(NEW.id, NEW.truth, strict=True):
        result = [{"type": "choices", "from_name": "label", "value": {"choices": truth}}]
        result = result if truth else []
        tasks.append({"data": {"record_id": id_}, "annotations": [{"id": id_, "result": result}]})
    stream.label(tasks)
    found = stream.periods()[0]["estimates"]["audited"]
    assert found == pytest.approx(topics.true_shares(NEW), abs=1e-6)


@pytest.mark.parametrize("written", [lambda x: str(np.array(x)), lambda x: "{" + ",".join(x) + "}"])
def test_sets_as_numpy_and_postgresql_print_them(clean, written):
    frame = OLD.filter(like="score_").assign(labels=OLD.truth.map(written))
    assert_same(estimates(monitor.fit(frame, multi_label=True), topics.unlabelled(NEW)), clean[1])


def test_a_label_under_another_name_is_not_taken_for_a_low_one(clean):
    names = {"hate": "hateful"}
    rows = [[{"label": names.get(x, x), "score": p} for x, p in s.items()] for s in scores_of(NEW)]
    with pytest.raises(InputError, match="--alias hateful=hate"):
        estimates(clean[0], [{"scores": row} for row in rows])


@pytest.mark.parametrize("shape", ["review list", "maps"])
def test_answers_that_never_say_no_are_questioned(clean, caplog, shape):
    labels = pd.DataFrame({"id": NEW.id, "audit_probability": 1, "label": NEW.truth.map("|".join)})
    labels = labels.replace("", None)
    if shape == "maps":
        pairs = zip(NEW.id, NEW.truth, strict=True)
        labels = [{"id": id_, "labels": dict.fromkeys(truth, True)} for id_, truth in pairs]
    found = []
    for missing in (None, "none"):
        stream = Stream(clean[0], "all", audit=True, periods=["day"], missing_label=missing)
        stream.feed(topics.unlabelled(NEW))
        stream.label(labels)
        found += stream.periods()
    assert (found[0]["labels"], "--missing-label none" in caplog.text) == (0, True)
    assert found[1]["estimates"]["audited"] == pytest.approx(topics.true_shares(NEW), abs=0.01)
