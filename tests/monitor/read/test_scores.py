"""Scores of every kind, other spellings of classes, and language models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import monitor
from harness.commands import cli, refusal
from harness.data import draw, write_csv, write_jsonl
from harness.sessions import Stored
from monitor._base.errors import InputError
from monitor._model.model import load_model


def forms(data):
    p = data.proba[:, 1]
    names = np.array(data.classes)
    logits = np.log(data.proba) + 3
    return {
        "probability": {"score": p},
        "logits": {"score": logit(p)},
        "logits, one for each": {"proba": logits.tolist()},
        "percent": {"score": 100 * p},
        "percent, one for each": {"proba_ham": 100 * (1 - p), "proba_spam": 100 * p},
        "raw, a margin": {"score": 7 - 0.3 * logit(p)},
        "raw, a distance": {"score": np.exp(logit(p) / 2)},
        "confidence": {"pred": names[data.proba.argmax(axis=1)], "score": data.proba.max(axis=1)},
    }


REFERENCE = draw(4000, separation=1.5)
STREAM = draw(5000, (0.6, 0.4), 1, separation=1.5)


def estimated(form, folder, **options):
    table = pd.DataFrame(forms(REFERENCE)[form]).assign(label=REFERENCE.table()["label"])
    monitor.fit(table, folder / "m", classes="ham,spam", positive="spam", **options)
    stream = Stored(folder / "m", window={"size": 5000})
    stream.send(pd.DataFrame(forms(STREAM)[form]).to_dict("records"))
    return stream.window()["counts"]["spam"]


@pytest.mark.parametrize("form", list(forms(STREAM))[1:])
def test_each_kind_of_score_gives_the_estimate_of_its_posteriors(tmp_path, form):
    share, lower, upper = estimated("probability", tmp_path)
    found = estimated(form, tmp_path, scores=form.partition(",")[0])[0]
    assert abs(found - share) < 0.1 * (upper - lower)


@pytest.mark.parametrize("form", list(forms(STREAM))[1:-1])
def test_without_the_option_it_is_named_and_nothing_is_skipped(tmp_path, form):
    with pytest.raises(InputError, match=f"--scores {form.partition(',')[0]}") as caught:
        estimated(form, tmp_path, skip_bad_rows=True)
    assert "--skip-bad-rows" not in str(caught.value)


def test_an_alias_is_kept_in_the_model(tmp_path):
    file = write_csv(tmp_path / "r", REFERENCE.table() | {"label": REFERENCE.labels.tolist()})
    assert "--alias" in refusal("fit", file, "-o", tmp_path / "m")
    cli(
        "fit", file, "-o", tmp_path / "m", "--alias=0=ham", "--alias=1=spam", "--alias=LABEL_1=spam"
    )
    stream = Stored(tmp_path / "m", window={"size": 4}, format="huggingface")
    stream.send([[{"label": name, "score": 0.9}] for name in ("LABEL_1", 1, "spam", 0)])
    assert stream.window()["estimates"]["cc"]["spam"] == 0.75
    assert "one of 'ham', 'spam'" in refusal("fit", file, "-o", tmp_path / "m", "--alias=0=eggs")


def test_several_labels_for_a_record_are_called_that(tmp_path):
    rows = [{"label": label, "pred": "a"} for label in ("a", "b", "a|b", ["a", "b"])]
    for kept in (rows[:3], rows[:2] + rows[3:]):
        with pytest.raises(InputError, match=r"give --multi-label"):
            monitor.fit(kept * 5)


def completions(n, share, seed, with_logprobs):
    """Half of the true cases are refused or evaded, and one in twenty of the others."""
    data = draw(n, (1 - share, share), seed, 1.5)
    rng = np.random.default_rng(100 + seed)
    for label, p in zip(data.labels.tolist(), data.proba[:, 1].tolist(), strict=True):
        tokens = {
            "Yes": 0.6 * p,
            " yes": 0.3 * p,
            "No": 0.5 * (1 - p),
            "no.": 0.4 * (1 - p),
            "I": 0.1,
        }
        said = {"content": "Yes." if p > 0.5 else "No, it is not"}
        token = said["content"][:3].strip(",")
        if rng.random() < (0.05, 0.5)[label]:
            said = ({"content": None, "refusal": "Sorry"}, {"content": "I cannot say no"})[n % 2]
            token = "I"
        n += 1
        top = [{"token": text, "logprob": float(np.log(x))} for text, x in tokens.items()]
        logprobs = {"content": [{"token": token, "logprob": -1, "top_logprobs": top}]}
        choice = {"message": said, "logprobs": logprobs if with_logprobs else None}
        yield {"label": ("no", "yes")[label], "choices": [choice]}


@pytest.mark.parametrize("with_logprobs", [True, False])
def test_refusals_that_favour_one_class_are_allowed_for(tmp_path, with_logprobs):
    file = write_jsonl(tmp_path / "r", completions(4000, 0.2, 1, with_logprobs))
    assert "of the answers name no class" in cli("fit", file, "-o", tmp_path / "m").out
    assert ("wmm" in load_model(tmp_path / "m").methods) == with_logprobs
    records = list(completions(5000, 0.42, 2, with_logprobs))
    result = monitor.replay(records, tmp_path / "m", "all")
    (window,) = result.windows
    truth = np.mean([r["label"] == "yes" for r in records])
    assert result.rejected == {}
    assert window["unanswered"] == pytest.approx(0.42 * 0.5 + 0.58 * 0.05, abs=0.02)
    assert window["estimates"]["wmm" if with_logprobs else "gacc"]["yes"] == pytest.approx(
        truth, abs=0.025
    )
    assert window["intervals"]["blend"]["yes"][0] < truth < window["intervals"]["blend"]["yes"][1]


def test_a_refusal_that_the_reference_never_showed_is_counted(model):
    stream = Stored(model, format="openai")
    stream.send(
        [{"choices": [{"message": {"content": text}}]} for text in ('{"class": "Spam"}', "Hmm")]
    )
    assert (stream.state()["accepted"], stream.state()["rejected"]) == (1, {"no_answer": 1})
