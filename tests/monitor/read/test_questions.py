"""Every proposal of every question is followed as it is printed, and must give its own result."""

import inspect
import json
import re
import shlex
from pathlib import Path
from unittest import mock

import pytest

import monitor
from harness.commands import cli
from harness.data import jsonl
from monitor import InputError
from monitor._model.model import load_model
from monitor._read import questions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ASKED = [
    name
    for name, own in inspect.getmembers(questions, inspect.isfunction)
    if own.__module__ == questions.__name__ and not name.startswith("_")
]
FIT = "fit in -o m"
REPLAY = "replay in --model model --window all --min-records 1 --output jsonl"
DAILY = REPLAY.replace("all", "1d")
LABELS = REPLAY.replace("model model", "model labels")
REFERENCE = "ham,0.1\nham,0.2\nham,0.6\nspam,0.4\nspam,0.9\n" * 20
PAIRS = "label_a,label_b,score_a,score_b\n" + "1,0,.9,.1\n0,1,.2,.8\n0,0,.1,.3\n1,1,.7,.6\n" * 20


def fitted(_):
    """Each class with its records."""
    model = load_model(Path("m"))
    if len(model.problems) > 1:
        return {name: x.counts[1] for name, x in zip(model.classes, model.problems, strict=True)}
    return dict(zip(model.classes, model.counts, strict=True))


def order(_):
    return load_model(Path("m")).classes


def positive(_):
    schema = load_model(Path("m")).schema
    return schema.positive or schema.scores


def has_scores(_):
    return load_model(Path("m")).schema.uses_proba


def share(name="spam", method="pcc"):
    return lambda result: round(result.windows[0]["estimates"][method][name], 3)


def start(result):
    return result.windows[0]["start"][:10]


def said(*texts):
    return jsonl({"choices": [{"message": {"content": text}}]} for text in texts)


