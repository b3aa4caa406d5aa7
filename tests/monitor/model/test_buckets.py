"""A model with buckets reads its reference and every stream alike."""

import re
import subprocess
import sys
import time
from bisect import bisect_left
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import monitor
from harness.commands import assert_same, cli
from harness.data import draw, write_csv
from harness.processes import ENVIRONMENT
from monitor import InputError
from monitor._data.buckets import Buckets

BOUNDS = [0.1, 0.3, 0.5, 0.7, 0.9, 1]


def scored(n, share=0.2, seed=0):
    table = draw(n, (1 - share, share), seed).table()
    return pd.DataFrame({"label": table["label"], "score": table["proba_spam"]})


def fit(reference, output=None, **options):
    return monitor.fit(reference, output, **{"positive": "spam", "buckets": BOUNDS} | options)


def estimates(records, model):
    return monitor.replay(records, model, "all").windows[0]["estimates"]


def at_upper_bounds(scores):
    return [BOUNDS[bisect_left(BOUNDS, score)] for score in scores]


def test_only_a_scores_bucket_matters_and_a_bound_is_in_its_own():
    model = fit(scored(4000))
    stream = scored(20_000, 0.45, seed=1).drop(columns="label")
    shares = estimates(stream, model)
    assert shares["wmm"]["spam"] == pytest.approx(0.45, abs=0.015)
    assert_same(estimates(stream.assign(score=at_upper_bounds(stream.score)), model), shares)
    assert_same(estimates(stream.assign(pred="ham"), model), shares)


def test_the_naive_count_keeps_the_references_threshold():
    reference = scored(4000)
    model = fit(reference.assign(pred=np.where(reference.score > 0.7, "spam", "ham")))
    stream = scored(2000, seed=1)[["score"]]
    assert estimates(stream, model)["cc"]["spam"] == pytest.approx((stream.score > 0.7).mean())


@pytest.mark.parametrize(
    ("kind", "written"), [("percent", lambda x: 100 * x), ("logits", logit), ("raw", np.exp)]
)
def test_bounds_are_on_the_scale_of_the_scores(kind, written):
    reference = scored(4000)
    stream = scored(5000, 0.4, seed=1)[["score"]]
    bounds = written(np.array(BOUNDS)).tolist()
    model = fit(reference.assign(score=written(reference.score)), scores=kind, buckets=bounds)
    exact = estimates(stream.assign(score=written(stream.score)), model)
    coarse = written(np.minimum(at_upper_bounds(stream.score), 0.99))
    assert exact["wmm"]["spam"] == pytest.approx(0.4, abs=0.03)
    assert_same(estimates(stream.assign(score=coarse), model), exact)


def test_each_version_has_its_own_buckets():
    models = {"a": fit(scored(3000)), "b": fit(scored(3000), buckets=None)}
    stream = scored(2000, seed=1)[["score"]]
    both = pd.concat([stream.assign(model_version="a"), stream.assign(model_version="b")])
    alone = [estimates(stream, model)["pcc"]["spam"] for model in models.values()]
    assert alone[0] != alone[1]
    assert estimates(both, models)["pcc"]["spam"] == pytest.approx(np.mean(alone))


def test_each_label_has_its_own_buckets():
    def table(n, seed):
        parts = {"x": scored(n, 0.2, seed), "y": scored(n, 0.4, seed + 1)}
        columns = {f"label_{name}": 1 * (x.label == "spam") for name, x in parts.items()}
        return pd.DataFrame(columns | {f"proba_{name}": x.score for name, x in parts.items()})

    model = monitor.fit(table(3000, 0), multi_label=True, buckets=BOUNDS)
    assert "at worst, for" in str(model)
    stream = table(8000, 5).filter(like="proba")
    shares = estimates(stream, model)
    assert shares["wmm"] == pytest.approx({"__any__": 0.52, "x": 0.2, "y": 0.4}, abs=0.03)
    assert_same(estimates(stream.apply(at_upper_bounds), model), shares)


def test_fit_says_what_the_buckets_cost(tmp_path):
    file = write_csv(tmp_path / "r.csv", scored(4000).to_dict("list"))
    said = cli("fit", file, "-o", tmp_path / "m", "--positive=spam", "--buckets=0.5,1,+Inf").out
    bucketed, raw = map(float, re.search(r"then ±([\d.]+) .* against ±([\d.]+)", said).groups())
    assert bucketed > raw > 0
    assert f"±{raw:.2f}" in str(fit(file, buckets=None))


def test_bounds_that_say_nothing_are_refused_with_some_that_work(tmp_path):
    reference = scored(4000)
    reference["score"] = 0.5 + (reference.score - 0.5) / 1000
    with pytest.raises(InputError, match="cannot tell 'spam' from the rest") as refusal:
        fit(reference, tmp_path / "m", buckets=[0, 5, 10, 25])
    assert not (tmp_path / "m").exists()
    said = str(fit(reference, buckets=str(refusal.value).split()[-1]))
    bucketed, raw = map(float, re.search(r"then ±([\d.]+) .* against ±([\d.]+)", said).groups())
    assert bucketed < 1.1 * raw


@pytest.mark.parametrize(
    ("reference", "options", "cause"),
    [
        (pd.DataFrame(draw(300, (0.3, 0.3, 0.4)).table()), {"positive": None}, "counter"),
        (draw(300).records("label", "pred"), {}, "only predictions"),
        (scored(300), {"buckets": "0.1,half"}, "takes upper bounds"),
        (scored(300), {"buckets": np.linspace(0, 1, 2000)}, "over the limit"),
        (scored(300).assign(score=lambda x: -x.score), {"scores": "raw"}, "these fall"),
    ],
)
def test_what_has_no_buckets_is_refused(reference, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(reference, **options)


def test_a_refit_keeps_the_buckets_unless_it_is_told(tmp_path):
    path = tmp_path / "m"
    fit(scored(1000), path)
    assert "0.1,0.3,0.5" in str(fit(scored(1000, seed=1), path, buckets=None))
    assert "buckets" not in str(fit(scored(1000, seed=1), path, buckets="none"))


def test_a_wider_bucket_divides_as_the_reference_does():
    scores = np.array([0.1, 0.3, 0.3, 0.3, 0.9])
    buckets = Buckets.learnt(np.array([0.2, 0.5]), scores, scores > 0.5, np.ones(5))
    parts = buckets.parts_of(np.array([-1, 0.5, 0.75, 1, 1]))
    expected = [[1, 0, 0], [0.25, 0.75, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1], [0, 0, 1]]
    np.testing.assert_allclose(parts, expected, atol=1e-8)


def test_the_same_reference_gives_the_same_bytes(tmp_path):
    table = scored(1000).assign(region=["eu", "us", "jp", "br"] * 250)
    file = write_csv(tmp_path / "r.csv", table.to_dict("list"))
    command = [
        sys.executable,
        "-m",
        "monitor",
        "fit",
        file,
        "--positive=spam",
        "-o",
        tmp_path / "a",
    ]
    subprocess.run([*command, "--segment-by=region"], env=ENVIRONMENT, check=True)
    with mock.patch("time.time", return_value=time.time() + 1e6):
        fit(file, tmp_path / "b", buckets=None, segment_by="region")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
