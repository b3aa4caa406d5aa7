"""What every quantifier promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks, get_tags

from harness.data import draw
from mlquantify import TallyQuantifier, counting, likelihood, matching, neighbors
from mlquantify.counting import ACC, CC, GACC, GPACC, MS, MS2, PCC, T50, TAC, TMAX, TX
from mlquantify.likelihood import EMQ
from mlquantify.matching import WMM, Blend, DyS, HDy
from mlquantify.neighbors import PWK

UNCORRECTED = [CC, PCC, PWK]
CORRECTED = [GACC, GPACC, WMM, Blend, ACC, TAC, TX, TMAX, T50, MS, MS2, DyS, HDy, EMQ]
ALL = UNCORRECTED + CORRECTED
WITH_CLASSIFIER = [m for m in ALL if m is not PWK]
STREAMING = [m for m in ALL if issubclass(m, TallyQuantifier)]


def build(method):
    return method() if method is PWK else method(LogisticRegression())


def dataset(k, n=600, separation=1.2):
    return make_classification(
        n,
        n_features=6,
        n_informative=4,
        n_classes=k,
        n_clusters_per_class=1,
        class_sep=separation,
        random_state=k,
    )


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("method", ALL)
def test_the_result_is_a_plain_dict_on_the_simplex(method, k):
    X, y = dataset(k)
    shares = build(method).fit(X, y).predict(X[y == 0][:1])
    assert list(shares) == list(range(k))
    assert {type(c) for c in shares} == {int}
    assert {type(s) for s in shares.values()} == {float}
    assert min(shares.values()) >= 0
    assert sum(shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("method", ALL)
def test_sparse_input_dataframes_and_string_labels_change_nothing(method):
    X, y = dataset(3)
    expected = list(build(method).fit(X, y).predict(X[:200]).values())
    names = np.array(["a", "b", "c"])[y]
    frame = pd.DataFrame(X, columns=list("uvwxyz"), index=np.arange(len(X))[::-1])
    for data, labels in [(sparse.csr_array(X), list(names)), (frame, pd.Series(names))]:
        shares = build(method).fit(data, labels).predict(data[:200])
        assert [(c, type(c)) for c in shares] == [("a", str), ("b", str), ("c", str)]
        assert list(shares.values()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", ALL)
def test_clones_are_unfitted_and_pickles_are_fitted(method):
    X, y = dataset(2)
    q = build(method)
    assert q.fit(X, y) is q
    assert pickle.loads(pickle.dumps(q)).predict(X[:99]) == q.predict(X[:99])
    with pytest.raises(NotFittedError):
        clone(q).predict(X)
    assert clone(q).fit(X, y).predict(X[:99]) == q.predict(X[:99])


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_parameters_default_constructible,
    ],
)
def test_scikit_learn_accepts_the_parameters(method, check):
    check(method.__name__, method())


@pytest.mark.parametrize("method", ALL)
def test_set_params_takes_effect_at_the_next_fit(method):
    X, y = dataset(2, separation=0.5)
    change = {"n_neighbors": 1} if method is PWK else {"estimator__C": 1e-3}
    q = build(method).fit(X, y)
    test = X[y == 1][:150].tolist() + X[y == 0][:61].tolist()
    before = q.predict(test)
    assert q.set_params(**change).predict(test) == before
    assert q.fit(X, y).predict(test) == build(method).set_params(**change).fit(X, y).predict(test)
    assert q.predict(test) != before


@pytest.mark.parametrize("method", WITH_CLASSIFIER)
def test_a_pipeline_on_text_can_be_the_classifier(method):
    texts = ["win cash now", "lunch at noon", "cash prize", "see you at lunch"] * 15
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression(C=1e4))
    q = method(pipeline).fit(texts, ["spam", "ham"] * 30)
    test = ["win cash now"] + ["lunch at noon"] * 3
    words = CountVectorizer().fit(texts)
    apart = method(LogisticRegression(C=1e4)).fit(words.transform(texts), ["spam", "ham"] * 30)
    assert q.predict(test) == pytest.approx(apart.predict(words.transform(test)))
    assert not hasattr(pipeline[-1], "coef_")


@pytest.mark.parametrize("method", WITH_CLASSIFIER)
def test_a_fitted_classifier_is_used_as_it_is(method):
    X, y = dataset(2)
    classifier = LogisticRegression().fit(X[:40], y[:40])
    reference = slice(40, 400)
    test = slice(400, None)
    expected = method().aggregate(
        classifier.predict_proba(X[test]), classifier.predict_proba(X[reference]), y[reference]
    )
    kept = method(classifier).fit(X[reference], y[reference], estimator_fitted=True)
    frozen = clone(method(FrozenEstimator(classifier))).fit(X[reference], y[reference])
    assert kept.predict(X[test]) == pytest.approx(expected)
    assert frozen.predict(X[test]) == pytest.approx(expected)


@pytest.mark.parametrize("method", STREAMING)
def test_tallies_add_up_to_the_batch_result(method):
    X, y = dataset(3)
    q = build(method).fit(X, y)
    outputs = q.outputs(X[:90])
    one_by_one = sum(q.tally(outputs[i : i + 1]) for i in range(90)) + q.tally([])
    assert q.solve(one_by_one) == pytest.approx(q.predict(X[:90]), abs=1e-6)
    assert q.solve(one_by_one - q.tally(outputs[:30])) == pytest.approx(
        q.predict(X[30:90]), abs=1e-6
    )
    with pytest.raises(ValueError, match="empty"):
        q.solve(q.tally([]))


@pytest.mark.parametrize("method", CORRECTED)
def test_a_correction_recovers_a_shifted_mix(method):
    train = draw(20_000, (0.5, 0.5), 0, 1)
    test = draw(20_000, (0.85, 0.15), 1, 1)
    naive, corrected = (
        build(m).fit(train.features, train.labels).predict(test.features)[1] for m in (CC, method)
    )
    assert abs(corrected - 0.15) < 0.03 < 0.1 < abs(naive - 0.15)


@pytest.mark.parametrize("method", WITH_CLASSIFIER)
@pytest.mark.parametrize("row", [[0.9, 0.8], [2.1, -1.1], [np.nan, 0.5], [0.2, 0.3, 0.5]])
def test_rows_that_are_not_posteriors_are_refused(method, row):
    q = method().fit_outputs([[0.8, 0.2], [0.3, 0.7]] * 5, [0, 1] * 5)
    with pytest.raises(ValueError, match="posteriors"):
        q.aggregate([row])


@pytest.mark.parametrize("method", CORRECTED)
def test_a_correction_needs_every_class_in_its_reference(method):
    with pytest.raises(NotFittedError, match="train_predictions"):
        method().aggregate([[0.5, 0.5]])
    with pytest.raises(ValueError, match="'c'"):
        method().fit_outputs(np.eye(3)[:2], ["a", "b"], classes=["a", "b", "c"])


def test_every_quantifier_is_in_this_suite():
    modules = (counting, likelihood, matching, neighbors)
    assert {getattr(module, name) for module in modules for name in module.__all__} == set(ALL)


@pytest.mark.parametrize("method", CORRECTED)
@pytest.mark.parametrize("reference", [np.eye(3)[[0, 1, 2] * 5], np.full((15, 3), 1 / 3)])
@pytest.mark.parametrize("window", [np.eye(3)[[0, 0, 1]], np.full((4, 3), 1 / 3)])
def test_perfect_and_useless_classifiers_stay_on_the_simplex(method, reference, window):
    shares = list(method().aggregate(window, reference, [0, 1, 2] * 5).values())
    assert min(shares) >= 0
    assert sum(shares) == pytest.approx(1)


@pytest.mark.parametrize("method", ALL)
def test_a_dataframes_features_are_matched_by_name(method):
    X, y = dataset(2)
    frame = pd.DataFrame(X, columns=list("uvwxyz"))
    q = build(method).fit(frame, y)
    assert (q.n_features_in_, list(q.feature_names_in_)) == (6, list("uvwxyz"))
    assert q.predict(frame.iloc[:, ::-1]) == pytest.approx(q.predict(frame))
    assert get_tags(q).input_tags.sparse


@pytest.mark.parametrize("method", WITH_CLASSIFIER)
@pytest.mark.parametrize("names", [("ham", "spam"), ("proba_ham", "proba_spam"), ("p0", "p1")])
def test_a_dataframes_posteriors_are_matched_by_name(method, names):
    reference = draw(1000)
    window = draw(500, seed=1)
    labels = np.array(reference.classes)[reference.labels]
    expected = method().aggregate(window.proba, reference.proba, labels)
    q = method().fit_outputs(pd.DataFrame(reference.proba, columns=names), labels)
    assert q.aggregate(pd.DataFrame(window.proba, columns=names).iloc[:, ::-1]) == pytest.approx(
        expected
    )


def test_posteriors_under_other_names_than_the_references_are_refused():
    reference = draw(100)
    q = GPACC().fit_outputs(pd.DataFrame(reference.proba, columns=["a", "b"]), reference.labels)
    with pytest.raises(ValueError, match=r"the reference's were \['a', 'b'\]"):
        q.aggregate(pd.DataFrame(reference.proba, columns=["c", "d"]))