# The file, the command, what to look at afterwards, and what that is after each proposal.
CASES = {
    "which_column": ("y_score,y_prob\n" + "0.1,0.3\n" * 9, REPLAY, share(), [0.1, 0.3]),
    "which_truth": (
        "label,actual,pred\n" + "a,a,a\nb,a,b\nb,b,b\nb,b,b\n" * 9,
        FIT,
        fitted,
        [{"a": 18, "b": 18}, {"a": 9, "b": 27}],
    ),
    "which_scores": ("p,q\n" + "0.8,0.2\n" * 9, REPLAY, share(), [0.2, 0.8, 0.8, 0.2]),
    "pred_holds_scores": (
        "label,prediction,x_1\n" + "0,0.2,1\n1,0.7,5\n0,0.6,2\n1,0.9,6\n" * 20,
        FIT,
        has_scores,
        [True, False],
    ),
    "pred_holds_no_classes": (
        "prediction,score\n" + "".join(f"/p/{i},0.2\n" for i in range(50)),
        REPLAY,
        share(),
        [0.2],
    ),
    "whose_score": (
        "label,score,pred\n" + "ham,0.2,ham\nspam,0.9,spam\nham,0.6,spam\n" * 9,
        FIT,
        positive,
        ["ham", "spam", "confidence"],
    ),
    "which_order": (
        jsonl([{"label": "ham", "proba": [0.7, 0.3]}, {"label": "spam", "proba": [0.2, 0.8]}] * 9),
        FIT,
        order,
        [("ham", "spam"), ("spam", "ham")],
    ),
    "order_of_sample": (
        jsonl([{"probability": {"type": 1, "values": [0.7, 0.3]}}] * 9),
        "init reversed in -o m.yml --name m",
        lambda _: load_model(Path("m.model")).classes,
        [("ham", "spam"), ("spam", "ham")],
    ),
    "is_confidence": (
        "guess,score\nham,0\n" + "ham,0.9\nham,0.8\nham,0.7\nspam,0.8\n" * 100,
        REPLAY,
        share(),
        [0.352, 0.798],
    ),
    "third_label": (
        "label,score\n" + REFERENCE + "later,0.5\n" * 3,
        f"{FIT} --positive spam",
        fitted,
        [{"ham": 60, "spam": 40}, {"ham": 63, "spam": 40}, {"ham": 60, "spam": 43}],
    ),
    "placeholder": (
        "label,pred\n" + "a,a\nb,b\nb,a\n-1,b\n" * 9,
        FIT,
        fitted,
        [{"a": 9, "b": 18}, {"a": 9, "b": 18, "-1": 9}],
    ),
    "fractions_of_raters": (
        "label,score\n" + "0,0.1\n0.25,0.3\n0.5,0.4\n0.75,0.8\n1,0.9\n" * 9,
        FIT,
        fitted,
        [{"0": 18, "1": 27}, {"0": 27, "1": 18}],
    ),
    "several_labels": (
        "label,pred\n" + "a,a\nb,b\na#b,a#b\nnone,none\na,b\n" * 9,
        FIT,
        fitted,
        [{"__any__": 36, "a": 27, "b": 18}],
    ),
    "missing_score": (
        "score_a,score_b\n" + "0.8,0.1\n0.6,0.1\n,0.1\n" * 9,
        LABELS,
        share("a"),
        [0.47, 0.7],
    ),
    "never_scored": (
        jsonl([{"scores": [{"label": "b", "score": 0.7}, {"label": "c", "score": 0.9}]}] * 60),
        LABELS,
        share("b"),
        [0.7],
    ),
    "missing_label": (
        "labels,score_a,score_b\n" + "a,0.8,0.1\n,0.1,0.1\nb,0.1,0.9\nb,0.1,0.9\n" * 30,
        f"{LABELS} --audit 1",
        lambda result: result.windows[0]["method_records"]["audited"],
        [120, 90],
    ),
    "unpaired": (
        PAIRS.replace("score_a,score_b", "score_aa,score_bb"),
        f"{FIT} --multi-label",
        fitted,
        [{"__any__": 60, "a": 40, "b": 40}],
    ),
    "thousands": (
        "score;amount\n" + "1;1.500\n0;500\n" * 9,
        f"{REPLAY} --weight-by amount",
        share(),
        [0.75, 0.003],
    ),
    "day_or_month": ("ts,score\n01/02/2025,0.2\n", DAILY, start, ["2025-02-01", "2025-01-02"]),
    "year_first": (
        "ts,score\n11/03/04,0.2\n11/03/05,0.2\n",
        DAILY,
        start,
        ["2011-03-04", "2004-03-11", "2004-11-03"],
    ),
    "days_or_seconds": ("ts,score\n45658,0.2\n", DAILY, start, ["2025-01-01", "1970-01-01"]),
    "digits": (
        "ts,score\n" + "".join(f"{day}032025,0.2\n" for day in range(1, 13)),
        DAILY,
        start,
        ["2025-03-01", "2025-01-03", "1970-01-12"],
    ),
    "durations": (
        "time,day,score\n" + "12,2025-03-01,0.2\n7,2025-03-01,0.2\n" * 9,
        DAILY,
        start,
        ["2025-03-01", "1970-01-01"],
    ),
    "which_list": (
        json.dumps({"run": {"old": [{"score": 0.1}] * 3, "new": [{"score": 0.3}] * 2}}, indent=1),
        REPLAY,
        share(),
        [0.1, 0.3],
    ),
    "where_is_the_verdict": (
        said(*['{"subject": "ham", "body": "spam"}'] * 3, '{"subject": "ham", "body": "ham"}'),
        REPLAY,
        share(method="cc"),
        [0.75, 0],
    ),
    "numbered_otherwise": (
        "label,proba_0,proba_1\n" + "1,.8,.2\n2,.3,.7\n2,.6,.4\n" * 20,
        FIT,
        fitted,
        [{"1": 20, "2": 40}],
    ),
    "pred_holds_a_map": (jsonl([{"pred": {"ham": 0.8, "spam": 0.2}}] * 9), REPLAY, share(), [0.2]),
    "read_on_one_side": (
        said(*["Ham. A friend wrote it."] * 3, "SPAM\nThe sender's name is wrong.") * 9,
        REPLAY,
        share(method="cc"),
        [0.25],
    ),
    "other_version": (
        "model_version,score\n" + "v1,0.2\nv1,0.4\nv2,0.9\n" * 9,
        REPLAY,
        share(),
        [0.3],
    ),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    versioned = "label,score,model_version\n" + REFERENCE.replace("\n", ",v1\n")
    (folder / "r").write_text(versioned)
    monitor.fit(folder / "r", folder / "model", positive="spam")
    (folder / "r").write_text(PAIRS)
    monitor.fit(folder / "r", folder / "labels", multi_label=True)
    (folder / "reversed").write_text(
        "label,proba_spam,proba_ham\n" + "ham,.2,.8\nspam,.7,.3\n" * 20
    )
    return folder


def printed(command):
    try:
        return cli(*command).err
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("name", ASKED)
def test_each_proposal_works_as_printed(tmp_path, monkeypatch, files, name):
    text, command, look, expected = CASES[name]
    monkeypatch.chdir(tmp_path)
    for own in ("model", "labels", "reversed"):
        Path(own).symlink_to(files / own)
    Path("in").write_text(text)
    with mock.patch.object(questions, name, wraps=getattr(questions, name)) as asked:
        message = printed(command.split())
    assert asked.called, message
    proposals = re.findall(r"If .*?, give (--.*?)(?:$|  \|)", message, re.MULTILINE)
    found = []
    for options in proposals:
        for made in ("m", "m.model", "m.yml"):
            Path(made).unlink(missing_ok=True)
        found.append(look(cli(*command.split(), *shlex.split(options))))
    assert found == expected
